//! Replaces `${NAME}` and `${file:path}` in every string.

use std::path::Path;

use serde_json::Value;

use super::{
    ConfigError,
    secret::{KnownSecrets, Source},
    text::read_text,
};

/// What all the references of one config may bring in.
const MOST_EXPANDED: usize = 16 << 20;

const NOT_A_REFERENCE: &str = "`${` must start a variable or a file, as in `${NAME}` or \
    `${file:prompt.md}`; write `$${` for the characters themselves";

/// Gives the value of an environment variable, or `None` if it is unset or blank.
pub(super) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Either reference may end in `:-default`, and `$${` is a literal `${`. What a reference gives is
/// not expanded again.
pub(super) struct Expander<'a> {
    lookup: Lookup<'a>,
    folder: &'a Path,
    env_file: &'a Path,
    expanded_bytes: usize,
    /// What the references of the current string have brought in.
    brought: Vec<(Source, String)>,
    pub(super) secrets: KnownSecrets,
}

impl<'a> Expander<'a> {
    /// A file's path starts at `folder`. `env_file` is where a missing variable can be added.
    pub(super) fn new(lookup: Lookup<'a>, folder: &'a Path, env_file: &'a Path) -> Self {
        Self {
            lookup,
            folder,
            env_file,
            expanded_bytes: 0,
            brought: Vec::new(),
            secrets: KnownSecrets::default(),
        }
    }

    /// Gives an error for each reference that fails. `key` is the last one on the way to `value`.
    pub(super) fn expand(&mut self, value: &mut Value, key: &str) -> Vec<ConfigError> {
        let mut errors = Vec::new();
        let mut add = |found: Vec<ConfigError>, key: &str| {
            errors.extend(found.into_iter().map(|error| error.under(key)));
        };
        match value {
            Value::String(text) => {
                *text = self.expand_text(text, true, &mut errors);
                let whole = text.trim();
                for (source, part) in self.brought.drain(..) {
                    self.secrets.note(&source, &part, key, part.trim() == whole);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    add(self.expand(item, key), &format!("[{index}]"));
                }
            }
            Value::Object(table) => {
                for (key, item) in table {
                    add(self.expand(item, key), key);
                }
            }
            _ => {}
        }
        errors
    }

    fn expand_text(
        &mut self,
        mut text: &str,
        reads_files: bool,
        errors: &mut Vec<ConfigError>,
    ) -> String {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                text = after;
                continue;
            }
            let (value, rest) = match after.strip_prefix("file:") {
                // `${file:-x}` is a variable with a default.
                Some(path) if reads_files && !path.starts_with('-') => self.file(path),
                _ => self.variable(after),
            };
            match value.and_then(|value| self.within_limit(value)) {
                Ok(value) => expanded.extend([before, &value]),
                Err(error) => errors.push(error),
            }
            text = rest;
        }
        expanded + text
    }

    /// `text` follows `${`. Gives the value, and the text after the reference.
    fn variable<'t>(&mut self, text: &'t str) -> (Result<String, ConfigError>, &'t str) {
        let (reference, rest) = text.split_once('}').unwrap_or_default();
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default.to_owned())),
            None => (reference, None),
        };
        if name.is_empty() || name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
            return (Err(ConfigError::new(NOT_A_REFERENCE)), "");
        }
        let value = (self.lookup)(name);
        if let Some(value) = value.as_ref().filter(|_| self.check_limit().is_ok()) {
            self.brought
                .push((Source::Variable(name.into()), value.clone()));
        }
        let unset = || {
            let problem = format!(
                "the environment variable {name} is not set, or is empty; set it, or add it to `{}`",
                self.env_file.display()
            );
            ConfigError::new(problem).showing(self.env_file)
        };
        (value.or(default).ok_or_else(unset), rest)
    }

    /// `text` follows `${file:`. The path may hold variables.
    fn file<'t>(&mut self, text: &'t str) -> (Result<String, ConfigError>, &'t str) {
        let Some(end) = outside_variables(text, "}") else {
            return (Err(ConfigError::new(NOT_A_REFERENCE)), "");
        };
        let (reference, rest) = (&text[..end], &text[end + 1..]);
        let (written, default) = match outside_variables(reference, ":-") {
            Some(at) => (&reference[..at], Some(reference[at + 2..].to_owned())),
            None => (reference, None),
        };
        let mut errors = Vec::new();
        let path = self.expand_text(written, false, &mut errors);
        let value = errors.into_iter().next().map_or(Ok(()), Err);
        (value.and_then(|()| self.read(path.trim(), default)), rest)
    }

    fn read(&mut self, written: &str, default: Option<String>) -> Result<String, ConfigError> {
        if written.is_empty() {
            return Err(ConfigError::new(NOT_A_REFERENCE));
        }
        self.check_limit()?;
        let path = self.folder.join(written);
        let path = std::path::absolute(&path).unwrap_or(path);
        let about = |problem: &dyn std::fmt::Display| {
            // A secret may have been pasted as the path, but none is the name of something on disk.
            let on_disk = path.ancestors().find(|it| it.exists());
            ConfigError::new(format!("the file {}: {problem}", path.display()))
                .showing(on_disk.unwrap_or(self.folder))
        };
        let text = match default.is_some() && matches!(path.try_exists(), Ok(false)) {
            true => String::new(),
            false => read_text(&path).map_err(|error| about(&error))?,
        };
        if text.trim().is_empty() {
            return default.ok_or_else(|| about(&"it is empty"));
        }
        self.brought
            .push((Source::File(written.into()), text.clone()));
        Ok(text.trim_end().to_owned())
    }

    fn within_limit(&mut self, value: String) -> Result<String, ConfigError> {
        self.expanded_bytes = self.expanded_bytes.saturating_add(value.len());
        self.check_limit().map(|()| value)
    }

    fn check_limit(&self) -> Result<(), ConfigError> {
        match self.expanded_bytes > MOST_EXPANDED {
            true => Err(ConfigError::new(
                "the config's files and variables add up to more than 16 MiB",
            )),
            false => Ok(()),
        }
    }
}

/// Where `mark` first stands in `text`, outside any `${..}`.
fn outside_variables(text: &str, mark: &str) -> Option<usize> {
    let mut at = 0;
    loop {
        let rest = &text[at..];
        if rest.starts_with(mark) {
            return Some(at);
        }
        at += match rest.starts_with("${") {
            true => rest.find('}')? + 1,
            false => rest.chars().next()?.len_utf8(),
        };
    }
}
