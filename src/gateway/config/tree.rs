//! Finds and changes the value that an error's key names.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::reader::letters;

/// A config's values. It remembers the items that were taken out of lists, so that the others keep
/// the numbers that they have in the file.
pub(super) struct Tree {
    pub(super) value: Value,
    removed: BTreeMap<String, BTreeSet<usize>>,
}

/// The deepest value that exists on the way to a key.
pub(super) struct Place {
    steps: Vec<Step>,
    /// The whole key, with the file's own numbers.
    pub(super) key: String,
    /// The end of the key, for which there is no value. Empty if it has one.
    pub(super) absent: String,
}

enum Step {
    Key(String),
    Item {
        index: usize,
        list: String,
        in_file: usize,
    },
}

impl Place {
    /// The names of the tables that lead to it, as they are written.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| match step {
            Step::Key(name) => Some(name.as_str()),
            Step::Item { .. } => None,
        })
    }
}

impl Tree {
    pub(super) fn new(value: Value) -> Self {
        Self {
            value,
            removed: BTreeMap::new(),
        }
    }

    pub(super) fn find(&self, key: &str) -> Place {
        let (mut value, mut rest) = (&self.value, key);
        let (mut steps, mut found) = (Vec::new(), String::new());
        loop {
            if let Some((index, after)) = leading_index(rest) {
                let in_file = self.index_in_file(&found, index);
                // A list of one may be the bare item.
                if let Value::Array(items) = value {
                    let Some(item) = items.get(index) else { break };
                    let list = found.clone();
                    steps.push(Step::Item {
                        index,
                        list,
                        in_file,
                    });
                    value = item;
                }
                found += &format!("[{in_file}]");
                rest = after;
            } else {
                let names = rest.strip_prefix('.').unwrap_or(rest);
                let Some((name, after)) = value.as_object().and_then(|it| leading_key(it, names))
                else {
                    break;
                };
                steps.push(Step::Key(name.clone()));
                found += &rest[..rest.len() - after.len()];
                (value, rest) = (&value[name], after);
            }
        }
        Place {
            steps,
            key: found + rest,
            absent: rest.trim_start_matches('.').to_owned(),
        }
    }

    fn index_in_file(&self, list: &str, index: usize) -> usize {
        let removed = self.removed.get(list).into_iter().flatten();
        removed.fold(index, |index, &gone| index + usize::from(gone <= index))
    }

    pub(super) fn get_mut(&mut self, place: &Place) -> Option<&mut Value> {
        self.follow(&place.steps)
    }

    fn follow(&mut self, steps: &[Step]) -> Option<&mut Value> {
        steps
            .iter()
            .try_fold(&mut self.value, |value, step| match step {
                Step::Key(name) => value.get_mut(name),
                Step::Item { index, .. } => value.get_mut(index),
            })
    }

    /// `None` for the whole config.
    pub(super) fn remove(&mut self, place: &Place) -> Option<Value> {
        let (last, parent) = place.steps.split_last()?;
        match last {
            Step::Key(name) => self.follow(parent)?.as_object_mut()?.remove(name),
            Step::Item {
                index,
                list,
                in_file,
            } => {
                self.removed
                    .entry(list.clone())
                    .or_default()
                    .insert(*in_file);
                Some(self.follow(parent)?.as_array_mut()?.remove(*index))
            }
        }
    }

    /// If the table has the key `name` already, that one stays.
    pub(super) fn rename(&mut self, place: &Place, name: &str) -> Option<()> {
        let (value, (_, parent)) = (self.remove(place)?, place.steps.split_last()?);
        let table = self.follow(parent)?.as_object_mut()?;
        table.entry(name).or_insert(value);
        Some(())
    }

    /// The section `name`, however it is spelled. It becomes a table if it is none.
    pub(super) fn section(&mut self, name: &str) -> Option<&mut Map<String, Value>> {
        let sections = self.value.as_object_mut()?;
        let written = leading_key(sections, name)
            .map_or(name, |(key, _)| key)
            .to_owned();
        let section = sections.entry(written).or_insert(Value::Null);
        if !section.is_object() {
            *section = Map::new().into();
        }
        section.as_object_mut()
    }
}

fn leading_index(key: &str) -> Option<(usize, &str)> {
    let (digits, rest) = key.strip_prefix('[')?.split_once(']')?;
    Some((digits.parse().ok()?, rest))
}

/// The table's key that `path` starts with, and the rest of `path`. A key may hold a dot, or be
/// written in another case.
fn leading_key<'t, 'p>(
    table: &'t Map<String, Value>,
    path: &'p str,
) -> Option<(&'t String, &'p str)> {
    let names = || table.keys().filter(|name| !name.is_empty());
    let exact = names().filter_map(|name| Some((name, path.strip_prefix(name.as_str())?)));
    let exact = exact.filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']));
    exact.max_by_key(|(name, _)| name.len()).or_else(|| {
        let (first, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        let name = names().find(|name| !first.is_empty() && letters(name) == letters(first))?;
        Some((name, rest))
    })
}
