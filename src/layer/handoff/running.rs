//! The turns that the bot is answering, so that a pause can cut one off.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use crate::{
    message::Address,
    turn::Turn,
    util::{lock, remove_and_shrink},
};

/// A chat has at most one, since each holds the chat's ticket.
#[derive(Clone, Default)]
pub(super) struct RunningTurns(Arc<Mutex<HashMap<Address, Turn>>>);

/// On a turn during which a pause has begun.
#[derive(Clone)]
struct Overtaken;

/// Lists a turn while it lives.
pub(super) struct RunningTurn {
    all: RunningTurns,
    chat: Address,
    turn: Turn,
}

impl RunningTurns {
    pub(super) fn add(&self, chat: &Address, turn: &Turn) -> RunningTurn {
        lock(&self.0).insert(chat.clone(), turn.clone());
        RunningTurn {
            all: self.clone(),
            chat: chat.clone(),
            turn: turn.clone(),
        }
    }

    /// Marks the chat's turn, so that its message is relayed when it ends.
    pub(super) fn overtake(&self, chat: &Address) -> Option<Turn> {
        let running = lock(&self.0).get(chat).cloned();
        let running = running.filter(|turn| !turn.is_stopped());
        running.inspect(|turn| turn.insert(Overtaken))
    }
}

impl RunningTurn {
    pub(super) fn was_overtaken(&self) -> bool {
        self.turn.get::<Overtaken>().is_some()
    }
}

impl Drop for RunningTurn {
    fn drop(&mut self) {
        let removed = remove_and_shrink(&mut lock(&self.all.0), &self.chat);
        drop(removed);
    }
}
