use std::{sync::Arc, time::Duration};

use super::DedupeKey;
use crate::state::{RecordStore, StoreFuture};

/// Keeps dedupe keys where other processes, and later ones, can see them.
///
/// A key is absent, claimed by one holder, or committed. A claim is a short lease, so that the
/// claims of a process that has crashed run out by themselves.
#[auto_impl::auto_impl(Arc)]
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
