use std::{
    collections::HashSet,
    fmt,
    path::{Path, PathBuf},
};

use serde::de::{Expected, Unexpected};

use super::secret::{KnownSecrets, without_secrets};
use crate::config::InvalidValue;

/// The mistakes in a config, one a line. Each names the file, the key or line, and the cause, and
/// never quotes a value that could be a secret.
#[derive(Clone, thiserror::Error)]
pub struct ConfigError {
    file: Option<PathBuf>,
    /// Dotted, as in `providers.main.profiles[0].id`.
    key: String,
    problem: String,
    kind: Kind,
    details: Box<Details>,
}

#[derive(Clone, Default)]
struct Details {
    /// The other keys on which the problem depends, written as `key` is.
    related: Vec<String>,
    /// A path in the problem that is no secret, whatever it looks like.
    path: Option<String>,
    /// The mistakes after the first.
    others: Vec<ConfigError>,
    warnings: Vec<String>,
}

/// What it takes to read on past a mistake.
#[derive(Clone)]
pub(super) enum Kind {
    Missing,
    /// With the key that may have been meant.
    Unknown(Option<Box<str>>),
    Other,
}

impl ConfigError {
    pub(crate) fn new(problem: impl fmt::Display) -> Self {
        Self {
            file: None,
            key: String::new(),
            problem: problem.to_string(),
            kind: Kind::Other,
            details: Box::default(),
        }
    }

    /// The [warnings](super::Config::warnings) about the parts of the config that could be read,
    /// and whether it lacks a model. `Display` leaves them out.
    pub fn warnings(&self) -> &[String] {
        &self.details.warnings
    }

    /// One error for all of `mistakes` and `warnings`, with `secrets` hidden.
    pub(super) fn all(
        mut mistakes: Vec<Self>,
        mut warnings: Vec<Self>,
        secrets: &KnownSecrets,
    ) -> Self {
        for mistake in mistakes.iter_mut().chain(&mut warnings) {
            mistake.problem = secrets.hidden_in(&mistake.problem);
        }
        let shown: HashSet<_> = mistakes.iter().map(Self::to_string).collect();
        let warnings = warnings.iter().map(Self::to_string);
        let mut mistakes = mistakes.into_iter();
        let mut first = mistakes.next().unwrap_or_else(|| Self::new("not valid"));
        first.details.others = mistakes.collect();
        first.details.warnings = warnings.filter(|it| !shown.contains(it)).collect();
        first
    }

    /// The key `given` is none of `known`.
    pub(super) fn unknown(problem: &str, given: &str, known: &[&str]) -> Self {
        Self {
            kind: Kind::Unknown(nearest(given, known).map(Into::into)),
            ..Self::among(problem, given, known).under(given)
        }
    }

    pub(super) fn key(&self) -> &str {
        &self.key
    }

    pub(super) fn related(&self) -> &[String] {
        &self.details.related
    }

    /// Names another key on which the problem depends, from the same table as its own key.
    pub(super) fn with_related(mut self, key: &str) -> Self {
        self.details.related.push(key.to_owned());
        self
    }

    /// Says that `path`, where the problem first has it, must not be taken for a secret.
    pub(super) fn showing(mut self, path: &Path) -> Self {
        self.details.path = Some(path.display().to_string());
        self
    }

    pub(super) fn kind(&self) -> &Kind {
        &self.kind
    }

    pub(super) fn with_key(mut self, key: &str) -> Self {
        key.clone_into(&mut self.key);
        self
    }

    /// Adds to the end of the problem.
    pub(super) fn and(mut self, more: &str) -> Self {
        self.problem += more;
        self
    }

    pub(crate) fn at(key: &str, problem: impl fmt::Display) -> Self {
        Self::new(problem).under(key)
    }

    /// A problem in a line of `text`, with a hint if the line has what copying and pasting brings.
    pub(super) fn at_line(text: &str, number: usize, problem: &str) -> Self {
        let hint = match text.lines().nth(number.saturating_sub(1)) {
            Some(line) if line.contains(['\u{a0}', '\u{200b}']) => {
                "; the line has a no-break or zero-width space"
            }
            Some(line) if line.trim_start().starts_with("```") => "; remove the Markdown fence",
            Some(line) if line.contains(['“', '”']) => "; the line has curly quotes",
            _ => "",
        };
        Self::new(format!("line {number}: {problem}{hint}"))
    }

    /// Puts a key, or an index in brackets, in front of its path.
    pub(crate) fn under(mut self, parent: &str) -> Self {
        for key in self.details.related.iter_mut().chain([&mut self.key]) {
            let is_joined = key.is_empty() || key.starts_with('[');
            *key = format!("{parent}{}{key}", if is_joined { "" } else { "." });
        }
        self
    }

    pub(crate) fn in_file(mut self, file: Option<&Path>) -> Self {
        self.file = file.map(Path::to_owned);
        self
    }

    pub(super) fn is_missing(&self, key: &str) -> bool {
        self.key == key && matches!(self.kind, Kind::Missing)
    }

