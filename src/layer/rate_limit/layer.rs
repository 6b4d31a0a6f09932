use std::{
    fmt,
    hash::{BuildHasher, Hash, RandomState},
    sync::Arc,
    time::Duration,
};

use tower::Layer;

use super::{Rate, RateLimit, pacer::Pacer};
use crate::{
    message::{Outbound, PieceKind},
    turn::Turn,
    util::{Tickets, lock},
};

/// Paces requests. The [module](super) says when to use it, with an example.
///
/// Its clones, and all the services that it wraps, share one budget for each rate that they have
/// in common.
#[must_use]
pub struct RateLimitLayer<R = Outbound>(Arc<Pacer<R>>);

impl RateLimitLayer {
    /// Keys platform requests by chat; a chat's threads share its budget.
    ///
    /// Typing counts against the overall rate only, and fails at once where it would have to wait.
    /// Stopping a request's turn ends its wait.
    pub fn per_chat() -> Self {
        let hasher = RandomState::new();
        let layer = Self::new(move |request: &Outbound| {
            let address = request.address();
            hasher.hash_one((address.channel(), address.account(), address.chat()))
        });
        layer
            .with_best_effort(|request| request.kind() == PieceKind::Status)
            .with_turn_of(|request| Some(request.turn()))
    }
}

impl<R> RateLimitLayer<R> {
    /// Keys any type of request with a closure. Until rates are added, it only obeys `Retry-After`.
    pub fn new<K: Hash>(key: impl Fn(&R) -> K + Send + Sync + 'static) -> Self {
        let hasher = RandomState::new();
        Self(Arc::new(Pacer {
            key: Arc::new(move |request| hasher.hash_one(key(request))),
            rates: Vec::new(),
            overall: None,
            is_best_effort: |_| false,
            turn: |_| None,
            max_wait: Duration::from_secs(15 * 60),
            max_backlog: 50_000,
            budget: Arc::default(),
            queues: Tickets::default(),
        }))
    }

    fn with(mut self, change: impl FnOnce(&mut Pacer<R>)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Adds a rate for each key. A request must fit all of its rates.
    pub fn with_rate(self, rate: Rate) -> Self {
        self.with_rate_when(rate, |_| true)
    }

    /// Adds a rate for each key that only some requests count against, such as those to groups.
    pub fn with_rate_when(
        self,
        rate: Rate,
        applies: impl Fn(&R) -> bool + Send + Sync + 'static,
    ) -> Self {
        let number = lock(&self.0.budget).add_rate(rate);
        self.with(|pacer| pacer.rates.push((number, Arc::new(applies))))
    }

    /// Removes the rates for each key, so that a platform's can be replaced. The overall rate stays.
    pub fn without_key_rates(self) -> Self {
        self.with(|pacer| pacer.rates.clear())
    }

    /// Sets the rate of all keys together, in place of any earlier one.
    pub fn with_overall_rate(self, rate: Rate) -> Self {
        let index = lock(&self.0.budget).add_overall_rate(rate);
        // With queues of its own, so that its requests never hold up those of a clone.
        self.with(|pacer| (pacer.overall, pacer.queues) = (Some(index), Tickets::default()))
    }

    /// Says which requests are useless once they are late, as typing is. They count against the
    /// overall rate only, and fail at once where they would have to wait.
    pub fn with_best_effort(self, is_best_effort: fn(&R) -> bool) -> Self {
        self.with(|pacer| pacer.is_best_effort = is_best_effort)
    }

    /// Reads the turn of a request, whose stop ends its wait.
    pub fn with_turn_of(self, turn: fn(&R) -> Option<&Turn>) -> Self {
        self.with(|pacer| pacer.turn = turn)
    }

    /// Fails a request at once, with the wait, if the platform's `Retry-After` is longer than this:
    /// 15 minutes by default. `None` lifts the cap.
    pub fn with_max_wait(self, max_wait: impl Into<Option<Duration>>) -> Self {
        self.with(|pacer| pacer.max_wait = max_wait.into().unwrap_or(Duration::MAX))
    }

    /// Fails with [`Overloaded`](crate::message::Overloaded) once this many requests wait: 50,000 by
    /// default.
    pub fn with_max_backlog(self, requests: usize) -> Self {
        self.with(|pacer| pacer.max_backlog = requests)
    }

    /// Says how many processes share the overall rate, so that this one uses only its part.
    pub fn set_replicas(&self, replicas: u32) {
        lock(&self.0.budget).set_replicas(replicas);
    }
}

impl<S, R> Layer<S> for RateLimitLayer<R> {
    type Service = RateLimit<S, R>;

    fn layer(&self, inner: S) -> Self::Service {
        RateLimit {
            inner,
            pacer: self.0.clone(),
        }
    }
}

impl<R> Clone for RateLimitLayer<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R> fmt::Debug for RateLimitLayer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let budget = lock(&self.0.budget);
        f.debug_struct("RateLimitLayer")
            .field("keys", &budget.keys())
            .field("waiting", &budget.waiting)
            .finish_non_exhaustive()
    }
}
