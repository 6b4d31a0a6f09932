use std::{collections::HashMap, num::NonZeroU32, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};

use crate::message::{ErrorClass, ModelRef};

const MINUTE_MS: u64 = 60_000;
const HOUR_MS: u64 = 60 * MINUTE_MS;

/// The settings of a [`FailoverLayer`](super::FailoverLayer), as a config file holds them.
///
/// Every key is optional, and means what the builder of the same name does. A `max_wait_ms` of 0
/// lifts that cap, and a `billing_probe_ms` of 0 turns probes off.
///
/// ```
/// use tower_reply::failover::{FailoverConfig, FailoverLayer, Profile};
///
/// let config: FailoverConfig = serde_json::from_str(r#"{
///     "model": "main/large",
///     "fallbacks": ["main/small"],
///     "cooldown_ms": [30000, 300000],
///     "cools": { "rate_limit": "profile" }
/// }"#)?;
/// let layer = FailoverLayer::new([Profile::api_key("a", "key")]).with_config(config);
/// # Ok::<_, serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FailoverConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) model: Option<ModelRef>,
    pub(super) fallbacks: Vec<ModelRef>,
    #[serde(alias = "preferredProfile", skip_serializing_if = "Option::is_none")]
    pub(super) preferred_profile: Option<String>,
    #[serde(alias = "stickySessions")]
    pub(super) sticky_sessions: bool,
    pub(super) patient: bool,
    #[serde(alias = "maxWaitMs")]
    pub(super) max_wait_ms: u64,
    #[serde(alias = "maxAttempts")]
    pub(super) max_attempts: NonZeroU32,
    #[serde(alias = "timeLimitMs", skip_serializing_if = "Option::is_none")]
    pub(super) time_limit_ms: Option<std::num::NonZeroU64>,
    #[serde(alias = "cooldownMs", deserialize_with = "steps")]
    pub(super) cooldown_ms: Vec<u64>,
    #[serde(alias = "billingCooldownMs", deserialize_with = "steps")]
    pub(super) billing_cooldown_ms: Vec<u64>,
    #[serde(alias = "resetAfterMs")]
    pub(super) reset_after_ms: u64,
    #[serde(alias = "billingProbeMs")]
    pub(super) billing_probe_ms: u64,
    #[serde(skip_serializing_if = "HashMap::is_empty")]
    pub(super) cools: HashMap<ErrorClass, Scope>,
}

/// What a failure cools down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    /// Nothing.
    Nothing,
    /// The profile, for the model that failed.
    Model,
    /// The profile, for every model.
    Profile,
}

impl Default for FailoverConfig {
    fn default() -> Self {
        Self {
            model: None,
            fallbacks: Vec::new(),
            preferred_profile: None,
            sticky_sessions: true,
            patient: false,
            max_wait_ms: MINUTE_MS,
            max_attempts: const { NonZeroU32::new(64).unwrap() },
            time_limit_ms: None,
            cooldown_ms: [1, 5, 25, 60].map(|minutes| minutes * MINUTE_MS).into(),
            billing_cooldown_ms: [5, 10, 20, 24].map(|hours| hours * HOUR_MS).into(),
            reset_after_ms: 24 * HOUR_MS,
            billing_probe_ms: 10 * MINUTE_MS,
            cools: HashMap::new(),
        }
    }
}

impl FailoverConfig {
    /// The model for prompts that name none.
    pub fn model(&self) -> Option<&ModelRef> {
        self.model.as_ref()
    }

    /// The models to try after it, in order.
    pub fn fallbacks(&self) -> &[ModelRef] {
        &self.fallbacks
    }

    /// Takes over each setting of `other` that is not at its default.
    pub(super) fn apply(&mut self, other: Self) {
        let defaults = Self::default();
        macro_rules! apply {
            ($($field:ident),+) => {
                let Self { cools, $($field),+ } = other;
                self.cools.extend(cools);
                $(if $field != defaults.$field {
                    self.$field = $field;
                })+
            };
        }
        apply! {
            model, fallbacks, preferred_profile, sticky_sessions, patient, max_wait_ms, max_attempts,
            time_limit_ms, cooldown_ms, billing_cooldown_ms, reset_after_ms, billing_probe_ms
        }
    }

    pub(super) fn max_wait(&self) -> Duration {
        unless_zero(self.max_wait_ms)
    }

    pub(super) fn billing_probe(&self) -> Duration {
        unless_zero(self.billing_probe_ms)
    }

    pub(super) fn reset_after(&self) -> Duration {
        Duration::from_millis(self.reset_after_ms)
    }

    pub(super) fn time_limit(&self) -> Duration {
        // The default must leave room for the longest wait that is allowed.
        let default = || {
            let wait = self.max_wait().saturating_mul(2);
            wait.clamp(
                Duration::from_millis(15 * MINUTE_MS),
                Duration::from_millis(24 * HOUR_MS),
            )
        };
        self.time_limit_ms
            .map_or_else(default, |limit| Duration::from_millis(limit.get()))
    }

    /// The cooldown for the `failures`th failure in a row.
    pub(super) fn cooldown(&self, class: ErrorClass, failures: u32) -> Duration {
        let steps = match class {
            ErrorClass::Billing => &self.billing_cooldown_ms,
            _ => &self.cooldown_ms,
        };
        let step = steps.iter().take(failures as usize).next_back();
        Duration::from_millis(step.copied().unwrap_or(0))
    }

    /// Whether the user, and not a default, has said that this class cools something.
    #[cfg(feature = "http")]
    pub(super) fn is_set_to_cool(&self, class: ErrorClass) -> bool {
        self.cools
            .get(&class)
            .is_some_and(|scope| *scope != Scope::Nothing)
    }

    pub(super) fn scope(&self, class: ErrorClass) -> Scope {
        use ErrorClass::{Auth, ContextOverflow, EmptyReply, Format, ToolsRefused};
        self.cools.get(&class).copied().unwrap_or(match class {
            Auth => Scope::Profile,
            Format | EmptyReply | ContextOverflow | ToolsRefused => Scope::Nothing,
            // Billing too, so that each other model is tried once: a free one may still answer.
            _ => Scope::Model,
        })
    }
}

fn unless_zero(millis: u64) -> Duration {
    if millis == 0 {
        Duration::MAX
    } else {
        Duration::from_millis(millis)
    }
}

fn steps<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u64>, D::Error> {
    let steps = Vec::deserialize(deserializer)?;
    if steps.is_empty() {
        return Err(D::Error::custom(
            "expected at least one step; [0] cools nothing",
        ));
    }
    Ok(steps)
}
