use serde::{Deserialize, Serialize};

/// The settings of a [`DebounceLayer`](super::DebounceLayer).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DebounceConfig {
    /// How long to wait for the rest of a burst: 500 ms by default. Zero is off.
    #[serde(alias = "windowMs")]
    pub window_ms: u64,
    /// A burst ends at most this many windows after its first request, so that someone who keeps
    /// typing is answered. Zero is no cap.
    #[serde(alias = "maxWindows")]
    pub max_windows: u32,
    /// A burst ends at this many requests: 50 by default.
    #[serde(alias = "maxMessages")]
    pub max_messages: usize,
    /// A burst ends before it passes this many bytes of text and media: 16 MiB by default.
    #[serde(alias = "maxBytes")]
    pub max_bytes: usize,
    /// How many requests may wait, over all keys: 50,000 by default.
    #[serde(alias = "maxBacklog")]
    pub max_backlog: usize,
}

impl Default for DebounceConfig {
    fn default() -> Self {
        Self {
            window_ms: 500,
            max_windows: 5,
            max_messages: 50,
            max_bytes: 16 << 20,
            max_backlog: 50_000,
        }
    }
}
