//! Reads the table of lines.

use std::collections::BTreeMap;

use super::{ConfigError, reader::spelled};
use crate::message::{Line, Lines};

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
