//! A line that the bot itself says, and its placeholders.

use std::fmt::Display;

use crate::util::{config::InvalidValue, escape};

/// Something that the bot says in its own words: a key, and an English default with `{named}`
/// placeholders. [`Lines`](super::Lines) can replace the wording.
///
/// Declare one with [`declare_lines!`](super::declare_lines), and word it with
/// [`Turn::say`](crate::Turn::say). Make it a whole sentence that reads well with any number, since
/// languages differ in their order and their plurals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    key: &'static str,
    default: &'static str,
    about: &'static str,
    is_markdown: bool,
    is_required: bool,
    max_chars: Option<usize>,
    rule: Option<Rule>,
}

#[derive(Clone, Copy, Debug)]
struct Rule {
    accepts: fn(&str) -> bool,
    problem: &'static str,
}

/// The addresses of functions cannot be compared reliably.
impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.problem == other.problem
    }
}

impl Eq for Rule {}

/// The names of a line's placeholders, each with its value.
pub type LineValues<'a> = &'a [(&'a str, &'a dyn Display)];

impl Line {
    /// A line of plain text, as a button's label and a menu take it. The key is in snake
    /// case.
    pub const fn text(key: &'static str, default: &'static str) -> Self {
        Self {
            key,
            default,
            about: "",
            is_markdown: false,
            is_required: false,
            max_chars: None,
            rule: None,
        }
    }

    /// A line of Markdown. The values that are put in it are escaped.
    pub const fn markdown(key: &'static str, default: &'static str) -> Self {
        let mut line = Self::text(key, default);
        line.is_markdown = true;
        line
    }

    /// Refuses an empty replacement, which otherwise means that the line is not said.
    #[must_use]
    pub const fn required(mut self) -> Self {
        self.is_required = true;
        self
    }

    /// Refuses a replacement that is longer than a platform takes.
    #[must_use]
    pub const fn with_max_chars(mut self, chars: usize) -> Self {
        self.max_chars = Some(chars);
        self
    }

    /// Refuses a replacement for which `accepts` is false. `problem` says what would do.
    #[must_use]
    pub const fn with_rule(mut self, accepts: fn(&str) -> bool, problem: &'static str) -> Self {
        self.rule = Some(Rule { accepts, problem });
        self
    }

    /// Tells a translator when the line is said.
    #[must_use]
    pub const fn with_about(mut self, about: &'static str) -> Self {
        self.about = about.trim_ascii();
        self
    }

    /// Its key in the table.
    pub const fn key(&self) -> &'static str {
        self.key
    }

    /// Its wording where the table has none.
    pub const fn default_text(&self) -> &'static str {
        self.default
    }

    /// When it is said.
    pub const fn about(&self) -> &'static str {
        self.about
    }

    /// Whether it is Markdown, and not plain text.
    pub const fn is_markdown(&self) -> bool {
        self.is_markdown
    }

    /// Whether it must not be empty.
    pub const fn is_required(&self) -> bool {
        self.is_required
    }

    /// The most characters that it may have.
    pub const fn max_chars(&self) -> Option<usize> {
        self.max_chars
    }

    /// The names of the placeholders in its default. A replacement may use any of them.
    pub fn placeholders(&self) -> impl Iterator<Item = &'static str> + use<> {
        placeholders(self.default)
    }

    /// Whether its default has any. If not, a replacement is said as it is written, with its braces.
    pub fn has_placeholders(&self) -> bool {
        self.placeholders().next().is_some()
    }

    /// Fails if `text` cannot replace this line.
    pub fn check(&self, text: &str) -> Result<(), InvalidValue> {
        let is_unknown = |name| !self.placeholders().any(|known| known == name);
        let problem = if self.has_placeholders() && placeholders(text).any(is_unknown) {
            let known = Vec::from_iter(self.placeholders().map(|name| format!("{{{name}}}")));
            format!("unknown placeholder; this line has {}", known.join(", "))
        } else if self.is_required && text.trim().is_empty() {
            "must not be empty".into()
        } else if let Some(most) = self.max_chars.filter(|most| text.chars().count() > *most) {
            format!("too long; expected at most {most} characters")
        } else if let Some(rule) = self.rule.filter(|rule| !(rule.accepts)(text)) {
            rule.problem.into()
        } else {
            return Ok(());
        };
        Err(InvalidValue::new(self.key, problem))
    }

    /// Fills in `text` in one pass, so that braces in a value stay as they are.
    pub(super) fn fill(&self, text: &str, values: LineValues<'_>) -> String {
        let mut out = String::with_capacity(text.len());
        for piece in pieces(text) {
            match piece {
                Piece::Text(text) => out.push_str(text),
                Piece::Placeholder(name) => match values.iter().find(|(own, _)| *own == name) {
                    Some((_, value)) if self.is_markdown => out += &escape(&value.to_string()),
                    Some((_, value)) => out += &value.to_string(),
                    None => out.extend(["{", name, "}"]),
                },
            }
        }
        out
    }
}

enum Piece<'a> {
    Text(&'a str),
    Placeholder(&'a str),
}

fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).filter_map(|piece| match piece {
        Piece::Placeholder(name) => Some(name),
        Piece::Text(_) => None,
    })
}

/// Anything in a pair of braces counts as a placeholder, so that a translated name is caught.
fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    const BRACES: [char; 2] = ['{', '}'];
    std::iter::from_fn(move || {
        let (piece, length) = match rest.find(BRACES) {
            None if rest.is_empty() => return None,
            None => (Piece::Text(rest), rest.len()),
            Some(at @ 1..) => (Piece::Text(&rest[..at]), at),
            _ if rest.starts_with("{{") || rest.starts_with("}}") => (Piece::Text(&rest[..1]), 2),
            _ => match rest[1..].find(BRACES).map(|at| at + 1) {
                Some(end) if rest.starts_with('{') && rest[end..].starts_with('}') => {
                    (Piece::Placeholder(&rest[1..end]), end + 1)
                }
                _ => (Piece::Text(&rest[..1]), 1),
            },
        };
        rest = &rest[length..];
        Some(piece)
    })
}

/// Declares [`Line`]s as constants, and `LINES` as the list of them. Each doc comment becomes its
/// line's [`about`](Line::about).
///
/// ```
/// use tower_reply::{Turn, message::{Line, Lines, declare_lines}};
///
/// declare_lines! {
///     /// The sender has used up the day's quota.
///     OVER_QUOTA = Line::markdown("over_quota", "That is all for today, {name}.");
/// }
///
/// let turn = Turn::new();
/// assert_eq!(turn.say(&OVER_QUOTA, &[("name", &"Ann")]), "That is all for today, Ann.");
///
/// let german = Lines::new().with("over_quota", "{name}, das war es für heute.");
/// assert!(german.check(LINES).is_ok());
/// turn.insert(german);
/// assert_eq!(turn.say(&OVER_QUOTA, &[("name", &"Ann")]), "Ann, das war es für heute.");
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __declare_lines {
    ($($(#[doc = $about:literal])+ $name:ident = $line:expr;)+) => {
        $(
            $(#[doc = $about])+
            pub const $name: $crate::message::Line = $line.with_about(concat!($($about),+));
        )+

        /// All the lines of this module.
        pub const LINES: &[$crate::message::Line] = &[$($name),+];
    };
}
