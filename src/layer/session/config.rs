use serde::{Deserialize, Serialize};

use super::EnvelopeConfig;
use crate::{
    message::{ShowReasoning, Think, Verbose},
    util::config::DAY_MS,
};

/// The settings of a [`SessionLayer`](super::SessionLayer).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SessionConfig {
    /// The system prompt. A blank one is none.
    #[serde(alias = "systemPrompt", skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<String>,
    /// How long an unused session is kept: 30 days by default. Zero is for ever.
    #[serde(alias = "idleExpiryMs")]
    pub idle_expiry_ms: u64,
    /// The most exchanges in one history: 100 by default.
    #[serde(alias = "maxExchanges")]
    pub max_exchanges: usize,
    /// The most bytes in one history: 8 MiB by default.
    #[serde(alias = "maxBytes")]
    pub max_bytes: usize,
    /// Whether a history past those limits forgets its older half, with no summary.
    #[serde(alias = "dropOldest")]
    pub drop_oldest: bool,
    /// The envelope's zone: `UTC`, which is the default, `local`, or a name such as `Asia/Bangkok`.
    pub timezone: String,
    /// The envelope's parts.
    pub envelope: EnvelopeConfig,
    /// The level until `/think` changes it. By default it is the model's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub think: Option<Think>,
    /// The level until `/verbose` changes it.
    pub verbose: Verbose,
    /// The level until `/reasoning` changes it.
    pub reasoning: ShowReasoning,
}

impl Default for SessionConfig {
    fn default() -> Self {
        Self {
            system_prompt: None,
            idle_expiry_ms: 30 * DAY_MS,
            max_exchanges: 100,
            max_bytes: 8 << 20,
            drop_oldest: false,
            timezone: "UTC".into(),
            envelope: EnvelopeConfig::default(),
            think: None,
            verbose: Verbose::default(),
            reasoning: ShowReasoning::default(),
        }
    }
}
