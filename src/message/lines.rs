//! The table that rewords what the bot says.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Line, LineValues};
use crate::util::config::InvalidValue;

/// More than this many shared tables are copied into one, so that a lookup stays short.
const MOST_TABLES: usize = 8;

/// Replacements for [`Line`]s, by key. Clones and merges share the texts, so they are cheap, and an
/// empty table allocates nothing.
///
/// It travels on the [turn](crate::Turn::say), so every layer, provider and sink reaches it. With
/// serde it is a map of strings, whose keys may be in snake or camel case.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Lines {
    /// None is empty, and a later one wins.
    tables: Vec<Arc<BTreeMap<String, String>>>,
}

impl Lines {
    /// A table that replaces nothing.
    pub const fn new() -> Self {
        Self { tables: Vec::new() }
    }

    /// Replaces the line that has this key. An empty text means that it is not said.
    pub fn with(mut self, key: impl Into<String>, text: impl Into<String>) -> Self {
        let mut last = self.tables.pop().unwrap_or_default();
        Arc::make_mut(&mut last).insert(key.into(), text.into());
        self.tables.push(last);
        self
    }

    /// Adds the replacements of `other`, which win over this table's.
    pub fn merge(mut self, other: &Self) -> Self {
        (self.tables).retain(|own| !other.tables.iter().any(|it| Arc::ptr_eq(own, it)));
        self.tables.extend_from_slice(&other.tables);
        if self.tables.len() > MOST_TABLES {
            return self.iter().collect();
        }
        self
    }

    /// Whether it replaces nothing.
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    /// The replacement for this key, as it was written.
    pub fn get(&self, key: &str) -> Option<&str> {
        let text = self.tables.iter().rev().find_map(|table| table.get(key));
        text.map(String::as_str)
    }

    /// Each key with its replacement.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut entries = BTreeMap::new();
        for (key, text) in self.tables.iter().flat_map(|table| table.iter()) {
            entries.insert(key.as_str(), text.as_str());
        }
        entries.into_iter()
    }

    /// Words `line`, with `values` in its placeholders. An empty result is not to be sent.
    pub fn say(&self, line: &Line, values: LineValues<'_>) -> String {
        self.reworded(line, values)
            .unwrap_or_else(|| line.fill(line.default_text(), values))
    }

    /// The same, or `None` if this table does not replace `line`.
    pub fn reworded(&self, line: &Line, values: LineValues<'_>) -> Option<String> {
        match self.get(line.key())? {
            text if text.trim().is_empty() => (!line.is_required()).then(String::new),
            text if line.has_placeholders() => Some(line.fill(text, values)),
            text => Some(text.to_owned()),
        }
    }

    /// Fails on a key that none of `known` has, and on a text that its line [refuses](Line::check).
    pub fn check(&self, known: &[Line]) -> Result<(), InvalidValue> {
        self.iter().try_for_each(|(key, text)| {
            let line = known.iter().find(|line| line.key() == key);
            line.ok_or_else(|| InvalidValue::new(key, "unknown key"))?
                .check(text)
        })
    }
}

impl PartialEq for Lines {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Lines {}

impl<K: Into<String>, T: Into<String>> FromIterator<(K, T)> for Lines {
    fn from_iter<I: IntoIterator<Item = (K, T)>>(entries: I) -> Self {
        let add = |lines: Self, (key, text)| lines.with(key, text);
        entries.into_iter().fold(Self::new(), add)
    }
}

impl Serialize for Lines {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Lines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = BTreeMap::<String, String>::deserialize(deserializer)?.into_iter();
        Ok(entries
            .map(|(key, text)| (snake_case(&key), text))
            .collect())
    }
}

fn snake_case(key: &str) -> String {
    let mut snake = String::with_capacity(key.len());
    for c in key.chars() {
        if c.is_ascii_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(c.to_ascii_lowercase());
    }
    snake
}
