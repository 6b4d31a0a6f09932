use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use super::LOG;
use crate::{
    message::{Address, Inbound},
    turn::Turn,
    util::{Batch, Tickets, lock, remove_and_shrink},
};

/// The turns of every busy chat.
#[derive(Default)]
pub(super) struct Chats {
    pub(super) by_chat: HashMap<Address, ChatQueue>,
    pub(super) turns: usize,
    pub(super) next_number: u64,
    pub(super) order: Tickets<Address>,
}

/// One chat's turns; the first is running.
#[derive(Default)]
pub(super) struct ChatQueue {
    pub(super) entries: Vec<QueuedTurn>,
    pub(super) overflow_reported: bool,
}

pub(super) struct QueuedTurn {
    pub(super) number: u64,
    pub(super) sender: Arc<str>,
    pub(super) session: Option<Box<str>>,
    /// It has no command or directive, so more such messages may join it.
    pub(super) is_plain: bool,
    /// It has something for the model to answer.
    pub(super) is_talk: bool,
    pub(super) is_send: bool,
    pub(super) can_be_stopped: bool,
    pub(super) batch: Batch<Inbound>,
    /// One for each of its messages.
    pub(super) turns: Vec<Turn>,
}

impl QueuedTurn {
    fn may_be_stopped_by(&self, message: &Inbound) -> bool {
        let is_own = *self.sender == *message.sender().id();
        self.can_be_stopped && (!message.is_group() || message.is_from_owner() || is_own)
    }

    /// Stops the turn, and says whether it was still going.
    fn stop(&self) -> bool {
        let was_going = self.turns.iter().any(|turn| !turn.is_stopped());
        self.batch.cancel();
        self.turns.iter().for_each(Turn::stop);
        was_going
    }
}

impl ChatQueue {
    pub(super) fn waiting(&self) -> usize {
        self.count_waiting(|_| true)
    }

    /// How many wait that share a limit with `message`. Sends have their own, so that neither they
    /// nor people's messages can crowd the others out.
    pub(super) fn waiting_like(&self, message: &Inbound) -> usize {
        self.count_waiting(|entry| entry.is_send == message.is_send())
    }

    fn count_waiting(&self, counts: impl Fn(&QueuedTurn) -> bool) -> usize {
        self.entries
            .iter()
            .skip(1)
            .filter(|entry| counts(entry))
            .map(|entry| entry.turns.iter().filter(|turn| !turn.is_stopped()).count())
            .sum()
    }

    /// Stops each turn that the sender of `message` may stop, and says whether there was one.
    pub(super) fn stop_for(&self, message: &Inbound) -> bool {
        let theirs = self
            .entries
            .iter()
            .filter(|entry| entry.may_be_stopped_by(message));
        theirs.fold(false, |any, entry| entry.stop() | any)
    }

    pub(super) fn stop_running(&self) {
        if let Some(running) = self.entries.first().filter(|it| it.can_be_stopped) {
            running.stop();
        }
    }

    /// Stops the running turn without cancelling its message, which still belongs in the history.
    /// A command, or a turn that has not begun, would be lost, so those are left alone.
    pub(super) fn interrupt_for(&self, message: &Inbound) {
        if let Some(running) = self.entries.first()
            && running.is_talk
            && running.batch.is_called()
            && running.may_be_stopped_by(message)
        {
            tracing::debug!(target: LOG, chat = %message.address(), "interrupted the running turn");
            running.turns.iter().for_each(Turn::interrupt);
        }
    }

    /// The sender's waiting turn, unless a command has come since, which `message` must not overtake.
    /// With `even_first`, the turn at the front counts too if it has not begun.
    pub(super) fn collecting_for(
        &mut self,
        message: &Inbound,
        even_first: bool,
    ) -> Option<&mut QueuedTurn> {
        let waiting = self
            .entries
            .iter_mut()
            .skip(usize::from(!even_first))
            .rev()
            .take_while(|entry| entry.is_plain);
        waiting.into_iter().find(|entry| {
            *entry.sender == *message.sender().id() && entry.session.as_deref() == message.session()
        })
    }
}

/// Removes a turn from its chat's queue on drop.
pub(super) struct QueuedTurnGuard {
    pub(super) chats: Arc<Mutex<Chats>>,
    pub(super) chat: Address,
    pub(super) number: u64,
}

impl Drop for QueuedTurnGuard {
    fn drop(&mut self) {
        let chats = &mut *lock(&self.chats);
        let Some(queue) = chats.by_chat.get_mut(&self.chat) else {
            return;
        };
        queue.entries.retain(|entry| entry.number != self.number);
        queue.overflow_reported = false;
        chats.turns -= 1;
        if queue.entries.is_empty() {
            remove_and_shrink(&mut chats.by_chat, &self.chat);
        }
    }
}
