use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::DedupeLayer;
use crate::util::config::InvalidValue;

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
