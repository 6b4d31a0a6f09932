//! Entries as they come from the store, and those of a deep backlog that are left there for now.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{Entry, stored::StoredMessage};
use crate::{
    message::Error,
    state::{FormatError, format::off_runtime},
};

/// The answer to one read.
pub(super) struct Page {
    /// With the id of each.
    pub(super) messages: Vec<(u64, Result<StoredMessage, FormatError>)>,
    /// Whether the store may have later entries.
    pub(super) has_more: bool,
}

impl Page {
    pub(super) async fn decode(entries: Vec<Entry>, limit: usize) -> Result<Self, Error> {
        let (has_more, now) = (entries.len() >= limit, Instant::now());
        let sizes = entries
            .iter()
            .map(|it| it.message.len() + it.progress.len());
        let decode = move |entry: Entry| (entry.id, StoredMessage::read(&entry, now));
        let messages = off_runtime(sizes.sum(), move || {
            entries.into_iter().map(decode).collect()
        });
        Ok(Self {
            messages: messages.await.map_err(Error::new)?,
            has_more,
        })
    }

    pub(super) fn last_id(&self) -> Option<u64> {
        self.messages.last().map(|(id, _)| *id)
    }
}

/// The messages that there was no room for in memory. Of each, only what a `/stop` needs is kept.
#[derive(Default)]
pub(super) struct Overflow {
    senders: BTreeMap<u64, Option<Box<str>>>,
}

impl Overflow {
    pub(super) fn first_id(&self) -> Option<u64> {
        self.senders.keys().next().copied()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.senders.is_empty()
    }

    pub(super) fn push(&mut self, stored: StoredMessage) {
        self.senders.insert(stored.id, stored.sender);
    }

    /// Takes out all that `page`, which starts at the first id, covers. Leaves only those in it.
    pub(super) fn claim(&mut self, page: &mut Page) {
        let end = page.last_id().filter(|_| page.has_more).unwrap_or(u64::MAX);
        page.messages
            .retain(|(id, _)| self.senders.contains_key(id));
        self.senders = self.senders.split_off(&end.saturating_add(1));
    }

    /// Takes out what `command` stops, and gives the ids.
    pub(super) fn stop(&mut self, command: &StoredMessage) -> Vec<u64> {
        let mut stopped = Vec::new();
        if command.is_stop() {
            self.senders.retain(|&id, sender| {
                let is_stopped = command.stops(id, sender.as_deref());
                stopped.extend(is_stopped.then_some(id));
                !is_stopped
            });
        }
        stopped
    }
}
