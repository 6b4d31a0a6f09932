use std::{mem, sync::Mutex, time::Duration};

use tokio::time::Instant;

use super::lock;

const INTERVAL: Duration = Duration::from_secs(60);

/// Limits a log line to one a minute, for an event that anyone can cause.
#[derive(Debug, Default)]
pub struct LogThrottle(Mutex<(Option<Instant>, u64)>);

impl LogThrottle {
    /// Counts an event. If it is time for a line, gives the number of events since the last one.
    pub fn count(&self) -> Option<u64> {
        let (logged_at, events) = &mut *lock(&self.0);
        *events += 1;
        logged_at
            .is_none_or(|at| at.elapsed() >= INTERVAL)
            .then(|| {
                *logged_at = Some(Instant::now());
                mem::take(events)
            })
    }
}
