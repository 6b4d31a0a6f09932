//! From a file's bytes to a tree of values.

use std::{fs::File, io::Read, path::Path};

use serde_json::Value;

use super::{ConfigError, json5};

const LARGEST_FILE: u64 = 1 << 20;

/// Reads JSON5 or TOML, by the file's name.
pub(super) fn read_tree(file: &Path) -> Result<Value, ConfigError> {
    match is_json(file) {
        true => json5::parse(&read_text(file)?),
        false => parse_toml(&read_text(file)?),
    }
}

/// Reads the config, a `.env`, or a file that the config names.
pub(super) fn read_text(file: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::new(format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(ConfigError::new("larger than the limit of 1 MiB"));
    }
    decode(&bytes)
}

/// Where the config's relative paths start. Empty for the working folder. A link is not followed: a
/// deployment that swaps its target must keep its store.
pub(super) fn folder_of(config: &Path) -> &Path {
    let streams = ["/dev", "/dev/fd", "/proc/self/fd"].map(Path::new);
    let folder = config.parent().filter(|folder| !streams.contains(folder));
    folder.unwrap_or(Path::new(""))
}

pub(super) fn is_json(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("json") || extension.eq_ignore_ascii_case("json5")
}

/// The parser's own report quotes the offending line, which may hold a secret.
pub(super) fn parse_toml(text: &str) -> Result<Value, ConfigError> {
    toml::from_str(text).map(from_toml).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let before = text.get(..start).unwrap_or_default();
        let problem = match error.message() {
            "duplicate key" => {
                "duplicate key; an earlier line has this key or table, so merge the two"
            }
            other => other,
        };
        ConfigError::at_line(text, before.matches('\n').count() + 1, problem)
    })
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
fn decode(bytes: &[u8]) -> Result<String, ConfigError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // UTF-16 without the mark decodes without an error, to text with NULs.
    let is_wrong = |c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER);
    if let Some(line) = text.lines().position(|line| line.contains(is_wrong)) {
        let problem = format!("not valid {} text; save the file as UTF-8", encoding.name());
        return Err(ConfigError::at_line(&text, line + 1, &problem));
    }
    // toml would keep the CR of a line end inside a `"""` string.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
