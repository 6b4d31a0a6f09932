//! The small sections that are the gateway's own.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    sync::OnceLock,
};

use serde::{Deserialize, Serialize};

use super::{ConfigError, listen::check_address};
use crate::{
    DebounceLayer, DedupeLayer,
    channel::{DownloadLayer, Downloader},
    config::{DebounceConfig, DedupeConfig, DownloadConfig},
    download::DownloadBudget,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ServerConfig {
    pub(crate) listen: String,
    pub(crate) max_in_flight: NonZeroUsize,
    pub(crate) max_connections: NonZeroUsize,
    pub(crate) header_timeout_ms: NonZeroU32,
    pub(crate) request_timeout_ms: NonZeroU32,
    pub(crate) max_body_bytes: NonZeroUsize,
    pub(crate) max_total_body_bytes: NonZeroUsize,
    pub(crate) shutdown_timeout_ms: u64,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:8080".into(),
            max_in_flight: const { NonZeroUsize::new(20_000).unwrap() },
            max_connections: const { NonZeroUsize::new(1_000).unwrap() },
            header_timeout_ms: const { NonZeroU32::new(30_000).unwrap() },
            request_timeout_ms: const { NonZeroU32::new(60_000).unwrap() },
            max_body_bytes: const { NonZeroUsize::new(4 << 20).unwrap() },
            max_total_body_bytes: const { NonZeroUsize::new(64 << 20).unwrap() },
            shutdown_timeout_ms: 30_000,
        }
    }
}

impl ServerConfig {
    pub(super) fn resolve(&mut self) -> Result<(), ConfigError> {
        check_address("server.listen", &mut self.listen)
    }
}

/// One table for several layers, so each key says which it is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct InboundConfig {
    debounce_ms: u64,
    debounce_max_windows: u32,
    dedupe_ttl_ms: u64,
    dedupe_capacity: usize,
    release_on_failure: bool,
    #[cfg(feature = "group-context")]
    pub(crate) group_context: usize,
    /// Zero downloads none.
    max_images: usize,
    max_files: usize,
    pub(crate) max_image_bytes: usize,
    max_total_image_bytes: usize,
    /// All channels share it.
    #[serde(skip)]
    image_budget: OnceLock<DownloadBudget>,
}

impl Default for InboundConfig {
    fn default() -> Self {
        let (debounce, dedupe) = (DebounceConfig::default(), DedupeConfig::default());
        Self {
            debounce_ms: debounce.window_ms,
            debounce_max_windows: debounce.max_windows,
            dedupe_ttl_ms: dedupe.ttl_ms,
            dedupe_capacity: dedupe.capacity,
            release_on_failure: dedupe.release_on_failure,
            #[cfg(feature = "group-context")]
            group_context: 0,
            max_images: DownloadConfig::default().max_images,
            max_files: DownloadConfig::default().max_files,
            max_image_bytes: DownloadConfig::default().max_image_bytes,
            max_total_image_bytes: DownloadConfig::default().max_total_image_bytes,
            image_budget: OnceLock::new(),
        }
    }
}

#[allow(
    clippy::field_reassign_with_default,
    reason = "no other crate could write the literal"
)]
impl InboundConfig {
    pub(crate) fn dedupe(&self) -> Result<DedupeLayer, ConfigError> {
        let mut config = DedupeConfig::default();
        config.ttl_ms = self.dedupe_ttl_ms;
        config.capacity = self.dedupe_capacity;
        config.release_on_failure = self.release_on_failure;
        Ok(config.layer()?)
    }

    pub(crate) fn debounce(
        &self,
        of_channel_ms: Option<u64>,
    ) -> Result<DebounceLayer, ConfigError> {
        let mut config = DebounceConfig::default();
        config.window_ms = of_channel_ms.unwrap_or(self.debounce_ms);
        config.max_windows = self.debounce_max_windows;
        Ok(config.layer()?)
    }

    pub(crate) fn download(&self, downloader: Option<Downloader>) -> Option<DownloadLayer> {
        let new_budget = || DownloadBudget::new(self.max_total_image_bytes);
        Some(
            DownloadLayer::new(downloader?)
                .with_budget(self.image_budget.get_or_init(new_budget).clone())
                .with_max_images(self.max_images)
                .with_max_files(self.max_files)
                .with_max_bytes(self.max_image_bytes),
        )
    }
}

/// The key of `[queue]` that is not in the layer's config, since the notice needs a sink.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OverflowConfig {
    pub(crate) overflow_notice: String,
}

impl Default for OverflowConfig {
    fn default() -> Self {
        let notice = crate::queue::lines::OVERFLOW.default_text();
        Self {
            overflow_notice: notice.into(),
        }
    }
}
