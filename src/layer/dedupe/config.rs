use serde::{Deserialize, Serialize};

/// The settings of a [`DedupeLayer`](super::DedupeLayer).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DedupeConfig {
    /// How long a key is remembered after it was last seen: 20 minutes by default.
    #[serde(alias = "ttlMs")]
    pub ttl_ms: u64,
    /// How many keys are remembered in memory: 5,000 by default.
    pub capacity: usize,
    /// If a message fails before any reply is sent, handle it again when the platform redelivers
    /// it. The default is `true`.
    #[serde(alias = "releaseOnFailure")]
    pub release_on_failure: bool,
    /// How long a repeat waits for the call that has its key: 30 seconds by default.
    #[serde(alias = "maxWaitMs")]
    pub max_wait_ms: u64,
    /// How many repeats may wait at once, over all keys: 1,000 by default.
    #[serde(alias = "maxWaiters")]
    pub max_waiters: usize,
}

impl Default for DedupeConfig {
    fn default() -> Self {
        Self {
            ttl_ms: 1_200_000,
            capacity: 5_000,
            release_on_failure: true,
            max_wait_ms: 30_000,
            max_waiters: 1_000,
        }
    }
}
