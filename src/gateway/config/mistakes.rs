//! Finds all the mistakes in a config, though each reader stops at its first.
//!
//! The config is read again and again, each time with the last mistake patched over. An error that
//! only follows from a patch is not reported. So a new section needs no code here.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    ConfigError,
    error::Kind,
    reader::letters,
    tree::{Place, Tree},
};

const MOST_MISTAKES: usize = 50;
/// One mistake can take several patches.
const MOST_ROUNDS: usize = MOST_MISTAKES * 4;

/// Takes the place of a missing value. It passes for most credentials.
const STAND_IN: &str = "1:x";

/// Gives what `read` makes of `tree`, or all the mistakes. `unexpanded` has those of its variables.
pub(super) fn collect<T>(
    tree: Value,
    unexpanded: Vec<ConfigError>,
    mut read: impl FnMut(&Value) -> Result<T, ConfigError>,
) -> Result<T, Vec<ConfigError>> {
    let mut search = Search {
        tree: Tree::new(tree),
        patched: Vec::new(),
        supplied: BTreeSet::new(),
    };
    let mut mistakes = unexpanded;
    for mistake in mistakes.iter().take(MOST_MISTAKES) {
        let place = search.tree.find(mistake.key());
        if let Some(value) = search.tree.get_mut(&place).filter(|it| it.is_string()) {
            *value = STAND_IN.into();
        }
        search.patched.push(letters(&place.key));
    }
    for _ in 0..MOST_ROUNDS {
        if mistakes.len() > MOST_MISTAKES {
            mistakes.truncate(MOST_MISTAKES);
            let note = format!("only the first {MOST_MISTAKES} mistakes are shown");
            mistakes.push(ConfigError::new(note));
            break;
        }
        let error = match read(&search.tree.value) {
            Ok(result) if mistakes.is_empty() => return Ok(result),
            Ok(_) => break,
            Err(error) => error,
        };
        let place = search.tree.find(error.key());
        if mistakes.is_empty() || !search.follows_from_patch(&error, &place) {
            mistakes.push(error.clone().with_key(&place.key));
        }
        if search.patch(&error, &place).is_none() {
            break;
        }
    }
    Err(mistakes)
}

struct Search {
    tree: Tree,
    /// The keys that no longer have the value that was written, as [`letters`].
    patched: Vec<String>,
    /// The missing keys that have had a stand-in.
    supplied: BTreeSet<String>,
}

impl Search {
    fn follows_from_patch(&self, error: &ConfigError, place: &Place) -> bool {
        let key = letters(&place.key);
        let table = key.rsplit_once('.').map_or("", |(table, _)| table);
        let is_patched = |key: &str| self.patched.iter().any(|it| covers(key, it));
        if key.is_empty() {
            return false;
        }
        if !matches!(error.kind(), Kind::Other) {
            return self.patched.contains(&key);
        }
        let mut named = error.problem().split('`').skip(1).step_by(2).map(letters);
        // As in "`bot_token` must be ..", which is reported at the key's table.
        if error.problem().starts_with('`') {
            let subject = named.next().unwrap_or_default();
            return self.patched.contains(&key) || is_patched(&format!("{key}.{subject}"));
        }
        is_patched(&key)
            || self.patched.iter().any(|it| key == format!("{it}[0]"))
            || named.any(|name| is_patched(&format!("{table}.{name}")))
            || (!place.absent.is_empty() && is_patched(table))
            || (key == "llm.preferredprofile" && is_patched("providers"))
    }

    /// `None` if there is no way past the error.
    fn patch(&mut self, error: &ConfigError, place: &Place) -> Option<()> {
        let key = letters(&place.key);
        self.patched.push(key.clone());
        match error.kind() {
            Kind::Missing if self.supplied.insert(key.clone()) => {
                if let Some(Value::Object(table)) = self.tree.get_mut(place) {
                    table.insert(place.absent.clone(), STAND_IN.into());
                    return Some(());
                }
            }
            Kind::Unknown(Some(nearest)) if place.absent.is_empty() => {
                let written = letters(place.names().last()?);
                let table = key.strip_suffix(&written).unwrap_or_default();
                let is_slip = strsim::damerau_levenshtein(&written, &letters(nearest)) <= 2;
                // The keys of a table with a slip in its name can be checked as they are.
                if !is_slip || !self.tree.get_mut(place)?.is_object() {
                    self.patched.push(format!("{table}{}", letters(nearest)));
                }
                if is_slip {
                    return self.tree.rename(place, nearest);
                }
            }
            _ => {}
        }
        self.patch_models(&key, place)
            .or_else(|| self.tree.remove(place).map(drop))
    }

    /// Other keys refer to a provider, and the environment may imply it, so it cannot just go.
    fn patch_models(&mut self, key: &str, place: &Place) -> Option<()> {
        let provider = match place.names().collect::<Vec<_>>()[..] {
            _ if key == "llm.model" => {
                let llm = self.tree.section("llm")?;
                llm.retain(|key, _| letters(key) != "model");
                llm.insert("model".into(), "stand-in/model".into());
                "stand-in"
            }
            _ if !key.starts_with("providers.") => return None,
            [_, name] => name,
            [] | [_] => place.key.split('.').nth(1)?,
            _ => return None,
        };
        let stand_in = json!({ "api": "openai", "base_url": "http://localhost" });
        let providers = self.tree.section("providers")?;
        let earlier = providers.insert(provider.to_owned(), stand_in.clone());
        (earlier != Some(stand_in)).then_some(())
    }
}

/// Whether `key` is `parent`, or under it.
fn covers(parent: &str, key: &str) -> bool {
    key.strip_prefix(parent)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
