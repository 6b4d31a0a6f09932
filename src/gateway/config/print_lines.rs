//! Prints the table of lines to be translated.

use std::fmt::Write;

use super::Config;
use crate::{
    message::{Line, Lines},
    queue::lines::OVERFLOW,
};

impl Config {
    /// Every line that the bot says in its own words, as a `[reply.notices]` table to translate. A
    /// line has this config's wording, under a comment that says when it is said. For a line that
    /// another key sets, such as `reply.welcome`, a comment names that key.
    pub fn lines_to_toml(&self) -> String {
        let mut out = String::from("[reply.notices]\n");
        for line in &self.known_lines {
            let format = if line.is_markdown() {
                "Markdown"
            } else {
                "Plain text"
            };
            _ = write!(out, "\n# {} {format}", line.about());
            if let Some(most) = line.max_chars() {
                _ = write!(out, ", at most {most} characters");
            }
            let key = line.key();
            _ = match self.shorthand_of(line) {
                Some(other) => {
                    writeln!(out, ".\n# `{key}` is set by `{other}`. Translate it there.")
                }
                None => writeln!(out, ".\n{key} = {}", self.replacement_of(line)),
            };
        }
        out
    }

    /// The key outside `[reply.notices]` by which this config sets `line`.
    fn shorthand_of(&self, line: &Line) -> Option<String> {
        if *line == OVERFLOW && self.overflow.is_reworded() {
            return Some("queue.overflow_notice".into());
        }
        let (key, ..) = self.reply.shorthands().find(|(_, own, _)| own == line)?;
        Some(format!("reply.{key}"))
    }

    /// What a config must have to word `line` as this one does.
    fn replacement_of(&self, line: &Line) -> toml::Value {
        let text = match self.reply.lines.get(line.key()) {
            Some(text) => text.to_owned(),
            None if line.has_placeholders() => line.default_text().to_owned(),
            // Such a default doubles its braces, and a replacement does not.
            None => Lines::new().say(line, &[]),
        };
        text.replace("${", "$${").into()
    }
}
