use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Rate, RateLimitLayer, rate::LARGEST_BURST};
use crate::util::config::{DAY_MS, InvalidValue, require};

/// What to change of a [`RateLimitLayer`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RateLimitConfig {
    /// Replaces every rate that holds for one chat, or one key.
    #[serde(alias = "perChat", skip_serializing_if = "Option::is_none")]
    pub per_chat: Option<RateConfig>,
    /// Replaces the rate over all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overall: Option<RateConfig>,
}

/// A [`Rate`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RateConfig {
    /// The time between two requests, up to a day. This key is required.
    #[serde(alias = "everyMs")]
    pub every_ms: f64,
    /// How many may go at once after a rest: 1 by default, and at most 100,000.
    #[serde(default = "one")]
    pub burst: u32,
}

fn one() -> u32 {
    1
}

impl RateLimitConfig {
    /// Changes what is set here, and leaves the rest of `layer`.
    pub fn apply<R: 'static>(
        &self,
        mut layer: RateLimitLayer<R>,
    ) -> Result<RateLimitLayer<R>, InvalidValue> {
        if let Some(rate) = &self.per_chat {
            layer = layer.without_key_rates().with_rate(rate.read("per_chat")?);
        }
        if let Some(rate) = &self.overall {
            layer = layer.with_overall_rate(rate.read("overall")?);
        }
        Ok(layer)
    }
}

impl RateConfig {
    /// One request in each `every_ms`.
    pub fn new(every_ms: f64) -> Self {
        Self {
            every_ms,
            burst: one(),
        }
    }

    fn read(&self, key: &str) -> Result<Rate, InvalidValue> {
        require(
            (0.0..=DAY_MS as f64).contains(&self.every_ms),
            &format!("{key}.every_ms"),
            &format!("out of range; expected a number from 0 to {DAY_MS}"),
        )?;
        require(
            (1..=LARGEST_BURST).contains(&self.burst),
            &format!("{key}.burst"),
            &format!("out of range; expected a whole number from 1 to {LARGEST_BURST}"),
        )?;
        Ok(Rate::every(Duration::from_secs_f64(self.every_ms / 1e3)).with_burst(self.burst))
    }
}
