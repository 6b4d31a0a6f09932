use std::time::Duration;

use tokio::time::Instant;

use super::DebounceConfig;
use crate::util::after;

/// Decides when a burst is over.
#[derive(Debug)]
pub(super) struct Window {
    pub(super) opened: Instant,
    /// `None` once it is closed for good.
    closes_at: Option<Instant>,
    pub(super) messages: usize,
    bytes: usize,
}

impl Window {
    pub(super) fn open(config: &DebounceConfig, bytes: usize, now: Instant) -> Self {
        let mut window = Self {
            opened: now,
            closes_at: None,
            messages: 0,
            bytes: 0,
        };
        window.add(config, bytes, now);
        window
    }

    pub(super) fn admits(&self, config: &DebounceConfig, bytes: usize, now: Instant) -> bool {
        self.closes_at(now).is_some() && self.bytes.saturating_add(bytes) <= config.max_bytes
    }

    pub(super) fn add(&mut self, config: &DebounceConfig, bytes: usize, now: Instant) {
        self.messages += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        let window = Duration::from_millis(config.window_ms);
        let mut end = after(now, window);
        if config.max_windows > 0 {
            end = end.min(after(
                self.opened,
                window.saturating_mul(config.max_windows),
            ));
        }
        let full = self.messages >= config.max_messages || self.bytes >= config.max_bytes;
        self.closes_at = (!full).then_some(end);
    }

    pub(super) fn close(&mut self) {
        self.closes_at = None;
    }

    /// When it closes if nothing more comes, or `None` if it has closed.
    pub(super) fn closes_at(&self, now: Instant) -> Option<Instant> {
        self.closes_at.filter(|time| *time > now)
    }
}
