//! From a file's bytes to a tree of values.

use std::path::Path;

use serde_json::Value;

use super::ConfigError;

#[derive(Clone, Copy, Debug)]
pub(super) enum Syntax {
    Toml,
    Json5,
}

impl Syntax {
    pub(super) fn of(file: &Path) -> Self {
        let is_json = |extension: &std::ffi::OsStr| {
            ["json", "json5"]
                .iter()
                .any(|json| extension.eq_ignore_ascii_case(json))
        };
        if file.extension().is_some_and(is_json) {
            Self::Json5
        } else {
            Self::Toml
        }
    }

    /// The parsers' own reports quote the offending line, which may hold a secret.
    pub(super) fn parse(self, text: &str) -> Result<Value, ConfigError> {
        match self {
            Self::Toml => toml::from_str(text)
                .map(from_toml)
                .map_err(|error: toml::de::Error| {
                    let before = error
                        .span()
                        .and_then(|span| text.get(..span.start))
                        .unwrap_or_default();
                    ConfigError::at_line(text, before.matches('\n').count() + 1, error.message())
                }),
            Self::Json5 if text.trim().is_empty() => Ok(Value::Object(Default::default())),
            Self::Json5 => super::json5::parse(text),
        }
    }
}

fn from_toml(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) if number.is_finite() => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Array(items) => items.into_iter().map(from_toml).collect(),
        toml::Value::Table(table) => table
            .into_iter()
            .map(|(key, value)| (key, from_toml(value)))
            .collect(),
        toml::Value::Float(_) | toml::Value::Datetime(_) => value.to_string().into(),
    }
}

/// Reads UTF-8, or UTF-16 that starts with a byte order mark.
pub(super) fn decode(bytes: &[u8]) -> Result<String, ConfigError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // UTF-16 without the mark decodes without an error, to text with NULs.
    let is_wrong = |c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER);
    if let Some(line) = text.lines().position(|line| line.contains(is_wrong)) {
        let problem = format!("not valid {} text; save the file as UTF-8", encoding.name());
        return Err(ConfigError::at_line(&text, line + 1, &problem));
    }
    // toml would keep the CR of a line end inside a `"""` string.
    Ok(text.replace("\r\n", "\n"))
}
