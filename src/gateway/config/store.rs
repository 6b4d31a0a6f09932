use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::ConfigError;
use crate::{
    config::Url,
    gateway::storage::Location,
    store::{redis::RedisStore, sqlite::SqliteStore},
};

const REDIS_SCHEMES: [&str; 4] = ["redis", "rediss", "valkey", "valkeys"];

/// The keys of `[store]` that say where it is. The others are the inbox's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoreConfig {
    pub(crate) url: Url,
    prefix: String,
    /// Where a relative path starts. Empty for the working folder.
    #[serde(skip)]
    pub(crate) folder: PathBuf,
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self {
            url: Url("sqlite://state.db".into()),
            prefix: "tower-reply:".into(),
            folder: PathBuf::new(),
        }
    }
}

impl StoreConfig {
    /// It opens nothing.
    pub(crate) fn location(&self) -> Result<Location, ConfigError> {
        let (url, shown) = (self.url.0.trim(), self.url.to_string());
        let (scheme, rest) = url.split_once("://").unwrap_or((url, ""));
        match (scheme.to_lowercase().as_str(), rest) {
            ("memory", "") => Ok(Location::new(None, shown)),
            ("sqlite", path) if !path.is_empty() => Ok(self.find_file(Path::new(path))),
            (scheme, _) if REDIS_SCHEMES.contains(&scheme.trim_end_matches("+sentinel")) => {
                let store = RedisStore::new(url).map_err(|it| ConfigError::at("store.url", it))?;
                let store = store.with_prefix(&*self.prefix);
                Ok(Location::new(Some(Arc::new(store)), shown))
            }
            _ => Err(ConfigError::at(
                "store.url",
                "expected `sqlite://FILE`, `redis://HOST:PORT`, `rediss://HOST:PORT`, \
                 `redis+sentinel://HOST:PORT,HOST:PORT/NAME` or `memory`",
            )),
        }
    }

    /// The file beside the config, unless only the working folder has one.
    fn find_file(&self, written: &Path) -> Location {
        let in_use = |path: &Path| {
            let (path, file) = (fs::canonicalize(path).ok()?, path.metadata().ok()?);
            (file.is_file() && file.len() > 0).then_some(path)
        };
        let beside = self.folder.join(written);
        let found = (in_use(&beside), in_use(written));
        let is_only_here = matches!(found, (None, Some(_)));
        let path = if is_only_here { written } else { &beside };
        let warning = match found {
            (None, Some(here)) => Some(format!(
                "the store {} is found only from this working folder; move it to {}, or give `store.url` its whole path",
                here.display(),
                beside.display()
            )),
            (Some(there), Some(here)) if there != here => Some(format!(
                "the store is {}, beside the config; {} in the working folder is not used",
                there.display(),
                here.display()
            )),
            _ => None,
        };
        let store = SqliteStore::new(path);
        Location::of_file(store, warning)
    }
}
