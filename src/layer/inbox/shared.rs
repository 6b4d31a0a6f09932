use std::sync::Arc;

use super::{InboxStore, OutageTracker, policy::Policy};
use crate::{
    state::{Lease, StoreFuture},
    util::unique,
};

/// What an inbox's service and its worker share.
#[derive(Clone)]
pub(super) struct Shared {
    pub(super) store: Arc<dyn InboxStore>,
    pub(super) name: Arc<str>,
    pub(super) policy: Policy,
    pub(super) outages: OutageTracker,
}

impl Shared {
    pub(super) fn acquire(&self, holder: u64, limit: usize) -> StoreFuture<Vec<Lease>> {
        let (name, term) = (&self.name, self.policy.lease);
        self.store.acquire(name, holder, unique(), term, limit)
    }
}
