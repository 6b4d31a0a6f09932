use serde::{Deserialize, Serialize};

use crate::util::config::{DAY_MS, InvalidValue, at_least, require};

/// A shorter lease would be lost to an ordinary stall of the disk or the network.
const SHORTEST_LEASE_MS: u64 = 1_000;

/// The settings of an [`InboxLayer`](super::InboxLayer).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct InboxConfig {
    /// How long a silent process keeps its chats: 10 s by default, and at least 1 s.
    #[serde(alias = "leaseMs")]
    pub lease_ms: u64,
    /// The first wait between two tries: 5 s by default. Waits double from there. Each is up to a
    /// tenth longer, and never shorter than the platform's `Retry-After`.
    #[serde(alias = "minDelayMs")]
    pub min_delay_ms: u64,
    /// The longest such wait: 10 minutes by default.
    #[serde(alias = "maxDelayMs")]
    pub max_delay_ms: u64,
    /// Failed tries before a dead letter: 150 by default.
    #[serde(alias = "maxTries")]
    pub max_tries: u32,
    /// A failure at this age makes a dead letter: a day by default.
    #[serde(alias = "maxAgeMs")]
    pub max_age_ms: u64,
    /// How long a message waits for a model that is down: an hour by default. With 0 it does not.
    #[serde(alias = "modelOutageMs")]
    pub model_outage_ms: u64,
    /// Runs that never ended before a dead letter: 10 by default.
    #[serde(alias = "maxCrashes")]
    pub max_crashes: u32,
    /// The most stored messages of one sender, in all chats together: 2,000 by default.
    #[serde(alias = "maxPerSender")]
    pub max_per_sender: usize,
    /// The most stored messages of one chat: 8,000 by default.
    #[serde(alias = "maxPerChat")]
    pub max_per_chat: usize,
    /// How long a redelivery is recognised: 8 days by default.
    #[serde(alias = "keepKeysMs")]
    pub keep_keys_ms: u64,
    /// How long a dead letter is kept: 30 days by default.
    #[serde(alias = "keepDeadLettersMs")]
    pub keep_dead_letters_ms: u64,
}

impl Default for InboxConfig {
    fn default() -> Self {
        Self {
            lease_ms: 10_000,
            min_delay_ms: 5_000,
            max_delay_ms: 600_000,
            max_tries: 150,
            max_age_ms: DAY_MS,
            model_outage_ms: 3_600_000,
            max_crashes: 10,
            max_per_sender: 2_000,
            max_per_chat: 8_000,
            keep_keys_ms: 8 * DAY_MS,
            keep_dead_letters_ms: 30 * DAY_MS,
        }
    }
}

impl InboxConfig {
    pub(super) fn validate(&self) -> Result<(), InvalidValue> {
        at_least("lease_ms", self.lease_ms, SHORTEST_LEASE_MS)?;
        at_least("min_delay_ms", self.min_delay_ms, 1)?;
        at_least("max_tries", self.max_tries.into(), 1)?;
        at_least("max_crashes", self.max_crashes.into(), 1)?;
        at_least("keep_dead_letters_ms", self.keep_dead_letters_ms, 1)?;
        at_least("max_per_sender", self.max_per_sender as u64, 1)?;
        require(
            self.max_per_sender <= self.max_per_chat,
            "max_per_sender",
            "must not be above `max_per_chat`, or one sender could use up a group's share",
        )
        .map_err(|error| error.with_related("max_per_chat"))?;
        require(
            self.min_delay_ms <= self.max_delay_ms,
            "min_delay_ms",
            "must not be above `max_delay_ms`",
        )
        .map_err(|error| error.with_related("max_delay_ms"))
    }
}
