use std::time::Duration;

use crate::{channel::api::LONGEST_NAMED_WAIT, retry::Backoff};

/// A connection that lasted this long worked, however it ended.
const STEADY: Duration = Duration::from_secs(60);

/// Decides how long to wait between connections.
///
/// Only a connection that lasts resets the wait. A server that greets and then hangs up would
/// otherwise be dialled in a tight loop.
#[derive(Default)]
pub(in crate::channel) struct Redial {
    failures: u32,
}

impl Redial {
    /// The wait after a connection that was up for `lasted`, and at least the one that was `named`.
    pub(in crate::channel) fn wait(
        &mut self,
        lasted: Duration,
        named: Option<Duration>,
    ) -> Duration {
        let own = if lasted >= STEADY {
            self.failures = 0;
            Duration::ZERO
        } else {
            self.failures = self.failures.saturating_add(1);
            Backoff::new(Duration::from_secs(1), Duration::from_secs(60))
                .with_jitter(0.1)
                .delay(self.failures, fastrand::f64())
        };
        own.max(named.unwrap_or_default().min(LONGEST_NAMED_WAIT))
    }
}
