//! How a layer words a line for the chat of its turn.

use super::Turn;
use crate::message::{Line, LineValues, Lines};

/// What the bot says in its own words.
impl Turn {
    /// Its table, which is empty until lines are [added](Self::add_lines).
    pub fn lines(&self) -> Lines {
        self.get().unwrap_or_default()
    }

    /// Adds the replacements of `lines` for the keys that this turn's table lacks.
    pub fn add_lines(&self, lines: &Lines) {
        if !lines.is_empty() {
            self.update(|own: &mut Lines| *own = lines.clone().merge(own));
        }
    }

    /// Adds the replacements of `lines`, which win over this turn's table. Its other lines stay. No
    /// text is copied, so this suits a language for each sender.
    pub fn override_lines(&self, lines: &Lines) {
        self.update(|own: &mut Lines| *own = std::mem::take(own).merge(lines));
    }

    /// Words `line` by this turn's [table](Self::lines), with `values` in its placeholders. An empty
    /// result is not to be sent.
    pub fn say(&self, line: &Line, values: LineValues<'_>) -> String {
        self.lines().say(line, values)
    }
}
