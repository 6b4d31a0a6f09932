//! Each group's latest messages, as one record.

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;

use super::{LOG, entry::Entry};
use crate::{
    message::{Address, Error, Inbound},
    state::{RecordStore, chat_key, chat_prefix, format},
    turn::while_leased,
    util::debug_fields,
};

const NAMESPACE: &str = "group-context";
const WHAT: &str = "group context";
const KEEP: Duration = Duration::from_secs(24 * 3_600);
const MAX_BYTES: usize = 64 << 10;
/// Under an inbox a chat has one writer. Replicas without one can meet now and then.
const MAX_CONFLICTS: usize = 16;

#[derive(Clone)]
pub(super) struct Log {
    pub(super) store: Arc<dyn RecordStore>,
    pub(super) max_messages: usize,
}

debug_fields!(Log, max_messages);

impl Log {
    pub(super) async fn add(&self, message: &Inbound) -> Result<(), Error> {
        let entry = Entry::of(message);
        self.update(message, |entries| {
            // An edit, or a run after a crash.
            entries.retain(|earlier| !earlier.has_same_ids(&entry));
            entries.push(entry.clone());
            let mut size = 0;
            let newest = entries.iter().rev().take(self.max_messages);
            let kept = newest.take_while(|entry| {
                size += entry.size();
                size <= MAX_BYTES
            });
            let dropped = entries.len() - kept.count();
            entries.drain(..dropped);
        })
        .await
    }

    /// Takes the group's messages for `mention`. Each later run of its turn gets the same ones.
    pub(super) async fn take(&self, mention: &Inbound) -> Result<Vec<Entry>, Error> {
        let checkpoint = |id: &str| format!("{NAMESPACE}/{id}");
        let ids = mention.ids().chain(mention.id().is_none().then_some(""));
        let saved = ids.filter_map(|id| mention.turn().checkpoint(&checkpoint(id)));
        let mut taken: Vec<_> = saved.flat_map(|saved| decode(&saved)).collect();
        if taken.is_empty() {
            let Some(stored) = self.store.get(NAMESPACE, &key(mention)).await? else {
                return Ok(taken);
            };
            taken = decode(&stored);
            let name = checkpoint(mention.id().unwrap_or_default());
            mention.turn().save_checkpoint(&name, stored).await?;
        }
        self.update(mention, |entries| entries.retain(|it| !taken.contains(it)))
            .await?;
        Ok(taken)
    }

    /// Changes the messages of the group that `message` is from.
    pub(super) async fn update(
        &self,
        message: &Inbound,
        change: impl Fn(&mut Vec<Entry>),
    ) -> Result<(), Error> {
        let key = key(message);
        for _ in 0..MAX_CONFLICTS {
            let stored = self.store.get(NAMESPACE, &key).await?;
            let mut entries = stored.as_ref().map(decode).unwrap_or_default();
            change(&mut entries);
            let changed = (!entries.is_empty()).then(|| format::encode(&entries).into());
            if changed == stored {
                return Ok(());
            }
            let swap =
                || (self.store).compare_and_swap(NAMESPACE, &key, stored, changed, Some(KEEP));
            // The chat may have been erased while this process was paused.
            if while_leased(message.turn().journal(), pin!(async { swap().await })).await? {
                return Ok(());
            }
        }
        Err(Error::new("a group's context kept changing"))
    }

    pub(super) async fn erase(&self, chat: &Address) -> Result<(), Error> {
        let prefix = chat_prefix(chat);
        self.store.remove_all(NAMESPACE, &prefix).await.map(drop)
    }
}

/// A message that starts a thread of its own, as each does on Slack, is said in the group itself.
pub(super) fn key(message: &Inbound) -> String {
    let address = message.address();
    let thread = address.thread().unwrap_or_default();
    if !message.ids().any(|id| id == thread) {
        return chat_key(address, message.session());
    }
    let mut group = Address::new(address.channel(), address.chat());
    if let Some(account) = address.account() {
        group = group.with_account(account);
    }
    chat_key(&group, message.session())
}

/// A record that cannot be read must not keep the group from being answered.
fn decode(stored: &Bytes) -> Vec<Entry> {
    format::decode(WHAT, stored).unwrap_or_else(|error| {
        tracing::error!(target: LOG, %error, "a group's earlier messages are lost");
        Vec::new()
    })
}
