//! Finds all the mistakes in a config, though each reader stops at its first.
//!
//! The config is read again and again, each time with the last mistake patched over. An error that
//! only follows from a patch is not reported. So a new section needs no code here.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Config, ConfigError,
    error::Kind,
    llm::STAND_IN_PROVIDER,
    reader::letters,
    tree::{Place, Tree},
};

const MOST_MISTAKES: usize = 50;
/// One mistake can take several patches.
const MOST_ROUNDS: usize = MOST_MISTAKES * 4;

/// Takes the place of a missing value. It passes for most credentials.
const STAND_IN: &str = "1:x";

/// Gives what `build` makes of the config that `resolve` reads from `tree`, or all the mistakes.
/// `unexpanded` has those of its variables. `warnings` gets those of the first config that is read.
pub(super) fn collect<T>(
    tree: Value,
    unexpanded: Vec<ConfigError>,
    warnings: &mut Option<Vec<ConfigError>>,
    resolve: impl Fn(&Value) -> Result<Config, ConfigError>,
    mut build: impl FnMut(Config) -> Result<T, ConfigError>,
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
        let config = resolve(&search.tree.value).inspect(|config| {
            warnings.get_or_insert_with(|| search.warnings(config));
        });
        let error = match config.and_then(&mut build) {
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
    /// Those that are about what was written, and not about a patch.
    fn warnings(&self, config: &Config) -> Vec<ConfigError> {
        let mut found = config.find_warnings();
        found.extend(config.require_model().err());
        let as_written = |warning: ConfigError| {
            let key = self.tree.find(warning.key()).key;
            let follows = self.is_within_patch(&letters(&key)) || self.relates_to_patch(&warning);
            (!follows).then(|| warning.with_key(&key))
        };
        found.into_iter().filter_map(as_written).collect()
    }

    fn follows_from_patch(&self, error: &ConfigError, place: &Place) -> bool {
        let key = letters(&place.key);
        if key.is_empty() {
            return false;
        }
        if !matches!(error.kind(), Kind::Other) {
            return self.patched.contains(&key);
        }
        self.holds_patch(&key)
            || self.patched.iter().any(|it| key == format!("{it}[0]"))
            || (!place.absent.is_empty() && self.is_within_patch(&key))
            || self.relates_to_patch(error)
    }

    fn relates_to_patch(&self, error: &ConfigError) -> bool {
        let mut keys = error.related().iter();
        keys.any(|key| self.holds_patch(&letters(&self.tree.find(key).key)))
    }

    /// Whether `key`, or a key under it, was patched.
    fn holds_patch(&self, key: &str) -> bool {
        self.patched.iter().any(|it| covers(key, it))
    }

    /// Whether `key`, or a table or list that has it, was patched.
    fn is_within_patch(&self, key: &str) -> bool {
        self.patched.iter().any(|it| covers(it, key))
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
                llm.insert("model".into(), format!("{STAND_IN_PROVIDER}/model").into());
                STAND_IN_PROVIDER
            }
            _ if !key.starts_with("providers.") => return None,
            // Its other keys can still be checked.
            [_, _] if place.absent == "api" => {
                let provider = self.tree.get_mut(place)?.as_object_mut()?;
                provider.insert("api".into(), "openai".into());
                return Some(());
            }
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
