use std::{sync::Arc, time::Duration};

use tokio::sync::Semaphore;
use tower::Layer;

use super::{ByMessage, Dedupe, DedupeKey, DedupeStore, Shared, store::InMemory};
use crate::util::{Tickets, debug_fields};

pub(super) const DEFAULT_TTL: Duration = Duration::from_secs(20 * 60);
pub(super) const DEFAULT_CAPACITY: usize = 5_000;

/// Drops repeated requests. See the [module](super) for how.
///
/// Its clones, and all the services that it wraps, share one table.
#[derive(Clone)]
pub struct DedupeLayer<K = ByMessage> {
    pub(crate) shared: Arc<Shared>,
    pub(super) keys: K,
}

impl DedupeLayer {
    /// Remembers up to `capacity` keys in memory, each for `ttl` after it was last seen.
    pub fn new(ttl: Duration, capacity: usize) -> Self {
        let shared = Shared {
            store: Arc::new(InMemory::new(ttl, capacity)),
            ttl,
            release_on_failure: true,
            is_in_memory: true,
            max_wait: Duration::from_secs(30),
            waiters: Arc::new(Semaphore::new(1_000)),
            running: Arc::default(),
            order: Tickets::default(),
        };
        Self {
            shared: Arc::new(shared),
            keys: ByMessage,
        }
    }
}

/// 5,000 keys for 20 minutes.
impl Default for DedupeLayer {
    fn default() -> Self {
        Self::new(DEFAULT_TTL, DEFAULT_CAPACITY)
    }
}

impl<K> DedupeLayer<K> {
    /// Takes the key from a closure, for any type of request. A request without one always passes.
    ///
    /// ```
    /// struct Order { id: u64 }
    ///
    /// let layer = tower_reply::DedupeLayer::default().with_key(|order: &Order| Some(order.id));
    /// ```
    #[must_use]
    pub fn with_key<F, R, T>(self, key: F) -> DedupeLayer<F>
    where
        F: Fn(&R) -> Option<T>,
        T: Into<DedupeKey>,
    {
        DedupeLayer {
            shared: self.shared,
            keys: key,
        }
    }

    /// With `false`, a key is kept even when its request fails, so nothing is ever tried twice.
    #[must_use]
    pub fn with_release_on_failure(mut self, release: bool) -> Self {
        Arc::make_mut(&mut self.shared).release_on_failure = release;
        self
    }

    /// Sets how long a repeat waits for the call that has its key: 30 seconds by default.
    #[must_use]
    pub fn with_max_wait(mut self, wait: Duration) -> Self {
        Arc::make_mut(&mut self.shared).max_wait = wait;
        self
    }

    /// Sets how many repeats may wait at once, over all keys: 1,000 by default.
    #[must_use]
    pub fn with_max_waiters(mut self, repeats: usize) -> Self {
        let waiters = Semaphore::new(repeats.min(Semaphore::MAX_PERMITS));
        Arc::make_mut(&mut self.shared).waiters = Arc::new(waiters);
        self
    }

    /// Keeps the keys in `store`, which has its own cap, and not in memory.
    #[must_use]
    pub fn with_store(mut self, store: impl DedupeStore) -> Self {
        let shared = Arc::make_mut(&mut self.shared);
        shared.store = Arc::new(store);
        shared.is_in_memory = false;
        shared.running = Arc::default();
        self
    }
}

impl<S, K: Clone> Layer<S> for DedupeLayer<K> {
    type Service = Dedupe<S, K>;

    fn layer(&self, inner: S) -> Self::Service {
        Dedupe {
            inner,
            layer: self.clone(),
        }
    }
}

debug_fields!(
    DedupeLayer<K>,
    shared.ttl,
    shared.release_on_failure,
    shared.max_wait
);
