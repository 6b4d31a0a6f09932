use serde::{Deserialize, Serialize};

use super::{Envelope, SessionLayer};
use crate::{
    message::{Settings, ShowReasoning, Think, Verbose},
    util::config::{DAY_MS, InvalidValue, unless_zero},
};

/// The settings of a [`SessionLayer`].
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

/// Which parts an [`Envelope`] has. By default it has all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EnvelopeConfig {
    /// The channel.
    pub channel: bool,
    /// The sender.
    pub sender: bool,
    /// The time since the previous message.
    pub elapsed: bool,
    /// The weekday.
    pub weekday: bool,
    /// The time.
    pub timestamp: bool,
    /// The name of its zone.
    pub zone: bool,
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

impl Default for EnvelopeConfig {
    fn default() -> Self {
        Self {
            channel: true,
            sender: true,
            elapsed: true,
            weekday: true,
            timestamp: true,
            zone: true,
        }
    }
}

impl SessionConfig {
    /// The layer, with its sessions in memory.
    pub fn layer(&self) -> Result<SessionLayer, InvalidValue> {
        let problem = "unknown time zone; expected `UTC`, `local` or a name such as `Asia/Bangkok`";
        let envelope = Envelope::default()
            .with_channel(self.envelope.channel)
            .with_sender(self.envelope.sender)
            .with_elapsed(self.envelope.elapsed)
            .with_weekday(self.envelope.weekday)
            .with_timestamp(self.envelope.timestamp)
            .with_zone_name(self.envelope.zone)
            .with_zone(self.timezone.trim())
            .map_err(|_| InvalidValue::new("timezone", problem))?;
        let defaults = Settings {
            think: self.think,
            verbose: Some(self.verbose),
            reasoning: Some(self.reasoning),
            ..Settings::default()
        };
        let layer = SessionLayer::default()
            .with_envelope(envelope)
            .with_defaults(defaults)
            .with_idle_expiry(unless_zero(self.idle_expiry_ms))
            .with_max_exchanges(self.max_exchanges)
            .with_max_bytes(self.max_bytes)
            .with_drop_oldest(self.drop_oldest);
        Ok(match self.system_prompt.as_deref() {
            Some(prompt) if !prompt.trim().is_empty() => layer.with_system_prompt(prompt),
            _ => layer,
        })
    }
}
