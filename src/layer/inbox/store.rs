use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;

use super::format;
use crate::{
    message::Inbound,
    state::{FormatError, Lease, StoreFuture},
    util::{DedupeKey, debug_fields},
};

/// Keeps the messages of any number of named inboxes, each chat's in order, and leases the chats
/// out.
///
/// Each method is one atomic step, which [starts at the call](crate::store#when-a-request-starts)
/// and is durable when its answer comes. Times are the store's own, and do not go back if its
/// machine's clock does.
///
/// A chat exists while it has entries or a lease. It is *due* once its wait, or its holder's term,
/// has run out. A new entry makes a chat without a lease due at once. A lease stays good until
/// another holder takes the chat.
///
/// A holder has one term for all its leases in an inbox. The term runs down only while the store is
/// in use: the time between two calls of [`acquire`](Self::acquire) counts for at most a fifth of
/// it, or for 200 ms if that is more. So a holder loses nothing while the store is down.
#[auto_impl::auto_impl(Arc)]
pub trait InboxStore: Send + Sync + 'static {
    /// Appends an entry to its chat, unless its key is known, its [`Share`] is used up, or the
    /// inbox has `capacity` entries. The first of these that holds is the answer.
    ///
    /// Its id is above every id that the store has given.
    fn insert(&self, inbox: &str, entry: NewEntry, capacity: usize) -> StoreFuture<Insertion>;

    /// Leases up to `limit` chats to `holder`: those whose holder's term has run out, and then the
    /// longest due.
    ///
    /// Also returns each chat that `holder` already leases and that got a new entry since the last
    /// call. Each such chat is reported once. A call that returns any lease also
    /// [renews](Self::renew) the holder's `term`.
    ///
    /// A chat that the holder has already keeps its token; any other gets `token`. A store that
    /// keeps sessions too names itself as the [issuer](Lease::with_issuer) of each lease.
    fn acquire(
        &self,
        inbox: &str,
        holder: u64,
        token: u64,
        term: Duration,
        limit: usize,
    ) -> StoreFuture<Vec<Lease>>;

    /// Makes all the leases of `holder` last for `term` from now, at a cost that does not grow with
    /// their number.
    fn renew(&self, inbox: &str, holder: u64, term: Duration) -> StoreFuture<()>;

    /// All the leases of `holder`, in any order.
    fn leases(&self, inbox: &str, holder: u64) -> StoreFuture<Vec<Lease>>;

    /// The chat's first `limit` entries with an id above `after`.
    fn read(&self, lease: &Lease, after: u64, limit: usize) -> StoreFuture<Vec<Entry>>;

    /// If the chat's token is still that of `lease`, makes the changes in order and applies
    /// `update`. Says whether it did. A change to an entry that the chat lacks is skipped.
    fn write(&self, lease: &Lease, changes: Vec<Change>, update: LeaseUpdate) -> StoreFuture<bool>;

    /// Counts what all the inboxes hold.
    fn backlog(&self) -> StoreFuture<Backlog>;

    /// The first `limit` dead letters with an id above `after`.
    fn dead_letters(&self, after: u64, limit: usize) -> StoreFuture<Vec<DeadLetter>>;

    /// Makes a dead letter the newest entry of its chat, and says whether there was one.
    fn replay(&self, id: u64) -> StoreFuture<bool>;

    /// Forgets a dead letter, and says whether there was one.
    fn discard(&self, id: u64) -> StoreFuture<bool>;

    /// Up to `limit` chats that exist or have dead letters, each summed over all the inboxes. They
    /// are paged by name, as in [`RecordStore::list`](crate::store::RecordStore::list).
    ///
    /// This and the next two are for listing, exporting and erasing chats. By default they fail.
    fn chats(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> StoreFuture<Vec<ChatBacklog>> {
        let _ = (prefix, after, limit);
        StoreFuture::unsupported("InboxStore::chats")
    }

    /// The chat's first `limit` entries and dead letters with an id above `after`, in any inbox.
    fn messages(&self, chat: &str, after: u64, limit: usize) -> StoreFuture<Vec<KeptMessage>> {
        let _ = (chat, after, limit);
        StoreFuture::unsupported("InboxStore::messages")
    }

    /// Forgets the chat's entries and dead letters in every inbox, but not their keys.
    ///
    /// A lease on it gets `token`, and is reported to its holder as if it had a new entry. So the
    /// holder drops its turns, and shows that by releasing the chat. With `None` the lease ends.
    fn erase(&self, chat: &str, token: Option<u64>) -> StoreFuture<()> {
        let _ = (chat, token);
        StoreFuture::unsupported("InboxStore::erase")
    }
}

/// What [`InboxStore::insert`] stores.
#[derive(Clone)]
#[non_exhaustive]
pub struct NewEntry {
    /// The name of its chat.
    pub chat: String,
    /// The message.
    pub message: Bytes,
    /// What a redelivery has in common with it, and how long the inbox remembers that.
    pub key: Option<(DedupeKey, Duration)>,
    /// Whose share of the inbox it takes.
    pub share: Option<Share>,
}

impl NewEntry {
    /// An entry that is never taken for a redelivery.
    pub fn new(chat: impl Into<String>, message: impl Into<Bytes>) -> Self {
        Self {
            chat: chat.into(),
            message: message.into(),
            key: None,
            share: None,
        }
    }

    /// Rejects entries with the same key for `keep`.
    #[must_use]
    pub fn with_key(mut self, key: DedupeKey, keep: Duration) -> Self {
        self.key = Some((key, keep));
        self
    }

