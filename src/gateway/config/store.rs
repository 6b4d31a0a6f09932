use serde::{Deserialize, Serialize};

use super::{ConfigError, secret::Url};
use crate::store::{redis::RedisStore, sqlite::SqliteStore};

/// The keys of `[store]` that say where it is. The others are the inbox's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoreConfig {
    pub(crate) url: Url,
    prefix: String,
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self {
            url: Url("sqlite://state.db".into()),
            prefix: "tower-reply:".into(),
        }
    }
}

/// Where the state is kept.
#[derive(Clone)]
pub(crate) enum Location {
    Memory,
    Sqlite(SqliteStore),
    Redis(RedisStore),
}

impl StoreConfig {
    /// It opens nothing.
    pub(crate) fn location(&self) -> Result<Location, ConfigError> {
        let url = self.url.0.trim();
        let (scheme, rest) = url.split_once("://").unwrap_or((url, ""));
        match (scheme.to_lowercase().as_str(), rest) {
            ("memory", "") => Ok(Location::Memory),
            ("sqlite", path) if !path.is_empty() => Ok(Location::Sqlite(SqliteStore::new(path))),
            ("redis" | "rediss" | "valkey" | "valkeys", _) => match RedisStore::new(url) {
                Ok(store) => Ok(Location::Redis(store.with_prefix(&*self.prefix))),
                Err(error) => Err(ConfigError::at("store.url", error)),
            },
            _ => Err(ConfigError::at(
                "store.url",
                "expected `sqlite://FILE`, `redis://HOST:PORT`, `rediss://HOST:PORT` or `memory`",
            )),
        }
    }
}
