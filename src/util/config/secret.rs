use std::{fmt, sync::Arc};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

const HIDDEN: &str = Secret::HIDDEN;

/// A credential in a config. `Debug` and `Serialize` write [`HIDDEN`](Self::HIDDEN) in its place.
#[derive(Clone)]
pub struct Secret(Arc<SecretString>);

impl Secret {
    /// What is shown in place of a secret.
    pub const HIDDEN: &str = "[redacted]";

    /// Trims it, since a secret that was read from a file usually ends in a line break.
    pub fn new(value: &str) -> Self {
        Self(Arc::new(value.trim().into()))
    }

    /// Whether `text` has a run of letters and digits such as keys and tokens have, and names do not.
    pub fn is_likely(text: &str) -> bool {
        const SHORTEST_WITH_A_DIGIT: usize = 12;
        const SHORTEST: usize = 32;
        text.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
            let has_digit = run.contains(|c: char| c.is_ascii_digit());
            run.len() >= SHORTEST || (has_digit && run.len() >= SHORTEST_WITH_A_DIGIT)
        })
    }

    /// The value itself.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(HIDDEN)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let secret = Self::new(&String::deserialize(deserializer)?);
        let is_variable = |name: &str| {
            let is_letter = |byte: u8| byte.is_ascii_uppercase() || byte == b'_';
            name.contains('_') && name.bytes().all(is_letter)
        };
        let problem = match secret.expose() {
            "" => "must not be empty",
            HIDDEN => "this is what `check` prints in place of the secret",
            text if text.contains(char::is_control) => "holds a line break or a control character",
            text if text.strip_prefix('$').is_some_and(is_variable) => {
                "a variable needs braces, as in `${NAME}`"
            }
            _ => return Ok(secret),
        };
        Err(D::Error::custom(problem))
    }
}

/// A URL, which is shown without its password and its query.
#[derive(Clone, Deserialize)]
pub struct Url(pub String);

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, rest) = self.0.split_at(self.0.find("://").map_or(0, |end| end + 3));
        f.write_str(scheme)?;
        let rest = match rest.rsplit_once('@') {
            // Either a password holds the `?`, or the query holds the `@`.
            Some((before, _)) if before.contains('?') => return f.write_str(HIDDEN),
            Some((_, after)) => write!(f, "{HIDDEN}@").map(|()| after)?,
            None => rest,
        };
        match rest.split_once('?') {
            Some((before, _)) => write!(f, "{before}?{HIDDEN}"),
            None => f.write_str(rest),
        }
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl Serialize for Url {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
