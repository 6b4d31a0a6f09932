//! What a channel gives to its stack.

use crate::{
    PerRequestRetryLayer, RateLimitLayer,
    channel::{Downloader, terminal::Terminal},
    markup::Format,
    message::BoxSink,
};

/// A platform's part of its stack.
pub(super) struct ChannelParts {
    pub(super) format: Format,
    pub(super) sink: BoxSink,
    pub(super) retry: PerRequestRetryLayer,
    pub(super) rate_limit: RateLimitLayer,
    pub(super) downloader: Option<Downloader>,
    /// Whether emoji suit the platform.
    pub(super) emoji: bool,
    /// Whether it has a typing sign. Asking for one in vain would still spend its overall rate.
    pub(super) typing: bool,
}

impl ChannelParts {
    pub(super) fn terminal(terminal: &Terminal) -> Self {
        Self {
            format: terminal.format(),
            sink: BoxSink::new(terminal.sink()),
            retry: PerRequestRetryLayer::default(),
            rate_limit: RateLimitLayer::per_chat(),
            downloader: None,
            emoji: false,
            typing: false,
        }
    }
}
