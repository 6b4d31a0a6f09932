//! Claims the keys of a request, for the typed layer and the HTTP ones.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::{
    ClaimStatus, DedupeKey,
    claim::Claim,
    shared::{LEASE, Shared},
    table::{Settled, Stage},
};
use crate::{message::Error, turn::Turn, util::lock};

/// A repeat could not wait for the call that has its key. That call may still fail, so the sender
/// should send the request again later.
#[derive(Clone, Debug, thiserror::Error)]
#[error("an earlier delivery of this request is still being handled, and {0}")]
pub struct StillRunning(&'static str);

/// The result of trying to claim some keys. Dropping it releases them.
pub(super) struct PendingClaim {
    /// For each key, whether no other call has it or has had it.
    pub(super) is_new: Vec<bool>,
    /// The store failed, so the keys that count as new may be repeats.
    pub(super) store_error: Option<Error>,
    /// The claim on the new keys.
    pub(super) claim: Claim,
    conflict: Option<Conflict>,
}

/// A running call that holds one of the keys.
enum Conflict {
    ThisProcess(Settled),
    OtherProcess,
}

impl PendingClaim {
    /// Claims the new keys in this process. Without a store, that is all there is to do.
    pub(super) fn reserve(shared: &Arc<Shared>, keys: &[DedupeKey], turn: Option<&Turn>) -> Self {
        let mut table = lock(&shared.table);
        let (is_new, running) = table.reserve(keys, turn.filter(|_| shared.store.is_none()));
        let is_reserved = |(_, is_new): &(_, &bool)| **is_new && running.is_none();
        let reserved = keys.iter().zip(&is_new).filter(is_reserved);
        let claim = Claim {
            shared: shared.clone(),
            holder: table.holder,
            keys: reserved.map(|(key, _)| key.clone()).collect(),
            turn: turn.cloned(),
            call: None,
        };
        Self {
            is_new,
            store_error: None,
            claim,
            conflict: running.map(Conflict::ThisProcess),
        }
    }

    /// Claims the new keys. It waits for the store, but for no other call.
    pub(super) async fn new(shared: &Arc<Shared>, keys: &[DedupeKey], turn: Option<&Turn>) -> Self {
        let mut pending = Self::reserve(shared, keys, turn);
        let Some(store) = shared.store.as_ref().filter(|_| !pending.must_wait()) else {
            return pending;
        };
        let (holder, keys) = (pending.claim.holder, &mut pending.claim.keys);
        let claim = |key| store.claim(key, holder, LEASE, shared.ttl());
        let statuses = join_all(keys.iter().map(claim)).await;

        let mut table = lock(&shared.table);
        let mut answers = pending.is_new.iter_mut().filter(|it| **it).zip(statuses);
        keys.retain(|key| {
            let (is_new, status) = answers.next().expect("each key has an answer");
            match status {
                Ok(ClaimStatus::Granted) => {}
                Ok(ClaimStatus::Committed) => *is_new = false,
                Ok(ClaimStatus::Taken) => {
                    (*is_new, pending.conflict) = (false, Some(Conflict::OtherProcess));
                }
                // The store may have granted it all the same, so it is released like the others.
                Err(error) => pending.store_error = Some(error),
            }
            if !*is_new {
                table.remove(key, holder);
            }
            *is_new
        });
        table.set_stage(keys, holder, Stage::Leased);
        if !table.is_renewing && !keys.is_empty() {
            table.is_renewing = true;
            tokio::spawn(shared.clone().renew_leases(store.clone()));
        }
        pending
    }

    pub(super) fn must_wait(&self) -> bool {
        self.conflict.is_some()
    }

    /// Whether calls that succeeded have had all of the keys.
    pub(super) fn is_duplicate(&self) -> bool {
        !self.must_wait() && !self.is_new.contains(&true)
    }

    /// Tries again until no running call holds any of `keys`, within the layer's limits.
    ///
    /// While another process holds one, it asks the store every `poll`, or gives up without that.
    pub(super) async fn wait(
        mut self,
        keys: &[DedupeKey],
        poll: Option<Duration>,
    ) -> Result<Self, StillRunning> {
        if !self.must_wait() {
            return Ok(self);
        }
        let (shared, turn) = (self.claim.shared.clone(), self.claim.turn.clone());
        let Ok(_permit) = shared.waiters.try_acquire() else {
            return Err(StillRunning("too many repeats are waiting"));
        };
        let waiting = async {
            while let Some(conflict) = self.conflict.take() {
                self.claim.settle(false).await;
                match (conflict, poll) {
                    (Conflict::ThisProcess(mut settled), _) => drop(settled.changed().await),
                    (Conflict::OtherProcess, Some(interval)) => sleep(interval).await,
                    _ => return Err(StillRunning("another process has it")),
                }
                self = Self::new(&shared, keys, turn.as_ref()).await;
            }
            Ok(self)
        };
        let too_long = Err(StillRunning("this one has waited too long"));
        let limit = Duration::from_millis(shared.config.max_wait_ms);
        timeout(limit, waiting).await.unwrap_or(too_long)
    }
}
