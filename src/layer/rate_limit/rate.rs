use std::{num::NonZeroU32, time::Duration};

use governor::Quota;

pub(super) const LARGEST_BURST: u32 = 100_000;

/// A steady pace, and how many requests may go at once after a rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Rate {
    period: Duration,
    burst: NonZeroU32,
}

impl Rate {
    /// One request in each `period`, which counts as at most a day.
    pub fn every(period: Duration) -> Self {
        Self {
            period: period.clamp(Duration::from_nanos(1), Duration::from_secs(86_400)),
            burst: NonZeroU32::MIN,
        }
    }

    /// This many requests a second, evenly spaced. Zero counts as one.
    pub fn per_second(requests: u32) -> Self {
        Self::every(Duration::from_secs(1) / requests.max(1))
    }

    /// This many requests a minute, evenly spaced. Zero counts as one.
    pub fn per_minute(requests: u32) -> Self {
        Self::every(Duration::from_secs(60) / requests.max(1))
    }

    /// Lets this many requests, from 1 to 100,000, go without a wait after a rest.
    pub fn with_burst(mut self, requests: u32) -> Self {
        self.burst = NonZeroU32::new(requests.min(LARGEST_BURST)).unwrap_or(NonZeroU32::MIN);
        self
    }

    /// One replica's part of it.
    pub(super) fn shared_among(self, replicas: u32) -> Self {
        Self::every(self.period.saturating_mul(replicas)).with_burst(self.burst.get() / replicas)
    }

    pub(super) fn quota(self) -> Quota {
        Quota::with_period(self.period)
            .unwrap_or(Quota::per_second(NonZeroU32::MAX))
            .allow_burst(self.burst)
    }
}
