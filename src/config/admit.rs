//! The layers that a message passes before its turn.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{DAY_MS, InvalidValue, at_least, mode::in_any_case, require};
use crate::{
    debounce::DebounceLayer,
    dedupe::DedupeLayer,
    directive::{DirectiveLayer, Models},
    inbox::{InboxLayer, InboxStore},
    message::ModelRef,
    queue::{QueueLayer, QueueMode},
    retry::Backoff,
};

/// A shorter lease would be lost to an ordinary stall of the disk or the network.
const SHORTEST_LEASE_MS: u64 = 1_000;

/// The settings of an [`InboxLayer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct InboxConfig {
    /// How long a silent process keeps its chats: 10 s by default, and at least 1 s.
    #[serde(alias = "leaseMs")]
    pub lease_ms: u64,
    /// The first wait between two tries: 5 s by default.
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
    /// Runs that never ended before a dead letter: 10 by default.
    #[serde(alias = "maxCrashes")]
    pub max_crashes: u32,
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
            max_crashes: 10,
            keep_keys_ms: 8 * DAY_MS,
            keep_dead_letters_ms: 30 * DAY_MS,
        }
    }
}

impl InboxConfig {
    /// The layer, for the inbox `name` of `store`.
    pub fn layer(
        &self,
        store: impl InboxStore,
        name: impl Into<Arc<str>>,
    ) -> Result<InboxLayer, InvalidValue> {
        at_least("lease_ms", self.lease_ms, SHORTEST_LEASE_MS)?;
        at_least("min_delay_ms", self.min_delay_ms, 1)?;
        at_least("max_tries", self.max_tries.into(), 1)?;
        at_least("max_crashes", self.max_crashes.into(), 1)?;
        at_least("keep_dead_letters_ms", self.keep_dead_letters_ms, 1)?;
        require(
            self.min_delay_ms <= self.max_delay_ms,
            "min_delay_ms",
            "must not be above `max_delay_ms`",
        )?;
        let millis = Duration::from_millis;
        let backoff = Backoff::new(millis(self.min_delay_ms), millis(self.max_delay_ms));
        Ok(InboxLayer::new(store, name)
            .with_lease(millis(self.lease_ms))
            .with_backoff(backoff)
            .with_max_tries(self.max_tries)
            .with_max_age(millis(self.max_age_ms))
            .with_max_crashes(self.max_crashes)
            .with_keep_keys(millis(self.keep_keys_ms))
            .with_keep_dead_letters(millis(self.keep_dead_letters_ms)))
    }
}

/// The settings of a [`DedupeLayer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DedupeConfig {
    /// How long a key is remembered: 20 minutes by default.
    #[serde(alias = "ttlMs")]
    pub ttl_ms: u64,
    /// How many keys are remembered: 5,000 by default.
    pub capacity: usize,
    /// Whether a redelivery passes after a call that failed unseen. The default is `true`.
    #[serde(alias = "releaseOnFailure")]
    pub release_on_failure: bool,
}

impl Default for DedupeConfig {
    fn default() -> Self {
        Self {
            ttl_ms: 1_200_000,
            capacity: 5_000,
            release_on_failure: true,
        }
    }
}

impl DedupeConfig {
    /// The layer.
    pub fn layer(&self) -> Result<DedupeLayer, InvalidValue> {
        let layer = DedupeLayer::new(Duration::from_millis(self.ttl_ms), self.capacity);
        Ok(layer.with_release_on_failure(self.release_on_failure))
    }
}

/// The settings of a [`DebounceLayer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DebounceConfig {
    /// How long to wait for the rest of a burst: 500 ms by default. Zero is off.
    #[serde(alias = "windowMs")]
    pub window_ms: u64,
    /// A burst is released after this many windows: 5 by default. Zero is no cap.
    #[serde(alias = "maxWindows")]
    pub max_windows: u32,
}

impl Default for DebounceConfig {
    fn default() -> Self {
        Self {
            window_ms: 500,
            max_windows: 5,
        }
    }
}

impl DebounceConfig {
    /// The layer.
    pub fn layer(&self) -> Result<DebounceLayer, InvalidValue> {
        let layer = DebounceLayer::new(Duration::from_millis(self.window_ms));
        Ok(layer.with_max_windows(Some(self.max_windows).filter(|windows| *windows > 0)))
    }
}

/// The settings of a [`DirectiveLayer`]: what `/model` may choose, and who may use it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DirectiveConfig {
    /// The models, each as `provider/model`. Without this and `aliases`, any model may be named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub models: Option<Vec<ModelRef>>,
    /// Short names for these or further models.
    pub aliases: BTreeMap<String, ModelRef>,
    /// For each provider, the ids that may follow its models as `@profile`.
    pub profiles: BTreeMap<String, Vec<String>>,
    /// Whether anyone may choose, and not only owners.
    #[serde(alias = "modelForEveryone")]
    pub model_for_everyone: bool,
}

impl DirectiveConfig {
    /// The layer.
    pub fn layer(&self) -> Result<DirectiveLayer, InvalidValue> {
        let layer = DirectiveLayer::default().with_model_for_everyone(self.model_for_everyone);
        if self.models.is_none() && self.aliases.is_empty() {
            require(self.profiles.is_empty(), "profiles", "needs `models`")?;
            return Ok(layer);
        }
        let mut models =
            (self.models.iter().flatten().cloned()).fold(Models::new(), Models::with_model);
        for (alias, model) in &self.aliases {
            let is_word = !alias.is_empty() && !alias.contains(char::is_whitespace);
            let key = format!("aliases.{alias}");
            require(is_word, &key, "an alias must be one word")?;
            models = models.with_alias(alias, model.clone());
        }
        for (provider, ids) in &self.profiles {
            for id in ids {
                models = models.with_profile(provider, id.as_str());
            }
        }
        Ok(layer.with_models(models))
    }
}

/// The settings of a [`QueueLayer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct QueueConfig {
    /// What becomes of a message that arrives during a turn.
    #[serde(deserialize_with = "in_any_case")]
    pub mode: QueueMode,
    /// How many messages may wait in one chat: 20 by default.
    #[serde(alias = "maxDepth")]
    pub max_depth: usize,
    /// How many turns there may be over all chats: 20,000 by default, and at least 1.
    #[serde(alias = "maxTurns")]
    pub max_turns: usize,
}

impl Default for QueueConfig {
    fn default() -> Self {
        Self {
            mode: QueueMode::default(),
            max_depth: 20,
            max_turns: 20_000,
        }
    }
}

impl QueueConfig {
    /// The layer.
    pub fn layer(&self) -> Result<QueueLayer, InvalidValue> {
        at_least("max_turns", self.max_turns as u64, 1)?;
        Ok(QueueLayer::new(self.mode)
            .with_max_depth(self.max_depth)
            .with_max_turns(self.max_turns))
    }
}
