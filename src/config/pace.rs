//! Retry and RateLimit. Their defaults differ by platform, so a config changes a preset.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{DAY_MS, InvalidValue, at_least, require, unless_zero};
use crate::{
    rate_limit::{Rate, RateLimitLayer},
    retry::PerRequestRetryLayer,
};

/// The longest delay of every preset.
const USUAL_MAX_DELAY_MS: u64 = 30_000;
const LARGEST_BURST: u32 = 100_000;

/// What to change of a [`PerRequestRetryLayer`]. It reads an OpenClaw `retry` block as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RetryConfig {
    /// The most calls for one request, the first included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// The first delay. One above 30 s needs a `max_delay_ms`.
    #[serde(alias = "minDelayMs", skip_serializing_if = "Option::is_none")]
    pub min_delay_ms: Option<u64>,
    /// The longest delay.
    #[serde(alias = "maxDelayMs", skip_serializing_if = "Option::is_none")]
    pub max_delay_ms: Option<u64>,
    /// The fraction by which a delay varies, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jitter: Option<f64>,
    /// The longest wait named by a server that is sat out. Zero is no cap.
    #[serde(alias = "maxWaitMs", skip_serializing_if = "Option::is_none")]
    pub max_wait_ms: Option<u64>,
    /// Whether a request that may have arrived is sent again.
    #[serde(alias = "resendUnknown", skip_serializing_if = "Option::is_none")]
    pub resend_unknown: Option<bool>,
}

impl RetryConfig {
    /// Changes what is set here, and leaves the rest of `layer`.
    pub fn apply(
        &self,
        mut layer: PerRequestRetryLayer,
    ) -> Result<PerRequestRetryLayer, InvalidValue> {
        if let Some(attempts) = self.attempts {
            at_least("attempts", attempts.into(), 1)?;
            layer = layer.with_max_attempts(attempts);
        }
        if let Some(millis) = self.min_delay_ms {
            let max = self.max_delay_ms.unwrap_or(USUAL_MAX_DELAY_MS);
            let problem = format!("must not be above `max_delay_ms`, which is {max}");
            require(millis <= max, "min_delay_ms", &problem)?;
            layer = layer.with_min_delay(Duration::from_millis(millis));
        }
        if let Some(millis) = self.max_delay_ms {
            layer = layer.with_max_delay(Duration::from_millis(millis));
        }
        if let Some(jitter) = self.jitter {
            let problem = "out of range; expected a number from 0 to 1";
            require((0.0..=1.0).contains(&jitter), "jitter", problem)?;
            layer = layer.with_jitter(jitter);
        }
        if let Some(millis) = self.max_wait_ms {
            layer = layer.with_max_wait(unless_zero(millis));
        }
        if let Some(resend) = self.resend_unknown {
            layer = layer.with_resend_unknown(resend);
        }
        Ok(layer)
    }
}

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
        Self { every_ms, burst: 1 }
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
