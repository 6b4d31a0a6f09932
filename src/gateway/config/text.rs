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
                    at_line(text, before.matches('\n').count() + 1, error.message())
                }),
            Self::Json5 if text.trim().is_empty() => Ok(Value::Object(Default::default())),
            Self::Json5 => super::json5::parse(text),
        }
    }
}

/// A syntax error, with a hint at the characters that a word processor or a web page slips in.
pub(super) fn at_line(text: &str, number: usize, problem: &str) -> ConfigError {
    let line = text
        .lines()
        .nth(number.saturating_sub(1))
        .unwrap_or_default();
    let hint = if line.contains(['\u{a0}', '\u{200b}']) {
        "; the line has a no-break or zero-width space"
    } else if line.contains(['“', '”', '‘', '’']) {
        "; the line has curly quotes"
    } else {
        ""
    };
    ConfigError::new(format!("line {number}: {problem}{hint}"))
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

/// Reads UTF-8 or UTF-16, with or without a byte order mark.
pub(super) fn decode(bytes: &[u8]) -> Result<String, ConfigError> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units)
            .ok()
            .filter(|_| odd.is_empty())
            .ok_or_else(|| ConfigError::new("not valid UTF-16"))
    };
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line =
                memchr::memchr_iter(b'\n', &bytes[..error.utf8_error().valid_up_to()]).count() + 1;
            ConfigError::new(format!(
                "line {line}: not valid UTF-8; save the file as UTF-8"
            ))
        })?,
    };
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}
