//! Takes a chat out of the inboxes, and has its holders drop its turns.

use std::{collections::HashSet, time::Duration};

use tokio::time::{Instant, sleep};

use super::{ChatBacklog, InboxStore, LOG};
use crate::{
    message::{Address, Error},
    state::{chat_key, chat_prefix},
    util::{after, unique},
};

const PAGE: usize = 256;
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// What [`erase_chat`] has found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ErasedMessages {
    /// The messages that were waiting, or being answered.
    pub entries: u64,
    /// The messages that had been given up.
    pub dead_letters: u64,
    /// Whether a process may have been working on the chat.
    pub was_busy: bool,
}

/// Removes the messages and dead letters of `chat` and its threads from every inbox of `store`, and
/// waits until the processes that work on them have dropped their turns. A message that arrives
/// meanwhile is removed too. A redelivery is still recognised.
///
/// It waits for at most `term`, which should be the inboxes' [lease](super::InboxLayer::with_lease):
/// a process that is silent for so long checks its lease before it sends or writes again.
pub async fn erase_chat(
    store: &dyn InboxStore,
    chat: &Address,
    term: Duration,
) -> Result<ErasedMessages, Error> {
    let (prefix, mut erased) = (chat_prefix(chat), ErasedMessages::default());
    let (mut told, mut deadline) = (HashSet::new(), None);
    loop {
        let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let found = all_chats(store, &prefix).await?;
        if found.is_empty() {
            break;
        }
        for backlog in found {
            erased.entries += backlog.entries;
            erased.dead_letters += backlog.dead_letters;
            erased.was_busy |= backlog.entries > 0 || backlog.dead_letters == 0;
            // Telling a holder again would keep it from releasing the chat.
            let is_new = told.insert(backlog.chat.clone());
            if is_new || is_late || backlog.entries + backlog.dead_letters > 0 {
                store.erase(&backlog.chat, (!is_late).then(unique)).await?;
            }
        }
        if is_late {
            tracing::warn!(target: LOG, "a process did not give up an erased chat in time");
            break;
        }
        deadline.get_or_insert_with(|| after(Instant::now(), term));
        sleep(POLL_INTERVAL).await;
    }
    if told.is_empty() {
        // A store that an earlier release wrote is upgraded by this, and then forgets more.
        store.erase(&chat_key(chat, None), Some(unique())).await?;
    }
    Ok(erased)
}

async fn all_chats(store: &dyn InboxStore, prefix: &str) -> Result<Vec<ChatBacklog>, Error> {
    let mut all = Vec::<ChatBacklog>::new();
    loop {
        let after = all.last().map(|last| &*last.chat);
        let page = store.chats(prefix, after, PAGE).await?;
        let is_last = page.len() < PAGE;
        all.extend(page);
        if is_last {
            return Ok(all);
        }
    }
}
