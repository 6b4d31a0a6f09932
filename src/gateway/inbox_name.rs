//! Which inbox is a bot's.
//!
//! An inbox is named `channel@bot` when it is made, and keeps that name. A record says which channel
//! has it now. So a renamed channel moves nothing, and shares its work with a process that still
//! runs under the old name.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::storage::Storage;
use crate::{
    Error,
    inbox::{Backlog, Change, DeadLetter, Entry, InboxStore, Insertion, LeaseUpdate, NewEntry},
    store::{Lease, StoreFuture},
};

const NAMESPACE: &str = "inboxes";
/// Tries of a compare-and-swap. It fails only when another channel of the same bot has succeeded.
const ROUNDS: usize = 64;

pub(super) fn name_of(label: &str, bot_id: Option<&str>) -> String {
    bot_id.map_or_else(|| label.into(), |id| format!("{label}@{id}"))
}

/// `telegram@4242`, for the inbox of that bot under any channel name.
fn bot_of(inbox: &str) -> Option<String> {
    let (label, id) = inbox.split_once('@')?;
    Some(name_of(label.split('/').next()?, Some(id)))
}

/// The roster of the processes that serve an inbox, or all the inboxes of a bot.
pub(super) fn group_of(name: &str, is_whole_bot: bool) -> String {
    format!("{}:{name}", if is_whole_bot { "bot" } else { "inbox" })
}

