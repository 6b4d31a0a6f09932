//! Prints the table of lines to be translated.

use std::fmt::Write;

use super::Config;
use crate::queue::lines::OVERFLOW;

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
