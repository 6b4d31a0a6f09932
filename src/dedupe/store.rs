use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::Instant;

use super::{DedupeCache, DedupeKey};
use crate::{store::StoreFuture, util::lock};

/// Keeps dedupe keys somewhere other than this process's memory.
///
/// If a claim fails, the layer logs it and lets the request through: an answer too many is better
/// than none.
pub trait DedupeStore: Send + Sync + 'static {
    /// Atomically claims a key that is neither claimed nor committed, and says whether it did. A
    /// committed key is kept for another `ttl`.
    fn claim(&self, key: &DedupeKey, ttl: Duration) -> StoreFuture<bool>;

    /// Keeps a key for `ttl`, and ends any claim on it.
    fn commit(&self, key: &DedupeKey, ttl: Duration) -> StoreFuture<()>;

    /// Ends a claim. A committed key stays.
    fn release(&self, key: &DedupeKey) -> StoreFuture<()>;
}

impl<S: DedupeStore + ?Sized> DedupeStore for Arc<S> {
    fn claim(&self, key: &DedupeKey, ttl: Duration) -> StoreFuture<bool> {
        (**self).claim(key, ttl)
    }

    fn commit(&self, key: &DedupeKey, ttl: Duration) -> StoreFuture<()> {
        (**self).commit(key, ttl)
    }

    fn release(&self, key: &DedupeKey) -> StoreFuture<()> {
        (**self).release(key)
    }
}

/// The default store. Its cache was built with the layer's `ttl`.
pub(super) struct InMemory(pub(super) Mutex<DedupeCache>);

impl DedupeStore for InMemory {
    fn claim(&self, key: &DedupeKey, _: Duration) -> StoreFuture<bool> {
        StoreFuture::ready(lock(&self.0).claim(key.clone(), Instant::now().into_std()))
    }

    fn commit(&self, key: &DedupeKey, _: Duration) -> StoreFuture<()> {
        lock(&self.0).commit(key.clone(), Instant::now().into_std());
        StoreFuture::ready(())
    }

    fn release(&self, key: &DedupeKey) -> StoreFuture<()> {
        lock(&self.0).release(key);
        StoreFuture::ready(())
    }
}
