use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::util::after;

/// A wall-clock time in microseconds since 1970, which means the same in another process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Timestamp(u64);

impl Timestamp {
    pub(super) const NEVER: Self = Self(u64::MAX);

    pub(super) fn plus(self, span: Duration) -> Self {
        let micros = span.as_micros().try_into().unwrap_or(u64::MAX);
        Self(self.0.saturating_add(micros))
    }

    pub(super) fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    /// The smallest later moment.
    pub(super) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0).plus(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

/// The wall clock, read once and then carried forward by tokio's: it never jumps, and can pause.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    started: Instant,
    started_at: Timestamp,
}

impl Clock {
    pub(super) fn starting_at(now: SystemTime) -> Self {
        Self {
            started: Instant::now(),
            started_at: now.into(),
        }
    }

    pub(super) fn now(&self) -> Timestamp {
        self.started_at.plus(self.started.elapsed())
    }

    pub(super) fn instant(&self, moment: Timestamp) -> Instant {
        after(self.started, moment.since(self.started_at))
    }
}
