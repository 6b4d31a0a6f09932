use std::time::Duration;

use tokio::time::Instant;

use crate::util::after;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) window: Duration,
    pub(super) max_windows: Option<u32>,
    pub(super) max_messages: usize,
    pub(super) max_bytes: usize,
}

/// Decides when a burst is over.
#[derive(Debug)]
pub(super) struct Window {
    first: Instant,
    /// `None` once it is closed for good.
    closes_at: Option<Instant>,
    messages: usize,
    bytes: usize,
}

impl Window {
    pub(super) fn open(limits: &Limits, bytes: usize, now: Instant) -> Self {
        let mut window = Self {
            first: now,
            closes_at: None,
            messages: 0,
            bytes: 0,
        };
        window.add(limits, bytes, now);
        window
    }

    pub(super) fn admits(&self, limits: &Limits, bytes: usize, now: Instant) -> bool {
        self.closes_at(now).is_some() && self.bytes.saturating_add(bytes) <= limits.max_bytes
    }

    pub(super) fn add(&mut self, limits: &Limits, bytes: usize, now: Instant) {
        self.messages += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        let quiet = after(now, limits.window);
        let latest = limits
            .max_windows
            .map(|count| after(self.first, limits.window.saturating_mul(count.max(1))));
        let full = self.messages >= limits.max_messages || self.bytes >= limits.max_bytes;
        self.closes_at = (!full).then(|| latest.map_or(quiet, |latest| quiet.min(latest)));
    }

    pub(super) fn age(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.first)
    }

    pub(super) fn close(&mut self) {
        self.closes_at = None;
    }

    /// When it closes if nothing more comes, or `None` if it has closed.
    pub(super) fn closes_at(&self, now: Instant) -> Option<Instant> {
        self.closes_at.filter(|time| *time > now)
    }
}