/// Whether a running process works on the inbox.
pub(super) async fn is_served(storage: &Storage, inbox: &str) -> Result<bool, Error> {
    let whole_bot = bot_of(inbox).map(|bot| group_of(&bot, true));
    for group in whole_bot.into_iter().chain([group_of(inbox, false)]) {
        // A term of zero lists the members without joining.
        if !storage.attend(&group, 0, Duration::ZERO).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The channel that needs an inbox.
#[derive(Clone)]
pub(super) struct Claimant {
    pub(super) label: String,
    /// Whether one id may stand for several bots, as a Twilio account does for its numbers.
    pub(super) shares_id: bool,
    /// The labels of the config's other channels with the same id.
    pub(super) siblings: Vec<String>,
}

/// One element of a bot's record.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Assignment {
    channel: String,
    inbox: String,
}

/// A store in which every inbox name stands for the one that the channel has.
///
/// It looks that up when it is first used, since the store may be unavailable at the start.
#[derive(Clone)]
pub(super) struct OwnInbox {
    storage: Storage,
    claimant: Claimant,
    /// What a new inbox would be called.
    new_name: String,
    name: Arc<OnceCell<String>>,
}

impl OwnInbox {
    pub(super) fn new(storage: Storage, claimant: Claimant, bot_id: Option<&str>) -> Self {
        Self {
            storage,
            new_name: name_of(&claimant.label, bot_id),
            claimant,
            name: Arc::default(),
        }
    }

    async fn name(&self) -> Result<&str, Error> {
        Ok(self.name.get_or_try_init(|| self.claim()).await?)
    }

    /// The roster that tells other processes what this channel serves.
    pub(super) async fn group(&self) -> Result<String, Error> {
        let name = self.name().await?;
        let whole_bot = self.whole_bot().map(|bot| group_of(&bot, true));
        Ok(whole_bot.unwrap_or_else(|| group_of(name, false)))
    }

    /// Whether this channel answers for `inbox` too, as one that its bot had under another name.
    pub(super) fn inherits(&self, inbox: &str) -> bool {
        self.name.get().is_some_and(|own| own != inbox)
            && self
                .whole_bot()
                .is_some_and(|bot| bot_of(inbox) == Some(bot))
    }

    fn with_name<T: Send + 'static>(
        &self,
        request: impl FnOnce(&Storage, &str) -> StoreFuture<T> + Send + 'static,
    ) -> StoreFuture<T> {
        if let Some(name) = self.name.get() {
            return request(&self.storage, name);
        }
        let this = self.clone();
        StoreFuture::new(async move {
            let name = this.name().await?;
            request(&this.storage, name).await
        })
    }

    /// The bot, if all of its inboxes are this channel's.
    fn whole_bot(&self) -> Option<String> {
        let claimant = &self.claimant;
        bot_of(&self.new_name).filter(|_| !claimant.shares_id && claimant.siblings.is_empty())
    }

    async fn claim(&self) -> Result<String, Error> {
        let Some(bot) = bot_of(&self.new_name) else {
            return Ok(self.new_name.clone());
        };
        for _ in 0..ROUNDS {
            let stored = self.storage.get(NAMESPACE, &bot).await?;
            let json = stored.as_deref().unwrap_or_default();
            let recorded: Option<Vec<_>> = serde_json::from_slice(json).ok();
            let mut assignments = match recorded.clone() {
                Some(assignments) => assignments,
                None => self.discover(&bot).await?,
            };
            let name = self.assign(&mut assignments).await?;
            if recorded.as_ref() == Some(&assignments) {
                return Ok(name);
            }
            let record = Some(serde_json::to_vec(&assignments).map_err(Error::new)?.into());
            let storage = &self.storage;
            let swap = storage.compare_and_swap(NAMESPACE, &bot, stored, record, None);
            match swap.await {
                Ok(true) => return Ok(name),
                Ok(false) => {}
                // Go on without the record: a full store gets room only once its backlog is answered.
                Err(error) => {
                    let error = format_args!("{error:#}");
                    tracing::warn!(inbox = name, error, "could not record the channel's inbox");
                    return Ok(name);
                }
            }
        }
        Err(Error::new("others changed the bot's record at every try"))
    }

    /// The inboxes of a bot that has no record, those with a backlog first.
    async fn discover(&self, bot: &str) -> Result<Vec<Assignment>, Error> {
        let names = self.storage.inbox_names().await?.into_iter();
        let mut found: Vec<_> = names
            .filter(|inbox| bot_of(inbox).as_deref() == Some(bot))
            .filter_map(|inbox| {
                let channel = inbox.split_once('@')?.0.to_owned();
                Some(Assignment { channel, inbox })
            })
            .collect();
        let waiting = self.storage.backlog().await?.entries;
        found.sort_by_key(|found| !waiting.contains_key(&found.inbox));
        Ok(found)
    }

    /// Gives the channel the inbox that it had, or else one that it may have had under another
    /// name, or else a new one.
    async fn assign(&self, assignments: &mut Vec<Assignment>) -> Result<String, Error> {
        let label = &self.claimant.label;
        let position = match assignments.iter().position(|it| it.channel == *label) {
            Some(own) => Some(own),
            None => self.first_abandoned(assignments).await?,
        };
        let inbox = match position {
            Some(position) => assignments.remove(position).inbox,
            None => self.unused_name(assignments),
        };
        if self.whole_bot().is_some() {
            // Going back to an earlier name must not lead back to an earlier inbox.
            assignments.clear();
        }
        let own = Assignment {
            channel: label.clone(),
            inbox: inbox.clone(),
        };
        assignments.insert(position.unwrap_or(0).min(assignments.len()), own);
        Ok(inbox)
    }

    async fn first_abandoned(&self, assignments: &[Assignment]) -> Result<Option<usize>, Error> {
        for (position, other) in assignments.iter().enumerate() {
            let is_anothers = self.claimant.siblings.contains(&other.channel)
                || (self.claimant.shares_id && is_served(&self.storage, &other.inbox).await?);
            if !is_anothers {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    /// A sibling that once had this channel's name still has the inbox of that name.
    fn unused_name(&self, assignments: &[Assignment]) -> String {
        let mut name = self.new_name.clone();
        while assignments.iter().any(|taken| taken.inbox == name) {
            name = name.replacen('@', "/new@", 1);
        }
        name
    }
}

impl InboxStore for OwnInbox {
    fn insert(&self, _: &str, entry: NewEntry, capacity: usize) -> StoreFuture<Insertion> {
        self.with_name(move |storage, name| storage.insert(name, entry, capacity))
    }

    fn acquire(
        &self,
        _: &str,
        holder: u64,
        token: u64,
        term: Duration,
        limit: usize,
    ) -> StoreFuture<Vec<Lease>> {
        self.with_name(move |storage, name| storage.acquire(name, holder, token, term, limit))
    }

    fn renew(&self, _: &str, holder: u64, term: Duration) -> StoreFuture<()> {
        self.with_name(move |storage, name| storage.renew(name, holder, term))
    }

    fn leases(&self, _: &str, holder: u64) -> StoreFuture<Vec<Lease>> {
        self.with_name(move |storage, name| storage.leases(name, holder))
    }

    fn read(&self, lease: &Lease, after: u64, limit: usize) -> StoreFuture<Vec<Entry>> {
        self.storage.read(lease, after, limit)
    }

    fn write(&self, lease: &Lease, changes: Vec<Change>, update: LeaseUpdate) -> StoreFuture<bool> {
        self.storage.write(lease, changes, update)
    }

    fn backlog(&self) -> StoreFuture<Backlog> {
        self.storage.backlog()
    }

    fn dead_letters(&self, after: u64, limit: usize) -> StoreFuture<Vec<DeadLetter>> {
        self.storage.dead_letters(after, limit)
    }

    fn replay(&self, id: u64) -> StoreFuture<bool> {
        self.storage.replay(id)
    }

    fn discard(&self, id: u64) -> StoreFuture<bool> {
        self.storage.discard(id)
    }
}
