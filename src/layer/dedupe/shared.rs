//! Claims the keys of a request, for the typed layer and the HTTP ones.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use tokio::{
    sync::Semaphore,
    time::{MissedTickBehavior, interval, sleep, timeout},
};

use super::{
    ClaimStatus, DedupeKey, DedupeStore, LOG,
    claim::{Claim, Reservation},
    running::{Ended, Running, Stage},
};
use crate::{
    message::{Address, Error},
    turn::Turn,
    util::{Tickets, lock, unique},
};

/// How long a crashed process keeps its keys.
const LEASE: Duration = Duration::from_secs(20);
pub(super) const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
/// How often a repeat asks the store about another process's call.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What all the services of one layer share.
#[derive(Clone)]
pub(crate) struct Shared {
    pub(crate) store: Arc<dyn DedupeStore>,
    pub(crate) ttl: Duration,
    pub(crate) release_on_failure: bool,
    /// Whether the store is the default one, which answers at once and has no leases.
    pub(super) is_in_memory: bool,
    pub(super) max_wait: Duration,
    pub(super) waiters: Arc<Semaphore>,
    pub(super) running: Arc<Mutex<Running>>,
    pub(super) order: Tickets<Address>,
}

/// A repeat could not wait for the call that has its key. That call may still fail, so the sender
/// should send the request again later.
#[derive(Clone, Debug, thiserror::Error)]
#[error("an earlier delivery of this request is still being handled, and {0}")]
pub struct StillRunning(&'static str);

/// What came of trying to claim some keys. Dropping it releases them.
pub(crate) struct Attempt {
    /// For each key, whether no other call has it or has had it.
    pub(crate) is_new: Vec<bool>,
    pub(crate) obstacle: Option<Obstacle>,
    reservation: Reservation,
}

/// Why it is not known yet whether a request is a repeat.
pub(crate) enum Obstacle {
    RunningHere(Ended),
    RunningElsewhere,
    StoreFailed(Error),
}

/// What a repeat does about a call in another process.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Elsewhere {
    Wait,
    GiveUp,
}

impl Attempt {
    pub(crate) fn must_wait(&self) -> bool {
        matches!(
            self.obstacle,
            Some(Obstacle::RunningHere(_) | Obstacle::RunningElsewhere)
        )
    }

    /// Whether calls that succeeded have had all of the keys.
    pub(crate) fn is_duplicate(&self) -> bool {
        self.obstacle.is_none() && !self.is_new.contains(&true)
    }

    /// The claim on the new keys, for a call that starts now.
    pub(crate) fn start(self, turn: Option<Turn>) -> Arc<Claim> {
        Claim::new(self.reservation, turn)
    }

    /// Releases the keys, and waits until they can be claimed again.
    pub(crate) async fn release(mut self) {
        self.reservation.release().await;
    }
}

impl Shared {
    /// Claims the keys that are new. It waits for the store, but for no other call.
    pub(crate) async fn try_claim(self: &Arc<Self>, keys: &[DedupeKey]) -> Attempt {
        let holder = unique();
        let mut reservation = Reservation::new(self.clone(), holder);
        let (mut is_new, ended) = lock(&self.running).reserve(keys, holder);
        let mut obstacle = ended.map(Obstacle::RunningHere);
        if obstacle.is_none() {
            let reserved = keys.iter().zip(&is_new).filter(|(_, is_new)| **is_new);
            reservation.keys = reserved.map(|(key, _)| key.clone()).collect();
            let claim = |key| self.store.claim(key, holder, LEASE, self.ttl);
            let statuses = join_all(reservation.keys.iter().map(claim)).await;

            let mut running = lock(&self.running);
            let mut answers = is_new.iter_mut().filter(|is_new| **is_new).zip(statuses);
            reservation.keys.retain(|key| {
                let (is_new, status) = answers.next().expect("each key has an answer");
                match status {
                    Ok(ClaimStatus::Granted) => {}
                    Ok(ClaimStatus::Committed) => *is_new = false,
                    Ok(ClaimStatus::Taken) => {
                        (*is_new, obstacle) = (false, Some(Obstacle::RunningElsewhere));
                    }
                    // The store may have granted it all the same, so it is released like the others.
                    Err(error) => drop(obstacle.get_or_insert(Obstacle::StoreFailed(error))),
                }
                if !*is_new {
                    running.remove(key);
                }
                *is_new
            });
            running.set_stage(&reservation.keys, Stage::Leased);
            if !self.is_in_memory && !running.is_renewing && !reservation.keys.is_empty() {
                running.is_renewing = true;
                tokio::spawn(self.clone().renew_leases());
            }
        }
        Attempt {
            is_new,
            obstacle,
            reservation,
        }
    }

    /// Tries again until no other call is in the way of `attempt`, within the layer's limits.
    pub(crate) async fn wait(
        self: &Arc<Self>,
        keys: &[DedupeKey],
        mut attempt: Attempt,
        elsewhere: Elsewhere,
    ) -> Result<Attempt, StillRunning> {
        if !attempt.must_wait() {
            return Ok(attempt);
        }
        let Ok(_permit) = self.waiters.try_acquire() else {
            return Err(StillRunning("too many repeats are waiting"));
        };
        let waiting = async {
            while attempt.must_wait() {
                let obstacle = attempt.obstacle.take();
                attempt.release().await;
                match obstacle {
                    // Nothing is ever sent, so this waits for the channel to close.
                    Some(Obstacle::RunningHere(mut ended)) => drop(ended.changed().await),
                    _ if elsewhere == Elsewhere::Wait => sleep(POLL_INTERVAL).await,
                    _ => return Err(StillRunning("another process has it")),
                }
                attempt = self.try_claim(keys).await;
            }
            Ok(attempt)
        };
        let too_long = Err(StillRunning("this one has waited too long"));
        timeout(self.max_wait, waiting).await.unwrap_or(too_long)
    }

    /// Runs until no call is left. It is a task, since a claim can outlive its own caller.
    async fn renew_leases(self: Arc<Self>) {
        let mut rounds = interval(RENEWAL_INTERVAL);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        rounds.reset();
        loop {
            rounds.tick().await;
            let leases = {
                let mut running = lock(&self.running);
                let leases = running.leases();
                if leases.is_empty() {
                    running.is_renewing = false;
                    return;
                }
                leases
            };
            let renew = |(key, holder): &_| self.store.claim(key, *holder, LEASE, self.ttl);
            let statuses = join_all(leases.iter().map(renew)).await;
            if let Some(error) = statuses.iter().find_map(|status| status.as_ref().err()) {
                let error = format_args!("{error:#}");
                tracing::warn!(target: LOG, error, "the store failed to renew a dedupe claim");
            }
            if statuses
                .iter()
                .any(|status| matches!(status, Ok(ClaimStatus::Taken)))
            {
                tracing::warn!(
                    target: LOG,
                    "a dedupe claim ran out, and another process is handling its request"
                );
            }
        }
    }
}
