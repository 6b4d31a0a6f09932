use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use tower::Layer;

use super::{
    ByMessage, Dedupe, DedupeCache, DedupeKey, DedupeStore, claim::Ledger, store::InMemory,
};
use crate::util::Tickets;

pub(super) const DEFAULT_TTL: Duration = Duration::from_secs(20 * 60);
pub(super) const DEFAULT_CAPACITY: usize = 5_000;

/// Drops repeated requests. See the [module](super) for how.
///
/// Its clones, and all the services that it wraps, share one table.
#[derive(Clone)]
pub struct DedupeLayer<K = ByMessage> {
    pub(super) ledger: Arc<Ledger>,
    pub(super) keys: K,
}

impl DedupeLayer {
    /// Remembers up to `capacity` keys in memory, each for `ttl` after it was last seen.
    pub fn new(ttl: Duration, capacity: usize) -> Self {
        let store = Arc::new(InMemory(Mutex::new(DedupeCache::new(ttl, capacity))));
        let ledger = Ledger {
            store,
            ttl,
            release_on_failure: true,
            order: Tickets::default(),
        };
        Self {
            ledger: Arc::new(ledger),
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
            ledger: self.ledger,
            keys: key,
        }
    }

    /// With `false`, a key is kept even when its request fails, so nothing is ever tried twice.
    #[must_use]
    pub fn with_release_on_failure(mut self, release: bool) -> Self {
        Arc::make_mut(&mut self.ledger).release_on_failure = release;
        self
    }

    /// Keeps the keys in `store`, which has its own cap, and not in memory.
    #[must_use]
    pub fn with_store(mut self, store: impl DedupeStore) -> Self {
        Arc::make_mut(&mut self.ledger).store = Arc::new(store);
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

impl<K> fmt::Debug for DedupeLayer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DedupeLayer")
            .field("ttl", &self.ledger.ttl)
            .field("release_on_failure", &self.ledger.release_on_failure)
            .finish_non_exhaustive()
    }
}
