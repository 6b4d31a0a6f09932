use std::{future::poll_fn, sync::Arc, time::Duration};

use futures::FutureExt;

use super::{DedupeKey, DedupeStore};
use crate::{
    message::{Address, Turn},
    store::StoreFuture,
    util::{RunToEnd, Tickets},
};

/// What all the services of one layer share.
#[derive(Clone)]
pub(super) struct Ledger {
    pub(super) store: Arc<dyn DedupeStore>,
    pub(super) ttl: Duration,
    pub(super) release_on_failure: bool,
    pub(super) order: Tickets<Address>,
}

impl Ledger {
    fn commit(&self, key: &DedupeKey) -> RunToEnd {
        self.store
            .commit(key, self.ttl)
            .or_warn("commit a dedupe key")
    }

    fn release(&self, key: &DedupeKey) -> RunToEnd {
        self.store.release(key).or_warn("release a dedupe key")
    }
}

/// A claim that the store has been asked for. If it is dropped, a claim that comes late is released.
pub(super) struct Application {
    ledger: Arc<Ledger>,
    key: DedupeKey,
    turn: Option<Turn>,
    answer: Option<StoreFuture<bool>>,
}

impl Application {
    pub(super) fn new(ledger: Arc<Ledger>, key: DedupeKey, turn: Option<Turn>) -> Self {
        let answer = Some(ledger.store.claim(&key, ledger.ttl));
        Self {
            ledger,
            key,
            turn,
            answer,
        }
    }

    /// The claim, `None` for a repeat, or `Err` if the store needs time.
    pub(super) fn decided(mut self) -> Result<Option<Claim>, Self> {
        match self.answer.as_ref().and_then(StoreFuture::known) {
            Some(&granted) => Ok(self.conclude(granted)),
            None => Err(self),
        }
    }

    /// The claim, or `None` for a repeat.
    pub(super) async fn decision(mut self) -> Option<Claim> {
        let answer = self.answer.as_mut()?;
        let granted = poll_fn(|cx| answer.poll_unpin(cx))
            .await
            .unwrap_or_else(|error| {
                tracing::warn!(
                    error = format_args!("{error:#}"),
                    "the store failed to claim a dedupe key; letting it pass"
                );
                true
            });
        self.conclude(granted)
    }

    fn conclude(&mut self, granted: bool) -> Option<Claim> {
        self.answer = None;
        granted.then(|| Claim {
            ledger: self.ledger.clone(),
            key: Some(self.key.clone()),
            turn: self.turn.take(),
        })
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        if let Some(answer) = self.answer.take() {
            let (ledger, key) = (self.ledger.clone(), self.key.clone());
            drop(RunToEnd::new(async move {
                if matches!(answer.await, Ok(true)) {
                    ledger.release(&key).await;
                }
            }));
        }
    }
}

/// A key in flight. Dropping it counts as a failure.
pub(super) struct Claim {
    ledger: Arc<Ledger>,
    key: Option<DedupeKey>,
    turn: Option<Turn>,
}

impl Claim {
    pub(super) fn settle(&mut self, succeeded: bool) -> RunToEnd {
        let Some(key) = self.key.take() else {
            return RunToEnd::done();
        };
        if succeeded
            || !self.ledger.release_on_failure
            || self.turn.as_ref().is_some_and(Turn::is_visible)
        {
            return self.ledger.commit(&key);
        }
        tracing::debug!("released the key, so that a redelivery is answered");
        let released = self.ledger.release(&key);
        // A message that was merged lives on in the others' turn, and may yet be answered there.
        if let Some(turn) = self.turn.take() {
            let ledger = self.ledger.clone();
            turn.on_visible(move || drop(ledger.commit(&key)));
        }
        released
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        drop(self.settle(false));
    }
}
