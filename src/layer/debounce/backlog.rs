use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex},
};

use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::{LOG, window::Window};
use crate::{
    message::Address,
    turn::Turn,
    util::{Batch, Millis, Ticket, Tickets, lock, remove_and_shrink},
};

/// Every burst that has not been handed to the inner service yet.
pub(super) struct Backlog<R, K> {
    /// Oldest first; only the last of a key can still be open.
    pub(super) bursts: HashMap<K, Vec<Burst<R>>>,
    pub(super) messages: usize,
    pub(super) order: Tickets<K>,
}

pub(super) struct Burst<R> {
    pub(super) batch: Batch<R>,
    pub(super) window: Window,
    /// Wakes the burst's gate when the window closes early. It also identifies the burst.
    pub(super) closed: Arc<Notify>,
    pub(super) shape: u128,
    /// The turn of its latest message, if its requests have messages.
    pub(super) turn: Option<Turn>,
    pub(super) chat: Option<Address>,
}

impl<R: Send + 'static> Burst<R> {
    pub(super) fn cancel(&self) {
        self.batch.cancel();
        // Another thread may be making the call just now, too late for the batch to hold it back.
        if let Some(turn) = &self.turn {
            turn.stop();
        }
    }
}

impl<R, K> Default for Backlog<R, K> {
    fn default() -> Self {
        Self {
            bursts: HashMap::new(),
            messages: 0,
            order: Tickets::default(),
        }
    }
}

/// Removes a burst from the backlog when it is dropped.
pub(super) struct BurstGuard<R, K: Eq + Hash> {
    pub(super) backlog: Arc<Mutex<Backlog<R, K>>>,
    pub(super) key: K,
    pub(super) closed: Arc<Notify>,
}

impl<R, K: Eq + Hash> BurstGuard<R, K> {
    /// Waits until the window has closed and the key's earlier requests have been passed on. Later
    /// ones wait until the result is dropped.
    pub(super) async fn wait(self, mut ticket: Ticket<K>) -> (Self, Ticket<K>) {
        let closes_at = |burst: &Burst<R>| burst.window.closes_at(Instant::now());
        while let Some(deadline) = self.read(closes_at).flatten() {
            // Either way the window is asked again: a new message may have moved the deadline.
            let _ = timeout_at(deadline, self.closed.notified()).await;
        }
        ticket.wait().await;
        self.read(|Burst { chat, window, .. }| {
            let (messages, waited) = (window.messages, Millis(window.opened.elapsed()));
            tracing::debug!(target: LOG, chat = chat.as_ref().map(display), messages, %waited, "passed");
        });
        (self, ticket)
    }

    fn read<T>(&self, read: impl FnOnce(&Burst<R>) -> T) -> Option<T> {
        let backlog = lock(&self.backlog);
        let mut bursts = backlog.bursts.get(&self.key)?.iter();
        bursts
            .find(|it| Arc::ptr_eq(&it.closed, &self.closed))
            .map(read)
    }
}

impl<R, K: Eq + Hash> Drop for BurstGuard<R, K> {
    fn drop(&mut self) {
        let backlog = &mut *lock(&self.backlog);
        let Some(bursts) = backlog.bursts.get_mut(&self.key) else {
            return;
        };
        let is_own = |burst: &Burst<R>| Arc::ptr_eq(&burst.closed, &self.closed);
        if let Some(position) = bursts.iter().position(is_own) {
            backlog.messages -= bursts.remove(position).window.messages;
        }
        if bursts.is_empty() {
            remove_and_shrink(&mut backlog.bursts, &self.key);
        }
    }
}
