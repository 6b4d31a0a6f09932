use std::{num::NonZeroU32, time::Duration};

use serde::{Deserialize, Serialize};

use super::ConfigError;
use crate::{RateLimitLayer, rate_limit::Rate};

/// What a config replaces of a platform's pace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RatesConfig {
    per_chat: Option<RateConfig>,
    overall: Option<RateConfig>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct RateConfig {
    every_ms: f64,
    burst: Option<NonZeroU32>,
}

impl RatesConfig {
    pub(crate) fn apply(&self, mut layer: RateLimitLayer) -> Result<RateLimitLayer, ConfigError> {
        if let Some(rate) = self.per_chat {
            let rate = rate.read("rates.per_chat.every_ms")?;
            layer = layer.without_key_rates().with_rate(rate);
        }
        if let Some(rate) = self.overall {
            layer = layer.with_overall_rate(rate.read("rates.overall.every_ms")?);
        }
        Ok(layer)
    }
}

impl RateConfig {
    fn read(self, key: &'static str) -> Result<Rate, ConfigError> {
        if !(0.0..=86_400_000.0).contains(&self.every_ms) {
            let problem = "out of range; expected a number from 0 to 86400000";
            return Err(ConfigError::at(key, problem));
        }
        let rate = Rate::every(Duration::from_secs_f64(self.every_ms / 1_000.0));
        Ok(rate.with_burst(self.burst.map_or(1, NonZeroU32::get)))
    }
}
