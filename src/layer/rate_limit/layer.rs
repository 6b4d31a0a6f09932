use std::{
    fmt,
    hash::{BuildHasher, Hash, RandomState},
    sync::{Arc, Mutex},
    time::Duration,
};

use tower::Layer;

use super::{
    Rate, RateLimit,
    budget::{Budget, Key},
};
use crate::{
    message::{Outbound, PieceKind},
    turn::Turn,
    util::{Tickets, lock},
};

/// Paces requests. See the [module](super) for how.
///
/// Its clones, and all the services that it wraps, share one budget.
pub struct RateLimitLayer<R = Outbound>(pub(super) Arc<Pacer<R>>);

type Applies<R> = Arc<dyn Fn(&R) -> bool + Send + Sync>;

pub(super) struct Pacer<R> {
    pub(super) key: Arc<dyn Fn(&R) -> Key + Send + Sync>,
    /// Each rate's number in the budget, and the requests that count against it.
    pub(super) rates: Vec<(usize, Applies<R>)>,
    /// Whether a request is worthless once it is late.
    pub(super) is_fleeting: fn(&R) -> bool,
    pub(super) turn: fn(&R) -> Option<Turn>,
    pub(super) max_wait: Duration,
    pub(super) max_backlog: usize,
    pub(super) budget: Arc<Mutex<Budget>>,
    /// A line for each key, and under `None` the one for the overall rate.
    pub(super) lines: Tickets<Option<Key>>,
}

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
        layer.with(|pacer| {
            pacer.is_fleeting = |request| request.kind() == PieceKind::Status;
            pacer.turn = |request| Some(request.turn().clone());
        })
    }
}

impl<R> RateLimitLayer<R> {
    /// Keys any type of request with a closure. Until rates are added, it only obeys named waits.
    pub fn new<K: Hash>(key: impl Fn(&R) -> K + Send + Sync + 'static) -> Self {
        let hasher = RandomState::new();
        Self(Arc::new(Pacer {
            key: Arc::new(move |request| hasher.hash_one(key(request))),
            rates: Vec::new(),
            is_fleeting: |_| false,
            turn: |_| None,
            max_wait: Duration::from_secs(15 * 60),
            max_backlog: 50_000,
            budget: Arc::default(),
            lines: Tickets::default(),
        }))
    }

    fn with(mut self, change: impl FnOnce(&mut Pacer<R>)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Adds a rate for each key. A request must fit all of its rates.
    #[must_use]
    pub fn with_rate(self, rate: Rate) -> Self {
        self.with_rate_when(rate, |_| true)
    }

    /// Adds a rate for each key that only some requests count against, such as those to groups.
    #[must_use]
    pub fn with_rate_when(
        self,
        rate: Rate,
        applies: impl Fn(&R) -> bool + Send + Sync + 'static,
    ) -> Self {
        let number = lock(&self.0.budget).add_rate(rate);
        self.with(|pacer| pacer.rates.push((number, Arc::new(applies))))
    }

    /// Removes the rates for each key, so that a platform's can be replaced. The overall rate stays.
    #[must_use]
    pub fn without_key_rates(self) -> Self {
        self.with(|pacer| pacer.rates.clear())
    }

    /// Sets the rate of all keys together, in place of any earlier one, for this layer and its
    /// clones.
    #[must_use]
    pub fn with_overall_rate(self, rate: Rate) -> Self {
        lock(&self.0.budget).set_overall(rate);
        self
    }

    /// Fails a request at once, with the wait, if the platform has named one longer than this: 15
    /// minutes by default. `None` sits out any.
    #[must_use]
    pub fn with_max_wait(self, max_wait: impl Into<Option<Duration>>) -> Self {
        self.with(|pacer| pacer.max_wait = max_wait.into().unwrap_or(Duration::MAX))
    }

    /// Fails with [`Overloaded`](crate::message::Overloaded) once this many requests wait: 50,000 by
    /// default.
    #[must_use]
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
            layer: self.clone(),
        }
    }
}

impl<R> Clone for Pacer<R> {
    fn clone(&self) -> Self {
        Self {
            key: self.key.clone(),
            rates: self.rates.clone(),
            budget: self.budget.clone(),
            lines: self.lines.clone(),
            ..*self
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
