use std::{collections::BTreeSet, sync::Arc, time::SystemTime};

use super::{
    history::{Exchange, History},
    truncation::Truncation,
};
use crate::{
    message::{Answerer, Message, Settings},
    turn::Totals,
    util::unique,
};

/// All that is kept of a session.
#[derive(Clone, Debug, Default)]
pub struct SessionState {
    pub(super) revision: u64,
    pub(super) history: History,
    pub(super) settings: Settings,
    pub(super) totals: Totals,
    /// Names the session to a provider's cache. It is random, since a hash of a chat's id or a phone
    /// number can be reversed by trying them all.
    pub(super) cache_key: Option<Arc<str>>,
    pub(super) context_tokens: Option<u64>,
    pub(super) truncation: Option<Truncation>,
    pub(super) compactions: u32,
    /// Tells a turn that began before a `/new` that its session is gone.
    pub(super) resets: u64,
    pub(super) last_answerer: Option<Answerer>,
    /// The standing notes of the last turn, which the next turn does not repeat.
    pub(super) last_note: Option<String>,
    /// Keeps a turn that an inbox resumes from entering the history twice.
    pub(super) last_message_id: Option<Arc<str>>,
    pub(super) last_message_at: Option<SystemTime>,
    pub(super) updated_at: Option<SystemTime>,
    pub(super) loaded: Option<Arc<Loaded>>,
}

/// What a store that keeps parts had when a state was read from it. It shares the state's messages.
#[derive(Debug)]
pub(super) struct Loaded {
    pub(super) stamp: u64,
    /// Every stored part.
    pub(super) names: BTreeSet<String>,
    pub(super) summary: Option<String>,
    pub(super) exchanges: Vec<LoadedExchange>,
}

#[derive(Debug)]
pub(super) struct LoadedExchange {
    pub(super) number: u64,
    pub(super) exchange: Exchange,
    /// The parts that it refers to.
    pub(super) media: Vec<String>,
}

impl SessionState {
    /// The history as the model reads it, oldest first.
    pub fn messages(&self) -> impl Iterator<Item = Message> {
        self.history.messages()
    }

    /// The summary of the older history. If there is one, the first [message](Self::messages) has it.
    pub fn summary(&self) -> Option<&str> {
        self.history.summary.as_deref()
    }

    /// When a layer last saved it.
    pub fn updated_at(&self) -> Option<SystemTime> {
        self.updated_at
    }

    /// How many times a layer has saved it.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.history.size()
    }
}

pub(super) fn new_cache_key() -> Arc<str> {
    format!("{:016x}{:016x}", unique(), unique()).into()
}
