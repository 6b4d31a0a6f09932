use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::PerRequestRetryLayer;
use crate::util::config::{InvalidValue, at_least, require, unless_zero};

/// What to change of a [`PerRequestRetryLayer`]. It reads an OpenClaw `retry` block as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RetryConfig {
    /// The most calls for one request, the first included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// The first delay. It must not be above the longest.
    #[serde(alias = "minDelayMs", skip_serializing_if = "Option::is_none")]
    pub min_delay_ms: Option<u64>,
    /// The longest delay.
    #[serde(alias = "maxDelayMs", skip_serializing_if = "Option::is_none")]
    pub max_delay_ms: Option<u64>,
    /// The fraction by which a delay varies, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jitter: Option<f64>,
    /// The longest `Retry-After` that is waited for. Zero is no cap.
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
            let max = self
                .max_delay_ms
                .map_or(layer.0.backoff.max_delay.as_millis(), u128::from);
            let problem = format!("must not be above `max_delay_ms`, which is {max}");
            require(u128::from(millis) <= max, "min_delay_ms", &problem)
                .map_err(|error| error.with_related("max_delay_ms"))?;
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
