//! A layer's settings, and the waiting that they cause.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{
    LOG,
    budget::{Budget, Key},
};
use crate::{
    message::{BoxError, Error, Overloaded, SendError},
    turn::Turn,
    util::{Millis, Ticket, Tickets, lock},
};

type Ask<R, T> = Arc<dyn Fn(&R) -> T + Send + Sync>;

pub(super) struct Pacer<R> {
    pub(super) key: Ask<R, Key>,
    /// Each per-key rate's index in the budget, and the requests that count against it.
    pub(super) rates: Vec<(usize, Ask<R, bool>)>,
    /// The overall rate's index in the budget.
    pub(super) overall: Option<usize>,
    pub(super) is_best_effort: fn(&R) -> bool,
    pub(super) turn: fn(&R) -> Option<&Turn>,
    pub(super) max_wait: Duration,
    pub(super) max_backlog: usize,
    pub(super) budget: Arc<Mutex<Budget>>,
    /// A queue for each key, and under `None` the one for the overall rate.
    pub(super) queues: Tickets<Option<Key>>,
}

impl<R> Clone for Pacer<R> {
    fn clone(&self) -> Self {
        Self {
            key: self.key.clone(),
            rates: self.rates.clone(),
            budget: self.budget.clone(),
            queues: self.queues.clone(),
            ..*self
        }
    }
}

impl<R> Pacer<R> {
    pub(super) fn admit_at_once(&self, key: Key) -> Result<(), Error> {
        let mut budget = lock(&self.budget);
        let wait = budget.held_for(key, Instant::now()).or_else(|| {
            // It must not take the place of a request that is waiting.
            if self.queues.is_free(&None) {
                budget.spend_overall(self.overall).err()
            } else {
                Some(Duration::ZERO)
            }
        });
        wait.map_or(Ok(()), |wait| {
            Err(Error::new(SendError::rate_limited(wait)))
        })
    }

    /// Awaits a call, and holds back the requests that its `Retry-After` applies to.
    pub(super) async fn watch<T, E: Into<BoxError>>(
        &self,
        key: Option<Key>,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        call.await.map_err(Error::new).inspect_err(|error| {
            if let Some(error) = error.find::<SendError>()
                && let Some(wait) = error.retry_after()
                && (key.is_some() || error.is_bot_wide())
            {
                let whose = if error.is_bot_wide() {
                    "all"
                } else {
                    "its key's"
                };
                tracing::debug!(target: LOG, wait = %Millis(wait), "holding {whose} requests back");
                lock(&self.budget).hold(key.filter(|_| !error.is_bot_wide()), wait, Instant::now());
            }
        })
    }
}

/// A request's place in the backlog and in its key's queue.
pub(super) struct Waiter<R> {
    pacer: Arc<Pacer<R>>,
    key: Key,
    ticket: Ticket<Option<Key>>,
    pub(super) since: Instant,
}

impl<R> Waiter<R> {
    pub(super) fn join(pacer: Arc<Pacer<R>>, key: Key) -> Result<Self, Error> {
        let since = Instant::now();
        let mut budget = lock(&pacer.budget);
        budget.sweep(since);
        if budget.waiting >= pacer.max_backlog {
            return Err(Error::new(Overloaded::new(
                "the rate limit's backlog",
                pacer.max_backlog,
            )));
        }
        budget.waiting += 1;
        drop(budget);
        Ok(Self {
            ticket: pacer.queues.take(Some(key)),
            pacer,
            key,
            since,
        })
    }

    pub(super) async fn wait(&mut self, rates: Vec<usize>) -> Result<(), Error> {
        self.ticket.wait().await;
        let (key, overall) = (self.key, self.pacer.overall);
        self.wait_for_holds().await?;
        for rate in rates {
            self.until_allowed(|budget| budget.spend(rate, key)).await;
        }
        // A hold may begin during any wait, and its end must not let everything go at once.
        loop {
            self.wait_for_holds().await?;
            let mut ticket = self.pacer.queues.take(None);
            ticket.wait().await;
            if self.held_for().is_none() {
                self.until_allowed(|budget| budget.spend_overall(overall))
                    .await;
            }
            if self.held_for().is_none() {
                return Ok(());
            }
        }
    }

    fn held_for(&self) -> Option<Duration> {
        lock(&self.pacer.budget).held_for(self.key, Instant::now())
    }

    async fn wait_for_holds(&self) -> Result<(), Error> {
        while let Some(left) = self.held_for() {
            if left > self.pacer.max_wait {
                return Err(Error::new(SendError::rate_limited(left)));
            }
            sleep(left).await;
        }
        Ok(())
    }

    async fn until_allowed(&self, spend: impl Fn(&mut Budget) -> Result<(), Duration>) {
        loop {
            let Err(wait) = spend(&mut lock(&self.pacer.budget)) else {
                return;
            };
            sleep(wait).await;
        }
    }
}

impl<R> Drop for Waiter<R> {
    fn drop(&mut self) {
        lock(&self.pacer.budget).waiting -= 1;
    }
}
