//! How a layer words a line for the chat of its turn.

use super::Turn;
use crate::message::{Line, LineValues, Lines};

/// What the bot says in its own words.
impl Turn {
    /// The table that was [inserted](Self::insert), or else an empty one.
    pub fn lines(&self) -> Lines {
        self.get().unwrap_or_default()
    }

    /// Adds the replacements of `lines` for the keys that this turn's table lacks.
    pub fn add_lines(&self, lines: &Lines) {
        if !lines.is_empty() {
            self.update(|own: &mut Lines| *own = lines.clone().merge(own));
        }
    }

    /// Words `line` by this turn's [table](Self::lines), with `values` in its placeholders. An empty
    /// result is not to be sent.
    pub fn say(&self, line: &Line, values: LineValues<'_>) -> String {
        self.lines().say(line, values)
    }
}
