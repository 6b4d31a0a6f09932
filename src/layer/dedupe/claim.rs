//! Ends a claim: commits its keys or releases them.

use std::{
    mem,
    sync::{Arc, Mutex},
};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use tokio::time::sleep;

use super::{
    DedupeKey, LOG,
    running::Stage,
    shared::{RENEWAL_INTERVAL, Shared},
};
use crate::{
    message::Error,
    state::StoreFuture,
    turn::{OnHandled, Turn},
    util::{RunToEnd, detach, lock},
};

/// How often a commit that failed is made again: for about a minute.
const COMMIT_RETRIES: usize = 12;

/// Keys that are held in this process and in the store. Dropping it releases them.
pub(super) struct Reservation {
    shared: Arc<Shared>,
    holder: u64,
    pub(super) keys: Vec<DedupeKey>,
}

impl Reservation {
    pub(super) fn new(shared: Arc<Shared>, holder: u64) -> Self {
        Self {
            shared,
            holder,
            keys: Vec::new(),
        }
    }

    pub(super) fn release(&mut self) -> RunToEnd {
        let Some(keys) = self.finish(Stage::Changing, |_| {}) else {
            return RunToEnd::done();
        };
        let holder = self.holder;
        RunToEnd::new(async move {
            if let Err(error) = keys
                .write(|shared, key| shared.store.release(key, holder))
                .await
            {
                let error = format_args!("{error:#}");
                tracing::warn!(target: LOG, error, "the store failed to release a dedupe key");
            }
        })
    }

    fn commit(&mut self) -> RunToEnd {
        let commit = |shared: &Shared, key: &DedupeKey| shared.store.commit(key, shared.ttl);
        let shared = self.shared.clone();
        let Some(keys) = self.finish(Stage::Succeeded, |key| drop(commit(&shared, key))) else {
            return RunToEnd::done();
        };
        RunToEnd::new(async move {
            let Err(error) = keys.write(commit).await else {
                return;
            };
            let error = format!("{error:#}");
            tracing::warn!(target: LOG, error, "the store failed to commit a dedupe key");
            // The caller need not wait for this. Meanwhile this process knows of the success.
            detach(Box::pin(async move {
                for _ in 0..COMMIT_RETRIES {
                    sleep(RENEWAL_INTERVAL).await;
                    if keys.write(commit).await.is_ok() {
                        return;
                    }
                }
                tracing::error!(target: LOG, "gave up committing a dedupe key; a repeat may be handled again");
            }));
        })
    }

    /// Gives the keys that the store must be told of. The default store is told at once, by
    /// `in_memory`.
    fn finish(&mut self, stage: Stage, in_memory: impl Fn(&DedupeKey)) -> Option<Finishing> {
        if self.keys.is_empty() {
            return None;
        }
        let finishing = Finishing {
            shared: self.shared.clone(),
            keys: mem::take(&mut self.keys),
        };
        if self.shared.is_in_memory {
            finishing.keys.iter().for_each(in_memory);
            return None;
        }
        lock(&self.shared.running).set_stage(&finishing.keys, stage);
        Some(finishing)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        drop(self.release());
    }
}

/// Keys that this process holds on to until the store has their new state.
struct Finishing {
    shared: Arc<Shared>,
    keys: Vec<DedupeKey>,
}

impl Finishing {
    async fn write(
        &self,
        write: impl Fn(&Shared, &DedupeKey) -> StoreFuture<()>,
    ) -> Result<(), Error> {
        let writes = join_all(self.keys.iter().map(|key| write(&self.shared, key)));
        writes.await.into_iter().collect()
    }
}

impl Drop for Finishing {
    fn drop(&mut self) {
        let mut running = lock(&self.shared.running);
        self.keys.iter().for_each(|key| running.remove(key));
    }
}

/// The keys of a running call.
///
/// A merged call below may share it, and commit it after the request's own caller has gone. If
/// nobody has committed it when the last holder lets go, the call has failed.
pub(crate) struct Claim {
    reservation: Mutex<Reservation>,
    turn: Option<Turn>,
}

impl Claim {
    pub(super) fn new(reservation: Reservation, turn: Option<Turn>) -> Arc<Self> {
        let reservation = Mutex::new(reservation);
        let claim = Arc::new(Self { reservation, turn });
        // From then on nothing may run the message again: no repeat that waits, and none after a crash.
        if let Some(turn) = &claim.turn {
            let claim = Arc::downgrade(&claim);
            turn.on_visible(move || drop(claim.upgrade().map(|claim| claim.settle(true))));
        }
        claim
    }

    /// Says how the call ended. The result is the write to the store, which ends even if dropped.
    pub(crate) fn settle(self: Arc<Self>, succeeded: bool) -> RunToEnd {
        if succeeded {
            return lock(&self.reservation).commit();
        }
        Arc::into_inner(self).map_or_else(RunToEnd::done, |claim| claim.fail())
    }

    fn fail(&self) -> RunToEnd {
        let mut reservation = lock(&self.reservation);
        if reservation.keys.is_empty() {
            return RunToEnd::done();
        }
        if !reservation.shared.release_on_failure
            || self.turn.as_ref().is_some_and(Turn::is_visible)
        {
            return reservation.commit();
        }
        tracing::debug!(target: LOG, "released the key, so that a redelivery is answered");
        // Whoever else has the turn, such as a task that the service spawned, may yet answer it.
        if let Some(turn) = &self.turn {
            let (shared, keys) = (reservation.shared.clone(), reservation.keys.clone());
            turn.on_visible(move || {
                for key in &keys {
                    let commit = shared.store.commit(key, shared.ttl);
                    drop(commit.or_warn("commit a dedupe key"));
                }
            });
        }
        reservation.release()
    }
}

impl OnHandled for Claim {
    fn handled(&self) -> BoxFuture<'static, ()> {
        lock(&self.reservation).commit().boxed()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        drop(self.fail());
    }
}
