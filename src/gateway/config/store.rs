use std::{
    num::{NonZeroU32, NonZeroU64},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{ConfigError, secret::Url};
use crate::{
    InboxLayer,
    retry::Backoff,
    store::{redis::RedisStore, sqlite::SqliteStore},
};

const DAY_MS: u64 = 86_400_000;
/// A shorter lease would be lost to an ordinary stall of the disk or the network.
const SHORTEST_LEASE_MS: u64 = 1_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoreConfig {
    pub(crate) url: Url,
    prefix: String,
    lease_ms: u64,
    min_delay_ms: NonZeroU64,
    max_delay_ms: u64,
    max_tries: NonZeroU32,
    max_age_ms: u64,
    max_crashes: NonZeroU32,
    keep_keys_ms: u64,
    keep_dead_letters_ms: NonZeroU64,
}

impl Default for StoreConfig {
    fn default() -> Self {
        let count = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
        let span = |millis| NonZeroU64::new(millis).unwrap_or(NonZeroU64::MIN);
        Self {
            url: Url("sqlite://state.db".into()),
            prefix: "tower-reply:".into(),
            lease_ms: 10_000,
            min_delay_ms: span(5_000),
            max_delay_ms: 600_000,
            max_tries: count(150),
            max_age_ms: DAY_MS,
            max_crashes: count(10),
            keep_keys_ms: 8 * DAY_MS,
            keep_dead_letters_ms: span(30 * DAY_MS),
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
    /// Checks the whole section. It opens nothing.
    pub(crate) fn location(&self) -> Result<Location, ConfigError> {
        if self.lease_ms < SHORTEST_LEASE_MS {
            let cause = format!("must be at least {SHORTEST_LEASE_MS}");
            return Err(ConfigError::at("store.lease_ms", cause));
        }
        if self.min_delay_ms.get() > self.max_delay_ms {
            let cause = "must not be above `max_delay_ms`";
            return Err(ConfigError::at("store.min_delay_ms", cause));
        }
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

    pub(crate) fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }

    pub(crate) fn apply(&self, inbox: InboxLayer) -> InboxLayer {
        let millis = Duration::from_millis;
        let (min_delay, max_delay) = (millis(self.min_delay_ms.get()), millis(self.max_delay_ms));
        inbox
            .with_lease(self.lease())
            .with_backoff(Backoff::new(min_delay, max_delay))
            .with_max_tries(self.max_tries.get())
            .with_max_age(millis(self.max_age_ms))
            .with_max_crashes(self.max_crashes.get())
            .with_keep_keys(millis(self.keep_keys_ms))
            .with_keep_dead_letters(millis(self.keep_dead_letters_ms.get()))
    }
}
