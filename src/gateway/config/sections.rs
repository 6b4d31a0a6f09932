//! The small sections, each with the layer that it configures.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::ConfigError;
use crate::{
    DebounceLayer, DedupeLayer, QueueLayer, SessionLayer,
    channel::{DownloadLayer, Downloader},
    command::Commands,
    message::{Settings, ShowReasoning, Think, Verbose},
    queue::QueueMode,
    session::Envelope,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ServerConfig {
    pub(crate) listen: String,
    pub(crate) max_in_flight: NonZeroUsize,
    pub(crate) max_connections: NonZeroUsize,
    pub(crate) header_timeout_ms: NonZeroU32,
    pub(crate) shutdown_timeout_ms: u64,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:8080".into(),
            max_in_flight: nonzero(20_000),
            max_connections: nonzero(1_000),
            header_timeout_ms: const { NonZeroU32::new(30_000).unwrap() },
            shutdown_timeout_ms: 30_000,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct InboundConfig {
    debounce_ms: u64,
    /// Zero is no cap.
    debounce_max_windows: u32,
    dedupe_ttl_ms: u64,
    dedupe_capacity: usize,
    release_on_failure: bool,
    /// Zero downloads none.
    max_images: usize,
    max_image_bytes: usize,
}

impl Default for InboundConfig {
    fn default() -> Self {
        Self {
            debounce_ms: 500,
            debounce_max_windows: 5,
            dedupe_ttl_ms: 1_200_000,
            dedupe_capacity: 5_000,
            release_on_failure: true,
            max_images: 10,
            max_image_bytes: 3_500_000,
        }
    }
}

impl InboundConfig {
    pub(crate) fn dedupe(&self) -> DedupeLayer {
        DedupeLayer::new(
            Duration::from_millis(self.dedupe_ttl_ms),
            self.dedupe_capacity,
        )
        .with_release_on_failure(self.release_on_failure)
    }

    pub(crate) fn download(&self, downloader: Option<Downloader>) -> Option<DownloadLayer> {
        Some(
            DownloadLayer::new(downloader?)
                .with_max_images(self.max_images)
                .with_max_bytes(self.max_image_bytes),
        )
    }

    pub(crate) fn debounce(&self, of_channel_ms: Option<u64>) -> DebounceLayer {
        let window = Duration::from_millis(of_channel_ms.unwrap_or(self.debounce_ms));
        DebounceLayer::new(window)
            .with_max_windows(Some(self.debounce_max_windows).filter(|windows| *windows > 0))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct QueueConfig {
    mode: QueueMode,
    max_depth: usize,
    max_turns: NonZeroUsize,
    pub(crate) overflow_notice: String,
}

impl Default for QueueConfig {
    fn default() -> Self {
        let overflow_notice =
            "I have too many messages waiting. Please send that again in a moment.".into();
        Self {
            mode: QueueMode::Collect,
            max_depth: 20,
            max_turns: nonzero(20_000),
            overflow_notice,
        }
    }
}

impl QueueConfig {
    pub(crate) fn layer(&self) -> QueueLayer {
        QueueLayer::new(self.mode)
            .with_max_depth(self.max_depth)
            .with_max_turns(self.max_turns.get())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SessionConfig {
    system_prompt: Option<String>,
    /// Zero is never.
    idle_expiry_ms: u64,
    max_exchanges: usize,
    max_bytes: usize,
    timezone: String,
    envelope: EnvelopeConfig,
    think: Option<Think>,
    verbose: Verbose,
    reasoning: ShowReasoning,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
struct EnvelopeConfig {
    channel: bool,
    sender: bool,
    elapsed: bool,
    timestamp: bool,
    zone: bool,
}

impl Default for SessionConfig {
    fn default() -> Self {
        Self {
            system_prompt: None,
            idle_expiry_ms: 30 * 86_400_000,
            max_exchanges: 100,
            max_bytes: 8 << 20,
            timezone: "UTC".into(),
            envelope: EnvelopeConfig::default(),
            think: None,
            verbose: Verbose::Off,
            reasoning: ShowReasoning::Off,
        }
    }
}

impl Default for EnvelopeConfig {
    fn default() -> Self {
        Self {
            channel: true,
            sender: true,
            elapsed: true,
            timestamp: true,
            zone: true,
        }
    }
}

impl SessionConfig {
    pub(crate) fn layer(&self) -> Result<SessionLayer, ConfigError> {
        let EnvelopeConfig {
            channel,
            sender,
            elapsed,
            timestamp,
            zone,
        } = self.envelope;
        let envelope = (Envelope::default()
            .with_channel(channel)
            .with_sender(sender))
        .with_elapsed(elapsed)
        .with_timestamp(timestamp)
        .with_zone_name(zone)
        .with_zone(self.timezone.trim())
        .map_err(|error| ConfigError::at("timezone", error))?;
        let mut defaults = Settings::default();
        (defaults.think, defaults.verbose, defaults.reasoning) =
            (self.think, Some(self.verbose), Some(self.reasoning));
        let layer = SessionLayer::default()
            .with_envelope(envelope)
            .with_defaults(defaults)
            .with_idle_expiry(
                (self.idle_expiry_ms > 0).then(|| Duration::from_millis(self.idle_expiry_ms)),
            )
            .with_max_exchanges(self.max_exchanges)
            .with_max_bytes(self.max_bytes);
        Ok(
            match self
                .system_prompt
                .as_deref()
                .filter(|prompt| !prompt.trim().is_empty())
            {
                Some(prompt) => layer.with_system_prompt(prompt),
                None => layer,
            },
        )
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CommandsConfig {
    disabled: Vec<String>,
    owners_only: Vec<String>,
    everyone: Vec<String>,
}

impl CommandsConfig {
    pub(crate) fn registry(&self) -> Result<Commands, ConfigError> {
        let mut commands = Commands::default();
        for name in &self.disabled {
            commands
                .set_enabled(name, false)
                .map_err(|error| ConfigError::at("disabled", error))?;
        }
        for (key, names, owners_only) in [
            ("everyone", &self.everyone, false),
            ("owners_only", &self.owners_only, true),
        ] {
            for name in names {
                commands
                    .set_owners_only(name, owners_only)
                    .map_err(|error| ConfigError::at(key, error))?;
            }
        }
        if commands
            .get("elevated")
            .is_some_and(|elevated| !elevated.is_owners_only())
        {
            return Err(ConfigError::at(
                "everyone",
                "/elevated is always for owners only",
            ));
        }
        Ok(commands)
    }
}

fn nonzero(number: usize) -> NonZeroUsize {
    NonZeroUsize::new(number).unwrap_or(NonZeroUsize::MIN)
}
