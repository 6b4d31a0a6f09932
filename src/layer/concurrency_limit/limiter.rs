use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout_at};
use tower::Service;

use super::{
    LOG, Permit,
    permit::{no_slot, target_is_full},
    slots::Slots,
};
use crate::{
    message::{BoxError, Error, ErrorClass, LlmError, Target},
    turn::{Turn, WaitingTime},
    util::{after, call_ready, debug_fields, lock, unless_stopped},
};

/// A longer `Retry-After` speaks of a quota, which Retry and Failover deal with.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A call that is refused this often, each time with fewer others running than ever before, is
/// itself the cause. It must not take the limit down to one.
const MOST_SHRINKS: u32 = 5;

/// The limit of one provider, for requests of any type. See the [module](super) for its rules.
/// Clones share the slots.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::Error> {
/// use tower_reply::{BoxError, concurrency_limit::Limiter};
///
/// let limiter = Limiter::new(8);
/// let mut service = tower::service_fn(async |text: &str| Ok::<_, BoxError>(text.len()));
///
/// let (length, permit) = limiter.call(&mut service, "hello", None, None).await?;
/// assert_eq!((length, limiter.running()), (5, 1));
/// drop(permit);
/// assert_eq!(limiter.running(), 0);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Limiter {
    slots: Arc<Mutex<Slots>>,
    hasher: RandomState,
    max_wait: Duration,
    max_waiting: usize,
}

debug_fields!(Limiter, max_wait, max_waiting);

/// When a turn first asked for a slot.
#[derive(Default)]
struct Arrival(Option<Instant>);

impl Default for Limiter {
    fn default() -> Self {
        Self::new(Self::DEFAULT_MAX)
    }
}

impl Limiter {
    /// The calls at once that [`default`](Self::default) allows.
    pub const DEFAULT_MAX: usize = 256;

    /// Allows `max` calls at once, and at least one.
    pub fn new(max: usize) -> Self {
        Self {
            slots: Arc::new(Mutex::new(Slots::new(max.max(1)))),
            hasher: RandomState::new(),
            max_wait: Duration::from_secs(600),
            max_waiting: 20_000,
        }
    }

    /// Limits a call's wait for a slot: ten minutes by default.
    pub fn with_max_wait(mut self, wait: Duration) -> Self {
        self.max_wait = wait;
        self
    }

    /// Limits the calls that wait: 20,000 by default.
    pub fn with_max_waiting(mut self, calls: usize) -> Self {
        self.max_waiting = calls;
        self
    }

    /// How many calls have a slot.
    pub fn running(&self) -> usize {
        lock(&self.slots).running
    }

    /// How many calls are queued for one.
    pub fn waiting(&self) -> usize {
        lock(&self.slots).waiting
    }

    /// Readies and calls `service` once there is a slot. Keep the permit for as long as the
    /// response streams.
    ///
    /// The service reports a 429 as an [`LlmError`] of the class
    /// [`RateLimit`](ErrorClass::RateLimit), and may then be called again. A call that gets no slot
    /// fails with a [local](LlmError::local) error.
    pub async fn call<S, R>(
        &self,
        service: &mut S,
        request: R,
        target: Option<&Target>,
        turn: Option<&Turn>,
    ) -> Result<(S::Response, Permit), Error>
    where
        S: Service<R, Error: Into<BoxError>>,
        R: Clone,
    {
        let now = Instant::now();
        let since = turn.map_or(now, |turn| {
            turn.update(|first: &mut Arrival| *first.0.get_or_insert(now))
        });
        let lane = target.map(|target| (target.profile(), target.model()));
        let mut permit = Permit::new(self.slots.clone(), self.hasher.hash_one(lane), since);
        let has_alternative = target.is_some_and(Target::has_alternative);
        let deadline = after(now, self.max_wait);
        let (mut pause, mut fewest_others, mut shrinks) = (Duration::ZERO, usize::MAX, 0);
        loop {
            if !pause.is_zero() {
                self.wait(sleep(pause), deadline, turn).await?;
            }
            let requested = permit.request(has_alternative, self.max_waiting);
            if let Some(started) = requested.map_err(Error::new)? {
                tracing::debug!(target: LOG, "waiting for a slot");
                // Boxed, so that every call's future does not carry room for the timers.
                Box::pin(self.wait(permit.wait(started), deadline, turn)).await?;
            }
            let effects = turn.map(Turn::effects);
            let error = match call_ready(service, request.clone()).await {
                Ok(response) => return Ok((response, permit)),
                Err(error) => error,
            };
            let Some(refusal) = error.find().filter(|error| is_for_load(error)) else {
                return Err(error);
            };
            pause = refusal.retry_after().unwrap_or_default();
            let others = permit.back_off(refusal.class(), pause.min(LONGEST_PAUSE));
            shrinks += u32::from(others < fewest_others);
            fewest_others = fewest_others.min(others);
            let may_repeat = pause <= LONGEST_PAUSE && effects == turn.map(Turn::effects);
            if others == 0 || shrinks >= MOST_SHRINKS || !may_repeat {
                return Err(error);
            }
            if has_alternative && !refusal.is_local() {
                return Err(Error::new(target_is_full()));
            }
        }
    }

    async fn wait(
        &self,
        wait: impl Future<Output = ()>,
        deadline: Instant,
        turn: Option<&Turn>,
    ) -> Result<(), Error> {
        let _waiting = turn.map(WaitingTime::start);
        let late = |_| {
            let message = format!("the provider had no free slot for {:?}", self.max_wait);
            Error::new(no_slot(message))
        };
        unless_stopped(turn, async {
            timeout_at(deadline, wait).await.map_err(late)
        })
        .await
    }
}

/// Whether the call might have succeeded with fewer others beside it.
fn is_for_load(error: &LlmError) -> bool {
    (error.class() == ErrorClass::RateLimit || error.is_local())
        && error.should_retry() != Some(false)
}
