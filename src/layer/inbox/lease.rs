//! How long a worker can be sure of its chats without asking the store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{sync::Notify, time::Instant};

use crate::state::Lease;

/// The term that all of a worker's leases share.
///
/// After a store has taken a renewal, it gives the chats to nobody else for a whole term. So for a
/// term from the moment that the holder asked, its own clock proves that it still holds them.
pub(super) struct Term {
    since: Instant,
    /// Nanoseconds from `since`. It is read for each delta that comes during a send.
    certain_for: AtomicU64,
    renewed: Notify,
}

impl Term {
    /// It is not certain until its first renewal.
    pub(super) fn new() -> Self {
        Self {
            since: Instant::now(),
            certain_for: AtomicU64::new(0),
            renewed: Notify::new(),
        }
    }

    pub(super) fn is_certain(&self) -> bool {
        self.since.elapsed().as_nanos() < u128::from(self.certain_for.load(Ordering::Acquire))
    }

    pub(super) fn renew(&self, asked_at: Instant, length: Duration) {
        // A tenth of the term is left as a margin, for a store whose clock is fast and for a send
        // that is already on its way.
        let end = (asked_at - self.since).saturating_add(length - length / 10);
        let nanos = end.as_nanos().try_into().unwrap_or(u64::MAX);
        self.certain_for.store(nanos, Ordering::Release);
        self.renewed.notify_waiters();
    }
}

/// A lease, and whether its holder can be sure of it.
pub(super) struct LeaseClock {
    pub(super) lease: Lease,
    term: Arc<Term>,
    is_lost: AtomicBool,
}

impl LeaseClock {
    pub(super) fn new(lease: Lease, term: Arc<Term>) -> Self {
        Self {
            lease,
            term,
            is_lost: AtomicBool::new(false),
        }
    }

    pub(super) fn is_certain(&self) -> bool {
        // In this order, since a lease is marked as lost before the term is renewed.
        self.term.is_certain() && !self.is_lost.load(Ordering::Acquire)
    }

    /// Resolves once the lease is certain, and so never if it is lost.
    pub(super) async fn certain(&self) {
        loop {
            let renewed = self.term.renewed.notified();
            if self.is_certain() {
                return;
            }
            renewed.await;
        }
    }

    pub(super) fn lose(&self) {
        self.is_lost.store(true, Ordering::Release);
    }
}
