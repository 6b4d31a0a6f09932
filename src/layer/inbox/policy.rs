use std::time::Duration;

use super::InboxConfig;
use crate::{
    message::{Error, NotReady, Overloaded, SendError},
    state::{FormatError, StoreError},
    util::Backoff,
};

/// An [`InboxConfig`] in durations, and the settings that only code can make.
#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    pub(super) capacity: usize,
    pub(super) max_per_sender: usize,
    pub(super) max_per_chat: usize,
    pub(super) max_chats: usize,
    pub(super) keep_keys: Duration,
    pub(super) keep_dead_letters: Duration,
    pub(super) backoff: Backoff,
    pub(super) max_tries: u32,
    pub(super) max_age: Duration,
    pub(super) model_outage: Duration,
    pub(super) max_crashes: u32,
    pub(super) resend_unknown: bool,
    pub(super) tells_attempt: bool,
    pub(super) lease: Duration,
    pub(super) poll_interval: Duration,
}

impl Policy {
    pub(super) fn new(config: &InboxConfig) -> Self {
        let millis = Duration::from_millis;
        Self {
            keep_keys: millis(config.keep_keys_ms),
            keep_dead_letters: millis(config.keep_dead_letters_ms),
            backoff: Backoff::new(millis(config.min_delay_ms), millis(config.max_delay_ms)),
            max_tries: config.max_tries,
            max_age: millis(config.max_age_ms),
            model_outage: millis(config.model_outage_ms),
            max_crashes: config.max_crashes,
            lease: millis(config.lease_ms),
            max_per_sender: config.max_per_sender,
            max_per_chat: config.max_per_chat,
            capacity: 20_000,
            max_chats: 10_000,
            resend_unknown: true,
            tells_attempt: false,
            poll_interval: millis(100),
        }
    }

    /// Whether a message of this age, which has failed this often before, is tried again.
    pub(super) fn retries(&self, error: &Error, of_sink: bool, tries: u32, age: Duration) -> bool {
        if is_overload(error, of_sink) {
            return true;
        }
        let is_transient = match error.find::<SendError>() {
            // The piece must not be repeated, and skipping it would let an outage swallow whole replies.
            Some(error) if error.is_outcome_unknown() && !self.resend_unknown => false,
            Some(error) => !error.is_permanent(),
            None if error.find::<FormatError>().is_some() => false,
            None if error.find::<NotReady>().is_some() => true,
            None => of_sink || error.find::<StoreError>().is_some(),
        };
        is_transient
            && tries.saturating_add(1) < self.max_tries
            && age.saturating_add(retry_after(error)) < self.max_age
    }

    /// The wait after a message's `tries`th failure. Jitter only lengthens it, so that the chats
    /// which one outage stopped do not all return at once.
    pub(super) fn wait(&self, error: &Error, tries: u32, random: f64) -> Duration {
        let backoff = self.backoff.delay(tries, random);
        backoff
            .saturating_add((backoff / 10).mul_f64(random))
            .max(retry_after(error))
    }
}

/// Whether a layer refused the message before its turn began.
pub(super) fn is_overload(error: &Error, of_sink: bool) -> bool {
    !of_sink && error.find::<Overloaded>().is_some()
}

fn retry_after(error: &Error) -> Duration {
    let wait = error.find::<SendError>().and_then(SendError::retry_after);
    wait.unwrap_or_default()
}
