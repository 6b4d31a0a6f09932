//! Reads the table of lines, and prints it to be translated.

use std::{collections::BTreeMap, fmt::Write};

use super::{Config, ConfigError, reader::spelled};
use crate::{
    message::{Line, Lines},
    queue::lines::OVERFLOW,
};

/// The replacements in `written`, each checked against its line among `known`.
pub(super) fn read(
    written: &BTreeMap<String, String>,
    known: &[Line],
) -> Result<Lines, ConfigError> {
    let keys: Vec<_> = known.iter().map(Line::key).collect();
    let mut lines = Lines::new();
    for (name, text) in written {
        let key = spelled(name, &keys);
        let Some(line) = known.iter().find(|line| Some(line.key()) == key) else {
            return Err(ConfigError::among("unknown key", name, &keys).under(name));
        };
        if lines.get(line.key()).is_some() {
            return Err(ConfigError::at(
                name,
                "this key is given twice, in two spellings",
            ));
        }
        line.check(text)
            .map_err(|error| ConfigError::at(name, error.problem()))?;
        lines = lines.with(line.key(), text);
    }
    Ok(lines)
}

impl Config {
    /// Every line that the bot says in its own words, as a `[reply.notices]` table to translate. A
    /// line has this config's wording, under a comment that says when it is said.
    pub fn lines_to_toml(&self) -> String {
        let mut out = String::from("[reply.notices]\n");
        for line in &self.known_lines {
            let text = match self.reply.lines.get(line.key()) {
                Some(text) => text,
                None if *line == OVERFLOW => &self.overflow.overflow_notice,
                None => line.default_text(),
            };
            let text = toml::Value::from(text.replace("${", "$${"));
            let format = if line.is_markdown() {
                "Markdown"
            } else {
                "Plain text"
            };
            _ = write!(out, "\n# {} {format}", line.about());
            if let Some(most) = line.max_chars() {
                _ = write!(out, ", at most {most} characters");
            }
            _ = writeln!(out, ".\n{} = {text}", line.key());
        }
        out
    }
}
