use std::time::Duration;

use crate::{
    message::{Error, Overloaded, SendError},
    state::{FormatError, StoreError},
    util::Backoff,
};

const DAY: Duration = Duration::from_secs(86_400);

/// The settings of an inbox.
#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    pub(super) capacity: usize,
    pub(super) max_chats: usize,
    pub(super) keep_keys: Duration,
    pub(super) keep_dead_letters: Duration,
    pub(super) backoff: Backoff,
    pub(super) max_tries: u32,
    pub(super) max_age: Duration,
    pub(super) max_crashes: u32,
    pub(super) resend_unknown: bool,
    pub(super) tells_attempt: bool,
    pub(super) lease: Duration,
    pub(super) poll_interval: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            capacity: 20_000,
            max_chats: 10_000,
            keep_keys: 8 * DAY,
            keep_dead_letters: 30 * DAY,
            backoff: Backoff::new(Duration::from_secs(5), Duration::from_secs(600)),
            max_tries: 150,
            max_age: DAY,
            max_crashes: 10,
            resend_unknown: true,
            tells_attempt: false,
            lease: Duration::from_secs(10),
            poll_interval: Duration::from_millis(100),
        }
    }
}

impl Policy {
    /// Whether a message of this age, which has failed this often before, is tried again.
    pub(super) fn retries(&self, error: &Error, of_sink: bool, tries: u32, age: Duration) -> bool {
        if is_overload(error, of_sink) {
            return true;
        }
        let may_pass = match error.find::<SendError>() {
            // It may not be repeated, and skipping it would let an outage swallow whole replies.
            Some(error) if error.is_outcome_unknown() && !self.resend_unknown => false,
            Some(error) => !error.is_permanent(),
            None if error.find::<FormatError>().is_some() => false,
            None => of_sink || error.find::<StoreError>().is_some(),
        };
        may_pass
            && tries.saturating_add(1) < self.max_tries
            && age.saturating_add(named_wait(error)) < self.max_age
    }

    /// The wait after a message's `tries`th failure. Jitter only lengthens it, so that the chats
    /// which one outage stopped do not all return at once.
    pub(super) fn wait(&self, error: &Error, tries: u32, random: f64) -> Duration {
        let backoff = self.backoff.delay(tries, random);
        backoff
            .saturating_add((backoff / 10).mul_f64(random))
            .max(named_wait(error))
    }
}

/// Whether a layer turned the message away before its turn began.
pub(super) fn is_overload(error: &Error, of_sink: bool) -> bool {
    !of_sink && error.find::<Overloaded>().is_some()
}

fn named_wait(error: &Error) -> Duration {
    let named = error.find::<SendError>().and_then(SendError::retry_after);
    named.unwrap_or_default()
}
