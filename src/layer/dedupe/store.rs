use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::Instant;

use super::{DedupeCache, DedupeKey};
use crate::{
    state::{MemoryRecords, RecordStore, StoreFuture},
    util::lock,
};

/// Keeps dedupe keys where other processes, and later ones, can see them.
///
/// A key is absent, claimed by one holder, or committed. A claim is a short lease, so that the
/// claims of a process that has crashed run out by themselves.
pub trait DedupeStore: Send + Sync + 'static {
    /// Atomically does one of these, and says which.
    ///
    /// | The key is | The store | Result |
    /// | --- | --- | --- |
    /// | absent, or claimed by `holder` | claims it for `holder`, for `lease` from now | `Granted` |
    /// | claimed by another | changes nothing | `Taken` |
    /// | committed | keeps it for `ttl` from now | `Committed` |
    ///
    /// The layer renews a lease by claiming its key again.
    fn claim(
        &self,
        key: &DedupeKey,
        holder: u64,
        lease: Duration,
        ttl: Duration,
    ) -> StoreFuture<ClaimStatus>;

    /// Keeps a key for `ttl`, and ends any claim on it.
    fn commit(&self, key: &DedupeKey, ttl: Duration) -> StoreFuture<()>;

    /// Ends the claim of `holder`. Another's claim stays, and so does a committed key.
    fn release(&self, key: &DedupeKey, holder: u64) -> StoreFuture<()>;

    /// Where [`for_idempotency_key`](super::DedupeLayer::for_idempotency_key) keeps responses.
    /// Nothing else needs it.
    fn records(&self) -> Option<Arc<dyn RecordStore>> {
        None
    }
}

/// What came of a [claim](DedupeStore::claim).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimStatus {
    /// The caller holds the key.
    Granted,
    /// Another call holds it, and may still fail.
    Taken,
    /// A call with this key has succeeded.
    Committed,
}

impl<S: DedupeStore + ?Sized> DedupeStore for Arc<S> {
    fn claim(
        &self,
        key: &DedupeKey,
        holder: u64,
        lease: Duration,
        ttl: Duration,
    ) -> StoreFuture<ClaimStatus> {
        (**self).claim(key, holder, lease, ttl)
    }

    fn commit(&self, key: &DedupeKey, ttl: Duration) -> StoreFuture<()> {
        (**self).commit(key, ttl)
    }

    fn release(&self, key: &DedupeKey, holder: u64) -> StoreFuture<()> {
        (**self).release(key, holder)
    }

    fn records(&self) -> Option<Arc<dyn RecordStore>> {
        (**self).records()
    }
}

/// The default store. It keeps no claims, since the layer knows all the calls of its own process.
pub(super) struct InMemory {
    committed: Mutex<DedupeCache>,
    responses: MemoryRecords,
}

impl InMemory {
    pub(super) fn new(ttl: Duration, capacity: usize) -> Self {
        const RESPONSE_BYTES: usize = 64 << 20;
        Self {
            committed: Mutex::new(DedupeCache::new(ttl, capacity)),
            responses: MemoryRecords::new(capacity, RESPONSE_BYTES),
        }
    }
}

impl DedupeStore for InMemory {
    fn claim(&self, key: &DedupeKey, _: u64, _: Duration, _: Duration) -> StoreFuture<ClaimStatus> {
        let is_committed = lock(&self.committed).refresh(key, Instant::now().into_std());
        StoreFuture::ready(match is_committed {
            true => ClaimStatus::Committed,
            false => ClaimStatus::Granted,
        })
    }

    fn commit(&self, key: &DedupeKey, _: Duration) -> StoreFuture<()> {
        lock(&self.committed).commit(key.clone(), Instant::now().into_std());
        StoreFuture::ready(())
    }

    fn release(&self, _: &DedupeKey, _: u64) -> StoreFuture<()> {
        StoreFuture::ready(())
    }

    fn records(&self) -> Option<Arc<dyn RecordStore>> {
        Some(Arc::new(self.responses.clone()))
    }
}
