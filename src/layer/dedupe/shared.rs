//! The state of one layer, and its writes to the store.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use tokio::{
    sync::Semaphore,
    time::{Instant, MissedTickBehavior, interval, sleep},
};

use super::{
    ClaimStatus, DedupeConfig, DedupeKey, DedupeStore, LOG,
    table::{Stage, Table},
};
use crate::{
    message::{Address, Error},
    state::StoreFuture,
    util::{RunToEnd, Tickets, detach, lock},
};

/// How long a crashed process keeps its keys.
pub(super) const LEASE: Duration = Duration::from_secs(20);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
/// How often a commit that failed is made again: for about a minute.
const COMMIT_RETRIES: usize = 12;

/// What all the services of one layer share.
#[derive(Clone)]
pub(super) struct Shared {
    pub(super) config: DedupeConfig,
    /// Without one, the committed keys are in the table.
    pub(super) store: Option<Arc<dyn DedupeStore>>,
    /// Without a store, where the HTTP form keeps the responses to idempotency keys.
    #[cfg(feature = "http")]
    pub(super) responses: Arc<std::sync::OnceLock<Arc<dyn crate::state::RecordStore>>>,
    pub(super) table: Arc<Mutex<Table>>,
    pub(super) waiters: Arc<Semaphore>,
    pub(super) order: Tickets<Address>,
}

impl Shared {
    pub(super) fn ttl(&self) -> Duration {
        Duration::from_millis(self.config.ttl_ms)
    }

    /// Remembers `keys`. The result is the write to the store, which ends even if it is dropped.
    pub(super) fn commit(&self, keys: Vec<DedupeKey>, holder: u64) -> RunToEnd {
        let Some(store) = self.store.clone() else {
            let (mut table, now) = (lock(&self.table), Instant::now().into_std());
            for key in keys {
                table.remove(&key, holder);
                table.committed.remember(key, now);
            }
            return RunToEnd::done();
        };
        let (held, ttl) = (self.hold(keys, holder, Stage::Succeeded), self.ttl());
        let commit = move |key: &DedupeKey| store.commit(key, ttl);
        RunToEnd::new(async move {
            let Err(error) = held.write(&commit).await else {
                return;
            };
            let error = format!("{error:#}");
            tracing::warn!(target: LOG, error, "the store failed to commit a dedupe key");
            // The caller need not wait for this. Meanwhile the table knows of the success.
            detach(Box::pin(async move {
                for _ in 0..COMMIT_RETRIES {
                    sleep(RENEWAL_INTERVAL).await;
                    if held.write(&commit).await.is_ok() {
                        return;
                    }
                }
                tracing::error!(target: LOG, "gave up committing a dedupe key; a repeat may be handled again");
            }));
        })
    }

    /// Frees `keys` for a redelivery. The result is as for [`commit`](Self::commit).
    pub(super) fn release(&self, keys: Vec<DedupeKey>, holder: u64) -> RunToEnd {
        let held = self.hold(keys, holder, Stage::Changing);
        let Some(store) = self.store.clone() else {
            return RunToEnd::done();
        };
        RunToEnd::new(async move {
            if let Err(error) = held.write(|key| store.release(key, holder)).await {
                let error = format_args!("{error:#}");
                tracing::warn!(target: LOG, error, "the store failed to release a dedupe key");
            }
        })
    }

    fn hold(&self, keys: Vec<DedupeKey>, holder: u64, stage: Stage) -> HeldKeys {
        let table = self.table.clone();
        lock(&table).set_stage(&keys, holder, stage);
        HeldKeys {
            table,
            keys,
            holder,
        }
    }

    /// Runs until no call is left. It is a task, since a claim can outlive its own caller.
    pub(super) async fn renew_leases(self: Arc<Self>, store: Arc<dyn DedupeStore>) {
        let mut rounds = interval(RENEWAL_INTERVAL);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        rounds.reset();
        loop {
            rounds.tick().await;
            let leases = {
                let mut table = lock(&self.table);
                let leases = table.leases();
                if leases.is_empty() {
                    table.is_renewing = false;
                    return;
                }
                leases
            };
            let renew = |(key, holder): &_| store.claim(key, *holder, LEASE, self.ttl());
            let statuses = join_all(leases.iter().map(renew)).await;
            if let Some(error) = statuses.iter().find_map(|status| status.as_ref().err()) {
                let error = format_args!("{error:#}");
                tracing::warn!(target: LOG, error, "the store failed to renew a dedupe claim");
            }
            if statuses
                .iter()
                .flatten()
                .any(|it| *it == ClaimStatus::Taken)
            {
                tracing::warn!(target: LOG, "a dedupe claim ran out, and another process is handling its request");
            }
        }
    }
}

/// Keys that stay in the table until the store has their new state. Dropping this removes them.
struct HeldKeys {
    table: Arc<Mutex<Table>>,
    keys: Vec<DedupeKey>,
    holder: u64,
}

impl HeldKeys {
    async fn write(&self, write: impl Fn(&DedupeKey) -> StoreFuture<()>) -> Result<(), Error> {
        let writes = join_all(self.keys.iter().map(write));
        writes.await.into_iter().collect()
    }
}

impl Drop for HeldKeys {
    fn drop(&mut self) {
        let mut table = lock(&self.table);
        for key in &self.keys {
            table.remove(key, self.holder);
        }
    }
}