    /// Counts it against `share`, and rejects it if that is used up.
    #[must_use]
    pub fn with_share(mut self, share: Share) -> Self {
        self.share = Some(share);
        self
    }
}

/// How much of an inbox an entry's sender and its chat may take.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Share {
    /// The name of the sender. An entry counts against it until it is removed or buried.
    pub sender: String,
    /// The most entries that the sender may have, in all chats together.
    pub per_sender: usize,
    /// The most entries that the chat may have.
    pub per_chat: usize,
}

impl Share {
    /// A share with these fields.
    pub fn new(sender: impl Into<String>, per_sender: usize, per_chat: usize) -> Self {
        Self {
            sender: sender.into(),
            per_sender,
            per_chat,
        }
    }
}

/// The answer of [`InboxStore::insert`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Insertion {
    /// The entry is stored.
    Stored,
    /// Its key is known.
    Duplicate,
    /// Its sender's [`Share`] is used up, and its key was not noted.
    SenderFull,
    /// Its chat's [`Share`] is used up, and its key was not noted.
    ChatFull,
    /// There is no room, and its key was not noted.
    Full,
}

/// A stored message.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its id.
    pub id: u64,
    /// The time since it was inserted or replayed.
    pub age: Duration,
    /// The message.
    pub message: Bytes,
    /// How far its reply has got: empty at first, and with all that was appended.
    pub progress: Bytes,
}

impl Entry {
    /// An entry as it was read.
    pub fn new(
        id: u64,
        age: Duration,
        message: impl Into<Bytes>,
        progress: impl Into<Bytes>,
    ) -> Self {
        Self {
            id,
            age,
            message: message.into(),
            progress: progress.into(),
        }
    }
}

/// What [`InboxStore::write`] does to the entry with the given id. A store must know every one.
#[derive(Clone)]
pub enum Change {
    /// Replaces its message.
    Message(u64, Bytes),
    /// Replaces its progress.
    Progress(u64, Bytes),
    /// Adds a numbered part to the end of its progress, and writes nothing else again.
    ///
    /// Numbers start at 1. A part is skipped unless its number is above all that were appended
    /// since the progress was last replaced, so a repeated write adds nothing.
    Append(u64, u64, Bytes),
    /// Forgets it.
    Remove(u64),
    /// Makes it a dead letter with the same id, for this reason, and keeps that for this long.
    Bury(u64, String, Duration),
}

impl Change {
    /// The id of the entry.
    pub fn id(&self) -> u64 {
        let (Self::Message(id, _)
        | Self::Progress(id, _)
        | Self::Append(id, ..)
        | Self::Remove(id)
        | Self::Bury(id, ..)) = self;
        *id
    }
}

/// What [`InboxStore::write`] does to the lease. A store must know every one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseUpdate {
    /// Leaves it as it is.
    Keep,
    /// Ends it.
    Release {
        /// The chat is due at once if it has an entry with an id above this.
        seen: u64,
        /// Otherwise it is due after this.
        wait: Duration,
    },
}

/// What a store holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backlog {
    /// The number of entries in each inbox that has any.
    pub entries: BTreeMap<String, u64>,
    /// The number of dead letters.
    pub dead_letters: u64,
}

/// A message that was given up.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The id to replay or discard it by.
    pub id: u64,
    /// The name of its inbox.
    pub inbox: String,
    /// The time since it was given up.
    pub age: Duration,
    /// Why it was.
    pub reason: String,
    /// The message, as it is stored.
    pub message: Bytes,
}

impl DeadLetter {
    /// A dead letter as it was read.
    pub fn new(
        id: u64,
        inbox: impl Into<String>,
        age: Duration,
        reason: impl Into<String>,
        message: impl Into<Bytes>,
    ) -> Self {
        Self {
            id,
            inbox: inbox.into(),
            age,
            reason: reason.into(),
            message: message.into(),
        }
    }

    /// Reads the message.
    pub fn to_inbound(&self) -> Result<Inbound, FormatError> {
        format::Messages::decode(&self.message).map(|messages| messages.to_inbound())
    }
}

/// What the inboxes have of one chat.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChatBacklog {
    /// The name of the chat.
    pub chat: String,
    /// The number of its entries.
    pub entries: u64,
    /// The number of its dead letters.
    pub dead_letters: u64,
}

impl ChatBacklog {
    /// A backlog with these fields. A chat that has only a lease has zero of each.
    pub fn new(chat: impl Into<String>, entries: u64, dead_letters: u64) -> Self {
        Self {
            chat: chat.into(),
            entries,
            dead_letters,
        }
    }
}

/// An entry or a dead letter, as [`InboxStore::messages`] gives it.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeptMessage {
    /// Its id.
    pub id: u64,
    /// The message, as it is stored.
    pub message: Bytes,
    /// Why it was given up, if it is a dead letter.
    pub reason: Option<String>,
}

impl KeptMessage {
    /// A message as it was read.
    pub fn new(id: u64, message: impl Into<Bytes>, reason: Option<String>) -> Self {
        Self {
            id,
            message: message.into(),
            reason,
        }
    }

    /// Reads the message.
    pub fn to_inbound(&self) -> Result<Inbound, FormatError> {
        format::Messages::decode(&self.message).map(|messages| messages.to_inbound())
    }
}

// A logged value must not hold the conversation.
debug_fields!(NewEntry, chat, key);
debug_fields!(Entry, id, age);
debug_fields!(DeadLetter, id, inbox, age, reason);
debug_fields!(KeptMessage, id, reason);
debug_fields!(Change);
