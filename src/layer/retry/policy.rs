use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    Backoff, LOG, Retryable,
    preset::{self, RetriesOn},
};
use crate::{
    message::{Address, Error},
    util::{Millis, Tickets, debug_fields, lock},
};

type Hook<T> = Arc<dyn Fn(&Error) -> T + Send + Sync>;
type OnRetry = Arc<dyn Fn(&RetryInfo<'_>) + Send + Sync>;

/// Decides whether, and after how long, a failed request is repeated.
#[derive(Clone)]
pub(super) struct Policy {
    pub(super) attempts: u32,
    pub(super) backoff: Backoff,
    pub(super) max_wait: Option<Duration>,
    pub(super) resend_unknown: bool,
    pub(super) retries_on: RetriesOn,
    pub(super) should_retry: Option<Hook<bool>>,
    pub(super) retry_after: Vec<Hook<Option<Duration>>>,
    pub(super) on_retry: Vec<OnRetry>,
    pub(super) random: Arc<Mutex<fastrand::Rng>>,
    pub(super) order: Tickets<Address>,
}

/// A retry that is about to be made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RetryInfo<'a> {
    /// The attempt that failed, counted from 1.
    pub attempt: u32,
    /// The wait before the next one.
    pub delay: Duration,
    /// Why it failed.
    pub error: &'a Error,
}

impl Policy {
    /// The wait before the next attempt, or `None` if the error is final.
    pub(super) fn next_delay(
        &self,
        attempt: u32,
        error: &Error,
        request: &impl Retryable,
    ) -> Option<Duration> {
        let wanted = || {
            self.should_retry
                .as_ref()
                .map_or_else(|| self.retries_on.covers(error), |hook| hook(error))
        };
        let could_double =
            request.has_effect() && !self.resend_unknown && preset::is_outcome_unknown(error);
        if !request.wants_retry() {
            return give_up(attempt, "this request is not worth a retry");
        } else if attempt >= self.attempts {
            return give_up(attempt, "no attempt is left");
        } else if could_double {
            return give_up(attempt, "it may have arrived");
        } else if !wanted() {
            return give_up(attempt, "a retry would not help");
        }
        let by_hook = self.retry_after.iter().rev().find_map(|hook| hook(error));
        let floor = by_hook
            .or_else(|| preset::retry_after(error))
            .unwrap_or_default();
        if self.max_wait.is_some_and(|max_wait| floor > max_wait) {
            return give_up(attempt, "the server asks for too long a wait");
        }
        let delay = self
            .backoff
            .delay(attempt, lock(&self.random).f64())
            .max(floor);
        tracing::info!(
            target: LOG,
            attempt,
            delay = %Millis(delay),
            error = %request.describe(error),
            "retrying"
        );
        request.before_retry(error);
        for hook in &self.on_retry {
            hook(&RetryInfo {
                attempt,
                delay,
                error,
            });
        }
        Some(delay)
    }
}

fn give_up(attempt: u32, reason: &str) -> Option<Duration> {
    tracing::debug!(target: LOG, attempt, "gave up: {reason}");
    None
}

debug_fields!(
    Policy,
    attempts,
    backoff,
    max_wait,
    resend_unknown,
    retries_on
);
