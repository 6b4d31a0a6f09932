use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::Semaphore;

use super::{
    ByMessage, DedupeCache, DedupeConfig, DedupeKey, DedupeStore, KeySource, WithMessage,
    shared::Shared, table::Table,
};
use crate::{
    message::Inbound,
    util::{
        Tickets,
        config::{InvalidValue, to_millis},
        debug_fields,
    },
};

/// Drops repeated requests. The [module](super) says when to use it, and where.
///
/// Its clones, and all the services that it wraps, share one table of keys. [`DedupeConfig`] has
/// the defaults. Durations are rounded up to whole milliseconds.
#[derive(Clone)]
#[must_use]
pub struct DedupeLayer<K = ByMessage> {
    pub(super) shared: Arc<Shared>,
    pub(super) keys: K,
}

impl DedupeConfig {
    /// The layer.
    pub fn layer(&self) -> Result<DedupeLayer, InvalidValue> {
        Ok(DedupeLayer::from_config(self.clone()))
    }
}

impl DedupeLayer {
    /// Remembers up to `capacity` keys in memory, each for `ttl` after it was last seen.
    pub fn new(ttl: Duration, capacity: usize) -> Self {
        Self::from_config(DedupeConfig {
            ttl_ms: to_millis(ttl),
            capacity,
            ..DedupeConfig::default()
        })
    }

    fn from_config(config: DedupeConfig) -> Self {
        let shared = Arc::new(Shared {
            store: None,
            #[cfg(feature = "http")]
            responses: Arc::default(),
            table: empty_table(&config),
            waiters: waiters(&config),
            order: Tickets::default(),
            config,
        });
        Self {
            shared,
            keys: ByMessage,
        }
    }

    /// Takes the key from a closure, for any type of request. A request without one always passes.
    ///
    /// If the request wraps an [`Inbound`], add [`with_message`](Self::with_message).
    ///
    /// ```
    /// struct Order { id: u64 }
    ///
    /// let layer = tower_reply::DedupeLayer::default().with_key(|order: &Order| Some(order.id));
    /// ```
    pub fn with_key<F, R, T>(self, key: F) -> DedupeLayer<F>
    where
        F: Fn(&R) -> Option<T>,
        T: Into<DedupeKey>,
    {
        self.with_key_source(key)
    }

    /// Reads requests through a [`KeySource`] of your own.
    pub fn with_key_source<K>(self, keys: K) -> DedupeLayer<K> {
        let shared = self.shared;
        DedupeLayer { shared, keys }
    }
}

impl Default for DedupeLayer {
    fn default() -> Self {
        Self::from_config(DedupeConfig::default())
    }
}

impl<K> DedupeLayer<K> {
    /// Says where the message is in a request that wraps one. The request then has every guarantee
    /// that an [`Inbound`] has. [`KeySource::message`] says what happens without this.
    ///
    /// ```
    /// use tower_reply::{DedupeLayer, Inbound};
    ///
    /// struct Tenant { name: String, message: Inbound }
    ///
    /// let layer = DedupeLayer::default()
    ///     .with_key(|it: &Tenant| Some(format!("{}/{}", it.name, it.message.id()?)))
    ///     .with_message(|it: &Tenant| Some(&it.message));
    /// ```
    pub fn with_message<F, R>(self, message: F) -> DedupeLayer<WithMessage<K, F>>
    where
        K: KeySource<R>,
        F: Fn(&R) -> Option<&Inbound>,
    {
        let (shared, keys) = (self.shared, WithMessage(self.keys, message));
        DedupeLayer { shared, keys }
    }

    /// With `false`, a key is kept even when its request fails, so nothing is ever tried twice.
    pub fn with_release_on_failure(mut self, release: bool) -> Self {
        Arc::make_mut(&mut self.shared).config.release_on_failure = release;
        self
    }

    /// Sets how long a repeat waits for the call that has its key.
    pub fn with_max_wait(mut self, wait: Duration) -> Self {
        Arc::make_mut(&mut self.shared).config.max_wait_ms = to_millis(wait);
        self
    }

    /// Sets how many repeats may wait at once, over all keys.
    pub fn with_max_waiters(mut self, repeats: usize) -> Self {
        let shared = Arc::make_mut(&mut self.shared);
        shared.config.max_waiters = repeats;
        shared.waiters = waiters(&shared.config);
        self
    }

    /// Keeps the keys in `store`, which has its own cap, and not in memory.
    pub fn with_store(mut self, store: impl DedupeStore) -> Self {
        let shared = Arc::make_mut(&mut self.shared);
        shared.store = Some(Arc::new(store));
        shared.table = empty_table(&shared.config);
        self
    }
}

fn empty_table(config: &DedupeConfig) -> Arc<Mutex<Table>> {
    let cache = DedupeCache::new(Duration::from_millis(config.ttl_ms), config.capacity);
    Arc::new(Mutex::new(Table::new(cache)))
}

fn waiters(config: &DedupeConfig) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(
        config.max_waiters.min(Semaphore::MAX_PERMITS),
    ))
}

debug_fields!(DedupeLayer<K>, shared.config);
