use std::sync::{Arc, Mutex};

use super::{QueueMode, chats::Chats};
use crate::{
    message::Address,
    util::{debug_fields, lock},
};

/// A view of a [`QueueLayer`](super::QueueLayer)'s queues.
#[derive(Clone)]
pub struct QueueHandle {
    pub(super) mode: QueueMode,
    pub(super) chats: Arc<Mutex<Chats>>,
}

/// What is in the queue at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueSnapshot {
    /// The queue's mode.
    pub mode: QueueMode,
    /// Turns that are running.
    pub running: usize,
    /// Messages that wait behind them.
    pub waiting: usize,
}

impl QueueHandle {
    /// One chat.
    pub fn chat(&self, address: &Address) -> QueueSnapshot {
        let chats = lock(&self.chats);
        let queue = chats.by_chat.get(address);
        QueueSnapshot {
            mode: self.mode,
            running: queue.iter().len(),
            waiting: queue.map_or(0, |queue| queue.waiting()),
        }
    }

    /// All chats together. It takes time in proportion to the busy chats.
    pub fn snapshot(&self) -> QueueSnapshot {
        let chats = lock(&self.chats);
        let waiting = chats.by_chat.values().map(|queue| queue.waiting()).sum();
        QueueSnapshot {
            mode: self.mode,
            running: chats.by_chat.len(),
            waiting,
        }
    }
}

debug_fields!(QueueHandle, mode);
