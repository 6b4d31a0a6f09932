//! Reads the table of lines.

use std::collections::BTreeMap;

use super::{ConfigError, OverflowConfig, reader::spelled};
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

/// The error for the shorthand `key`, where the table `notices` has its line too. Otherwise an edit
/// of one of them would do nothing.
pub(super) fn set_twice(key: &str, line: &Line, notices: &str) -> ConfigError {
    let other = format!("{notices}.{}", line.key());
    ConfigError::at(
        key,
        format!("`{other}` sets the same line; keep one of the two"),
    )
}

impl OverflowConfig {
    pub(super) fn check(&self, lines: &Lines) -> Result<(), ConfigError> {
        if self.is_reworded() && lines.get(OVERFLOW.key()).is_some() {
            return Err(set_twice("overflow_notice", &OVERFLOW, "reply.notices").under("queue"));
        }
        Ok(())
    }

    pub(super) fn is_reworded(&self) -> bool {
        self.overflow_notice != OVERFLOW.default_text()
    }
}
