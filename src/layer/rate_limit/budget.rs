use std::{collections::HashMap, time::Duration};

use governor::{
    RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed, keyed::HashMapStateStore},
};
use tokio::time::Instant;

use super::Rate;
use crate::util::after;

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// A key's hash. Two keys that collide only share their pace.
pub(super) type Key = u64;

type Limiter<K, S> = RateLimiter<K, S, TokioClock, NoOpMiddleware<std::time::Instant>>;

/// governor's own clock does not follow a paused runtime.
#[derive(Clone, Debug)]
struct TokioClock;

impl Clock for TokioClock {
    type Instant = std::time::Instant;

    fn now(&self) -> Self::Instant {
        Instant::now().into_std()
    }
}

/// Decides how long a request must wait. It does no waiting.
///
/// It has the rates of a layer and all its clones, each of which uses those that it was given.
#[derive(Default)]
pub(super) struct Budget {
    per_key: Vec<Limiter<Key, HashMapStateStore<Key>>>,
    overall: Vec<(Rate, Limiter<NotKeyed, InMemoryState>)>,
    replicas: u32,
    /// The end of each key's `Retry-After`; under `None`, of the one for every key.
    held_until: HashMap<Option<Key>, Instant>,
    next_sweep: Option<Instant>,
    pub(super) waiting: usize,
}

impl Budget {
    /// Adds a rate for each key, and gives its index.
    pub(super) fn add_rate(&mut self, rate: Rate) -> usize {
        self.per_key
            .push(RateLimiter::hashmap_with_clock(rate.quota(), TokioClock));
        self.per_key.len() - 1
    }

    /// Adds a rate for all keys together, and gives its index.
    pub(super) fn add_overall_rate(&mut self, rate: Rate) -> usize {
        self.overall.push((rate, share_of(rate, self.replicas)));
        self.overall.len() - 1
    }

    pub(super) fn set_replicas(&mut self, replicas: u32) {
        if std::mem::replace(&mut self.replicas, replicas).max(1) != replicas.max(1) {
            for (rate, limiter) in &mut self.overall {
                *limiter = share_of(*rate, replicas);
            }
        }
    }

    /// Spends one request of a key's rate, or says how long until it can.
    pub(super) fn spend(&mut self, rate: usize, key: Key) -> Result<(), Duration> {
        self.per_key[rate]
            .check_key(&key)
            .map_err(|later| later.wait_time_from(TokioClock.now()))
    }

    pub(super) fn spend_overall(&mut self, rate: Option<usize>) -> Result<(), Duration> {
        let spent = rate.map_or(Ok(()), |rate| self.overall[rate].1.check());
        spent.map_err(|later| later.wait_time_from(TokioClock.now()))
    }

    pub(super) fn hold(&mut self, key: Option<Key>, wait: Duration, now: Instant) {
        let until = self.held_until.entry(key).or_insert(now);
        *until = after(now, wait).max(*until);
    }

    /// What is left of the `Retry-After` that applies to a key.
    pub(super) fn held_for(&self, key: Key, now: Instant) -> Option<Duration> {
        let until = self
            .held_until
            .get(&Some(key))
            .max(self.held_until.get(&None))?;
        Some(until.saturating_duration_since(now)).filter(|left| !left.is_zero())
    }

    /// Frees the keys that have their whole budget back, at most once a minute.
    pub(super) fn sweep(&mut self, now: Instant) {
        if self.next_sweep.is_some_and(|next| now < next) {
            return;
        }
        self.next_sweep = Some(now + SWEEP_INTERVAL);
        self.held_until.retain(|_, until| *until > now);
        self.held_until.shrink_to_fit();
        for limiter in &self.per_key {
            limiter.retain_recent();
            limiter.shrink_to_fit();
        }
    }

    pub(super) fn keys(&self) -> usize {
        self.held_until.len() + self.per_key.iter().map(RateLimiter::len).sum::<usize>()
    }
}

fn share_of(rate: Rate, replicas: u32) -> Limiter<NotKeyed, InMemoryState> {
    RateLimiter::direct_with_clock(rate.shared_among(replicas.max(1)).quota(), TokioClock)
}
