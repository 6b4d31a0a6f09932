use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tower::Layer;

use super::{Backoff, PerRequestRetry, RetryInfo, policy::Policy, preset::RetriesOn};
use crate::{message::Error, util::Tickets};

/// Repeats one failed request. The [module](super) says when to use it, with an example.
///
/// Every preset makes 3 attempts and backs off up to 30 s.
///
/// | Preset | First delay | Jitter | Longest `Retry-After` | Retries on |
/// | --- | --- | --- | --- | --- |
/// | [`default`](Self::default) | 300 ms | 0 | 15 min | any error that is not typed as permanent |
/// | [`telegram`](Self::telegram) | 400 ms | 0.1 | 15 min | 429, timeout, connect, reset, closed, 5xx |
/// | [`discord`](Self::discord) | 500 ms | 0.1 | 15 min | 429 |
/// | [`llm`](Self::llm) | 500 ms | 0.1 | 60 s | 408, 409, 429, 5xx, connection errors |
#[derive(Clone, Debug)]
#[must_use]
pub struct PerRequestRetryLayer(pub(super) Arc<Policy>);

const MAX_DELAY: Duration = Duration::from_secs(30);

impl Default for PerRequestRetryLayer {
    fn default() -> Self {
        Self::preset(RetriesOn::AnythingNotPermanent, 300, 0.0)
    }
}

impl PerRequestRetryLayer {
    fn preset(retries_on: RetriesOn, min_delay_ms: u64, jitter: f64) -> Self {
        Self(Arc::new(Policy {
            attempts: 3,
            backoff: Backoff::new(Duration::from_millis(min_delay_ms), MAX_DELAY)
                .with_jitter(jitter),
            max_wait: Some(Duration::from_secs(15 * 60)),
            resend_unknown: true,
            retries_on,
            should_retry: None,
            retry_after: Vec::new(),
            on_retry: Vec::new(),
            random: Arc::default(),
            order: Tickets::default(),
        }))
    }

    /// For Telegram.
    pub fn telegram() -> Self {
        Self::preset(RetriesOn::TransientSendErrors, 400, 0.1)
    }

    /// For Discord.
    pub fn discord() -> Self {
        Self::preset(RetriesOn::RateLimits, 500, 0.1)
    }

    /// For a model. It obeys `x-should-retry`, never repeats a billing error, and returns any error
    /// at once while failover has another target ready.
    pub fn llm() -> Self {
        Self::preset(RetriesOn::TransientModelErrors, 500, 0.1)
            .with_max_wait(Duration::from_secs(60))
    }

    fn with(mut self, change: impl FnOnce(&mut Policy)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Sets the number of attempts, the first one included. There is always one.
    pub fn with_max_attempts(self, attempts: u32) -> Self {
        self.with(|policy| policy.attempts = attempts)
    }

    /// Sets the first delay.
    pub fn with_min_delay(self, delay: Duration) -> Self {
        self.with(|policy| policy.backoff.min_delay = delay)
    }

    /// Sets the longest delay, which does not shorten a `Retry-After`.
    pub fn with_max_delay(self, delay: Duration) -> Self {
        self.with(|policy| policy.backoff.max_delay = delay)
    }

    /// Moves each delay up or down by as much as this fraction of it, from 0 to 1.
    pub fn with_jitter(self, jitter: f64) -> Self {
        self.with(|policy| policy.backoff = policy.backoff.with_jitter(jitter))
    }

    /// Sets the longest `Retry-After` that is waited for. `None` lifts the cap.
    pub fn with_max_wait(self, max_wait: impl Into<Option<Duration>>) -> Self {
        self.with(|policy| policy.max_wait = max_wait.into())
    }

    /// With `false`, a send that may have arrived is not repeated.
    pub fn with_resend_unknown(self, resend: bool) -> Self {
        self.with(|policy| policy.resend_unknown = resend)
    }

    /// Decides which errors are retried, in place of the preset.
    pub fn with_should_retry(self, hook: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        self.with(|policy| policy.should_retry = Some(Arc::new(hook)))
    }

    /// Reads the server's wait from errors of your own. On `None` an earlier hook is asked, and then
    /// the typed errors.
    pub fn with_retry_after(
        self,
        hook: impl Fn(&Error) -> Option<Duration> + Send + Sync + 'static,
    ) -> Self {
        self.with(|policy| policy.retry_after.push(Arc::new(hook)))
    }

    /// Calls `hook` before each wait, after any earlier one.
    pub fn with_on_retry(self, hook: impl Fn(&RetryInfo<'_>) + Send + Sync + 'static) -> Self {
        self.with(|policy| policy.on_retry.push(Arc::new(hook)))
    }

    /// Makes the jitter repeatable.
    pub fn with_seed(self, seed: u64) -> Self {
        self.with(|policy| policy.random = Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }
}

impl<S> Layer<S> for PerRequestRetryLayer {
    type Service = PerRequestRetry<S>;

    fn layer(&self, inner: S) -> Self::Service {
        PerRequestRetry {
            inner,
            policy: self.0.clone(),
        }
    }
}
