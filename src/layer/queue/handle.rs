use std::{
    fmt,
    sync::{Arc, Mutex},
};

use super::{QueueMode, lines::Lines};
use crate::{message::Address, util::lock};

/// A view of a [`QueueLayer`](super::QueueLayer)'s lines.
#[derive(Clone)]
pub struct QueueHandle {
    pub(super) mode: QueueMode,
    pub(super) lines: Arc<Mutex<Lines>>,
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
        let lines = lock(&self.lines);
        let line = lines.by_chat.get(address);
        QueueSnapshot {
            mode: self.mode,
            running: line.iter().len(),
            waiting: line.map_or(0, |line| line.waiting()),
        }
    }

    /// All chats together. It takes time in proportion to the busy chats.
    pub fn snapshot(&self) -> QueueSnapshot {
        let lines = lock(&self.lines);
        let waiting = lines.by_chat.values().map(|line| line.waiting()).sum();
        QueueSnapshot {
            mode: self.mode,
            running: lines.by_chat.len(),
            waiting,
        }
    }
}

impl fmt::Debug for QueueHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QueueHandle")
            .field(&self.snapshot())
            .finish()
    }
}
