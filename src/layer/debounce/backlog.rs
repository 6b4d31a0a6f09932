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
    util::{Batch, Millis, Tickets, lock, remove_and_shrink},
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
    pub(super) timer: Arc<Timer>,
    pub(super) messages: usize,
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

/// A [`Window`] that can be waited for.
pub(super) struct Timer {
    window: Mutex<Window>,
    closed: Notify,
}

impl Timer {
    pub(super) fn new(window: Window) -> Arc<Self> {
        Arc::new(Self {
            window: Mutex::new(window),
            closed: Notify::new(),
        })
    }

    /// Changes the window, and wakes the waiter if that closed it.
    pub(super) fn update<T>(&self, now: Instant, change: impl FnOnce(&mut Window) -> T) -> T {
        let mut window = lock(&self.window);
        let output = change(&mut window);
        if window.closes_at(now).is_none() {
            self.closed.notify_one();
        }
        output
    }

    pub(super) async fn wait(&self) {
        while let Some(deadline) = self.closes_at() {
            // Either way the window is asked again: a new message may have moved the deadline.
            let _ = timeout_at(deadline, self.closed.notified()).await;
        }
    }

    fn closes_at(&self) -> Option<Instant> {
        lock(&self.window).closes_at(Instant::now())
    }
}

/// Removes a burst from the backlog when it is dropped.
pub(super) struct BurstGuard<R, K: Eq + Hash> {
    pub(super) backlog: Arc<Mutex<Backlog<R, K>>>,
    pub(super) key: K,
    pub(super) timer: Arc<Timer>,
}

impl<R, K: Eq + Hash> BurstGuard<R, K> {
    pub(super) fn log_release(&self) {
        if !tracing::enabled!(target: LOG, tracing::Level::DEBUG) {
            return;
        }
        let waited = lock(&self.timer.window).age(Instant::now());
        let backlog = lock(&self.backlog);
        let mut bursts = backlog.bursts.get(&self.key).into_iter().flatten();
        if let Some(burst) = bursts.find(|burst| Arc::ptr_eq(&burst.timer, &self.timer)) {
            let chat = burst.chat.as_ref().map(tracing::field::display);
            tracing::debug!(target: LOG, chat, messages = burst.messages, waited = %Millis(waited), "passed");
        }
    }
}

impl<R, K: Eq + Hash> Drop for BurstGuard<R, K> {
    fn drop(&mut self) {
        let backlog = &mut *lock(&self.backlog);
        let Some(bursts) = backlog.bursts.get_mut(&self.key) else {
            return;
        };
        if let Some(position) = bursts
            .iter()
            .position(|burst| Arc::ptr_eq(&burst.timer, &self.timer))
        {
            backlog.messages -= bursts.remove(position).messages;
        }
        if bursts.is_empty() {
            remove_and_shrink(&mut backlog.bursts, &self.key);
        }
    }
}