    /// Takes out a value that its type has quoted, since a secret may be under the wrong key.
    pub(super) fn without(mut self, value: &str) -> Self {
        for quoted in [value, value.trim()].map(|value| format!("`{value}`")) {
            self.problem = match self.problem.strip_prefix(&quoted) {
                Some(rest) => format!("the value{rest}"),
                None => self.problem.replacen(&format!(" {quoted};"), ";", 1),
            };
        }
        self
    }

    /// `problem`, and then the choice nearest to `given`, or else all of them.
    pub(crate) fn among(problem: &str, given: &str, choices: &[&str]) -> Self {
        let choices = plain(choices);
        match nearest(given, &choices) {
            Some(nearest) => Self::new(format!("{problem}; did you mean `{nearest}`?")),
            None if choices.is_empty() => Self::new(problem),
            None => Self::new(format!(
                "{problem}; expected one of: {}",
                choices.join(", ")
            )),
        }
    }
}

/// Each name once. The aliases in camel case would only repeat them.
fn plain<'a>(choices: &[&'a str]) -> Vec<&'a str> {
    let mut names = Vec::new();
    for choice in choices {
        if !choice.contains(char::is_uppercase) && !names.contains(choice) {
            names.push(*choice);
        }
    }
    names
}

fn nearest<'a>(given: &str, choices: &[&'a str]) -> Option<&'a str> {
    let given = given.to_lowercase();
    // As `channelAccessToken` does, whose start is more like `channel_secret`.
    let ends_with = |choice: &str| {
        choice.contains('_') && given.replace('_', "").ends_with(&choice.replace('_', ""))
    };
    let likeness = |choice: &&str| match ends_with(choice) {
        true => strsim::jaro_winkler(&given, choice).max(0.95),
        false => strsim::jaro_winkler(&given, choice),
    };
    let names = plain(choices).into_iter();
    let nearest = names.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    // As `token` is of `bot_token`.
    let is_last_word = |choice: &&str| choice.rsplit('_').next() == Some(&given);
    let longer = || plain(choices).into_iter().find(is_last_word);
    nearest
        .filter(|nearest| likeness(nearest) > 0.8)
        .or_else(longer)
}

/// Turns a layer config's error into that of the table `key`.
pub(crate) fn under(key: &str) -> impl Fn(InvalidValue) -> ConfigError {
    move |error| ConfigError::from(error).under(key)
}

impl From<InvalidValue> for ConfigError {
    fn from(error: InvalidValue) -> Self {
        let own = Self::at(error.key(), error.problem());
        error
            .related()
            .iter()
            .fold(own, |own, key| own.with_related(key))
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}: ", file.display())?;
        }
        if !self.key.is_empty() {
            write!(f, "{}: ", without_secrets(&self.key))?;
        }
        let path = self.details.path.as_deref();
        match path.and_then(|path| Some((path, self.problem.split_once(path)?))) {
            Some((path, (before, after))) => {
                let path = path.replace(char::is_control, "\u{fffd}");
                write!(
                    f,
                    "{}{path}{}",
                    without_secrets(before),
                    without_secrets(after)
                )?;
            }
            None => f.write_str(&without_secrets(&self.problem))?,
        }
        self.details
            .others
            .iter()
            .try_for_each(|it| write!(f, "\n{it}"))
    }
}

impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ConfigError")
            .field(&self.to_string())
            .finish()
    }
}

// serde's own messages quote the value.
impl serde::de::Error for ConfigError {
    fn custom<T: fmt::Display>(problem: T) -> Self {
        Self::new(problem)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "true or false",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) => "a whole number",
            Unexpected::Float(_) => "a fraction",
            Unexpected::Str(_) | Unexpected::Char(_) => "text",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a table",
            _ => "nothing",
        };
        Self::new(format!(
            "expected {}, found {found}",
            in_plain_words(expected)
        ))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new(format!(
            "out of range; expected {}",
            in_plain_words(expected)
        ))
    }

    fn unknown_variant(_: &str, choices: &'static [&'static str]) -> Self {
        Self::new(format!(
            "unknown value; expected one of: {}",
            choices.join(", ")
        ))
    }

    fn missing_field(key: &'static str) -> Self {
        Self {
            kind: Kind::Missing,
            ..Self::at(key, "this key is required")
        }
    }

    fn duplicate_field(key: &'static str) -> Self {
        Self::at(key, "this key is given twice, in two spellings")
    }
}

fn in_plain_words(expected: &dyn Expected) -> String {
    match expected.to_string().as_str() {
        "u16" => "a whole number from 0 to 65535".into(),
        "u32" => format!("a whole number from 0 to {}", u32::MAX),
        "u64" | "usize" => "a whole number of 0 or more".into(),
        "f64" => "a number".into(),
        "a boolean" => "true or false".into(),
        "a string" => "text".into(),
        "a sequence" => "a list".into(),
        "a nonzero u32" => format!("a whole number from 1 to {}", u32::MAX),
        other if other.starts_with("a nonzero") => "a whole number of 1 or more".into(),
        other if other.starts_with("struct ") || other == "a map" => "a table".into(),
        other => other.into(),
    }
}
