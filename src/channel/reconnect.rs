use std::{pin::Pin, time::Duration};

use crate::{message::SendError, util::Backoff};

/// A connection that lasted this long worked, however it ended.
const STEADY: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(86_400);

/// The future of a platform's `listen`. It resolves only if the platform refuses the bot's settings
/// from the start. Once it has been connected, it outlasts every failure.
pub type ListenFuture = Pin<Box<dyn Future<Output = SendError> + Send>>;

/// Counts a receiver's failures in a row, and decides how long it waits before the next attempt.
///
/// By default the wait doubles from 1 s to 60 s, with a tenth of jitter.
///
/// ```
/// use std::time::Duration;
/// use tower_reply::channel::Reconnect;
///
/// let mut reconnect = Reconnect::default();
/// assert!(reconnect.after_failure(None) < Duration::from_secs(2));
/// assert_eq!(reconnect.after_failure(Some(Duration::from_secs(30))), Duration::from_secs(30));
/// ```
#[derive(Clone, Debug)]
pub struct Reconnect {
    backoff: Backoff,
    failures: u32,
}

impl Reconnect {
    /// Waits by `backoff`.
    pub fn new(backoff: Backoff) -> Self {
        Self {
            backoff,
            failures: 0,
        }
    }

    /// Records a success.
    pub fn reset(&mut self) {
        self.failures = 0;
    }

    /// The wait after a failure. It is at least the platform's `retry_after`, up to a day.
    pub fn after_failure(&mut self, retry_after: Option<Duration>) -> Duration {
        self.failures = self.failures.saturating_add(1);
        let wait = self.backoff.delay(self.failures, fastrand::f64());
        wait.max(capped(retry_after))
    }

    /// The wait after a connection that was up for `lasted`.
    ///
    /// Only one that lasted a minute counts as a success. A server that greets and then hangs up
    /// would otherwise be dialled in a tight loop.
    pub fn after_connection(
        &mut self,
        lasted: Duration,
        retry_after: Option<Duration>,
    ) -> Duration {
        if lasted < STEADY {
            return self.after_failure(retry_after);
        }
        self.reset();
        capped(retry_after)
    }
}

impl Default for Reconnect {
    fn default() -> Self {
        Self::new(Backoff::new(Duration::from_secs(1), Duration::from_secs(60)).with_jitter(0.1))
    }
}

fn capped(retry_after: Option<Duration>) -> Duration {
    retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER)
}
