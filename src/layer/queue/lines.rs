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
pub(super) struct Lines {
    pub(super) by_chat: HashMap<Address, Line>,
    pub(super) turns: usize,
    pub(super) next_number: u64,
    pub(super) order: Tickets<Address>,
}

/// One chat's turns; the first is running.
#[derive(Default)]
pub(super) struct Line {
    pub(super) entries: Vec<Entry>,
    pub(super) overflow_reported: bool,
}

pub(super) struct Entry {
    pub(super) number: u64,
    pub(super) sender: Arc<str>,
    pub(super) session: Option<Box<str>>,
    /// Plain talk, with no command or directive, which more talk may join.
    pub(super) is_plain: bool,
    /// It has something for the model to answer.
    pub(super) is_talk: bool,
    pub(super) batch: Batch<Inbound>,
    /// One for each of its messages.
    pub(super) turns: Vec<Turn>,
}

impl Entry {
    fn may_be_stopped_by(&self, message: &Inbound) -> bool {
        !message.is_group() || message.is_from_owner() || *self.sender == *message.sender().id()
    }

    /// Says whether it had not been stopped before.
    fn stop(&self) -> bool {
        let was_going = self.turns.iter().any(|turn| !turn.is_stopped());
        self.batch.cancel();
        self.turns.iter().for_each(Turn::stop);
        was_going
    }
}

impl Line {
    pub(super) fn waiting(&self) -> usize {
        self.entries
            .iter()
            .skip(1)
            .map(|entry| entry.turns.iter().filter(|turn| !turn.is_stopped()).count())
            .sum()
    }

    /// Stops all that the sender of `message` may stop, and says whether that was anything.
    pub(super) fn stop_for(&self, message: &Inbound) -> bool {
        let theirs = self
            .entries
            .iter()
            .filter(|entry| entry.may_be_stopped_by(message));
        theirs.fold(false, |any, entry| entry.stop() | any)
    }

    pub(super) fn stop_running(&self) {
        if let Some(running) = self.entries.first() {
            running.stop();
        }
    }

    /// Stops the running turn without cancelling its message, which still belongs in the history.
    /// A command, or talk that has not begun, would be lost, so those are left alone.
    pub(super) fn interrupt_for(&self, message: &Inbound) {
        if let Some(running) = self
            .entries
            .first()
            .filter(|entry| entry.is_talk && entry.batch.is_called())
            .filter(|entry| entry.may_be_stopped_by(message))
        {
            tracing::debug!(target: LOG, chat = %message.address(), "interrupted the running turn");
            running.turns.iter().for_each(Turn::interrupt);
        }
    }

    /// The sender's waiting turn, unless a command has come since, which talk must not overtake.
    /// With `even_first`, the turn at the front counts too if it has not begun.
    pub(super) fn collecting_for(
        &mut self,
        message: &Inbound,
        even_first: bool,
    ) -> Option<&mut Entry> {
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

/// A turn's entry in its line, removed on drop.
pub(super) struct Listing {
    pub(super) lines: Arc<Mutex<Lines>>,
    pub(super) chat: Address,
    pub(super) number: u64,
}

impl Drop for Listing {
    fn drop(&mut self) {
        let lines = &mut *lock(&self.lines);
        let Some(line) = lines.by_chat.get_mut(&self.chat) else {
            return;
        };
        line.entries.retain(|entry| entry.number != self.number);
        line.overflow_reported = false;
        lines.turns -= 1;
        if line.entries.is_empty() {
            remove_and_shrink(&mut lines.by_chat, &self.chat);
        }
    }
}
