use std::{
    collections::{BTreeMap, BTreeSet},
    convert::identity,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::TryFutureExt;
use redis::ToRedisArgs;

use super::{ADMIT, RedisStore, WORK, count};
use crate::{
    inbox::{
        Backlog, Change, ChatBacklog, DeadLetter, Entry, InboxStore, Insertion, KeptMessage,
        LeaseUpdate, NewEntry,
    },
    message::Error,
    state::message_format::millis,
    store::{Lease, StoreFuture},
};

impl RedisStore {
    /// The name of every inbox that has a message, or knows the key of one.
    ///
    /// It scans the whole database, a thousand keys to a request.
    pub async fn inbox_names(&self) -> Result<BTreeSet<String>, Error> {
        let (mut names, mut cursor) = (BTreeSet::new(), 0);
        loop {
            let page = self.request::<(u64, Vec<String>)>(&WORK, "inbox_names", &cursor);
            let (next, found) = StoreFuture::new(page).await?;
            names.extend(found);
            if next == 0 {
                return Ok(names);
            }
            cursor = next;
        }
    }

    /// A request that answers with chats and their tokens.
    fn request_leases(
        &self,
        name: &'static str,
        inbox: &str,
        arguments: impl ToRedisArgs,
    ) -> StoreFuture<Vec<Lease>> {
        let leases = self.request(&WORK, name, &(inbox, arguments));
        let (inbox, issuer) = (Arc::<str>::from(inbox), self.issuer.clone());
        let lease = move |(chat, token): (String, u64)| {
            Lease::new(inbox.clone(), chat, token).with_issuer(issuer.clone())
        };
        StoreFuture::new(leases.map_ok(each(lease)))
    }
}

impl InboxStore for RedisStore {
    fn insert(&self, inbox: &str, entry: NewEntry, capacity: usize) -> StoreFuture<Insertion> {
        let key = match &entry.key {
            Some((key, keep)) => (key.as_bytes(), millis(*keep).to_string()),
            None => Default::default(),
        };
        let share = entry.share.as_ref();
        let share = share.map(|share| (&share.sender, share.per_sender, share.per_chat));
        let arguments = (inbox, &entry.chat, &entry.message[..], capacity, key, share);
        let verdict = self.request(&ADMIT, "insert", &arguments);
        StoreFuture::new(verdict.map_ok(|verdict: String| match &*verdict {
            "stored" => Insertion::Stored,
            "duplicate" => Insertion::Duplicate,
            "sender" => Insertion::SenderFull,
            "chat" => Insertion::ChatFull,
            _ => Insertion::Full,
        }))
    }

    fn acquire(
        &self,
        inbox: &str,
        holder: u64,
        token: u64,
        term: Duration,
        limit: usize,
    ) -> StoreFuture<Vec<Lease>> {
        let arguments = (holder, token, millis(term), count(limit));
        self.request_leases("acquire", inbox, arguments)
    }

    fn renew(&self, inbox: &str, holder: u64, term: Duration) -> StoreFuture<()> {
        StoreFuture::new(self.request(&WORK, "renew", &(inbox, holder, millis(term))))
    }

    fn leases(&self, inbox: &str, holder: u64) -> StoreFuture<Vec<Lease>> {
        self.request_leases("leases", inbox, holder)
    }

    fn read(&self, lease: &Lease, after: u64, limit: usize) -> StoreFuture<Vec<Entry>> {
        let arguments = (&*lease.inbox, &*lease.chat, after, count(limit));
        let entry = |(id, age, message, progress): (u64, u64, Bytes, Bytes)| {
            Entry::new(id, Duration::from_millis(age), message, progress)
        };
        StoreFuture::new(self.request(&WORK, "read", &arguments).map_ok(each(entry)))
    }

    fn write(&self, lease: &Lease, changes: Vec<Change>, update: LeaseUpdate) -> StoreFuture<bool> {
        let (seen, span) = match update {
            LeaseUpdate::Keep => ("keep".into(), Duration::ZERO),
            LeaseUpdate::Release { seen, wait } => (seen.to_string(), wait),
        };
        let changes: Vec<_> = changes.iter().map(arguments_of).collect();
        let (inbox, chat) = (&*lease.inbox, &*lease.chat);
        let arguments = (inbox, chat, lease.token, seen, millis(span), changes);
        StoreFuture::new(self.request(&WORK, "write", &arguments))
    }

    fn backlog(&self) -> StoreFuture<Backlog> {
        let backlog = |(entries, dead_letters): (BTreeMap<String, u64>, u64)| Backlog {
            entries,
            dead_letters,
        };
        StoreFuture::new(self.request(&WORK, "backlog", &None::<u8>).map_ok(backlog))
    }

    fn dead_letters(&self, after: u64, limit: usize) -> StoreFuture<Vec<DeadLetter>> {
        let letter = |(id, inbox, age, reason, message): (u64, String, u64, String, Bytes)| {
            DeadLetter::new(id, inbox, Duration::from_millis(age), reason, message)
        };
        let letters = self.request(&WORK, "dead_letters", &(after, count(limit)));
        StoreFuture::new(letters.map_ok(each(letter)))
    }

    fn replay(&self, id: u64) -> StoreFuture<bool> {
        StoreFuture::new(self.request(&WORK, "replay", &id))
    }

    fn discard(&self, id: u64) -> StoreFuture<bool> {
        StoreFuture::new(self.request(&WORK, "discard", &id))
    }

    fn chats(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> StoreFuture<Vec<ChatBacklog>> {
        // In the indexes a NUL follows each name, so the next chat starts at the next byte.
        let first = match after {
            Some(after) if after >= prefix => format!("{after}\u{1}"),
            _ => prefix.to_owned(),
        };
        let page = move |rows: Vec<(String, u64, u64)>| {
            let rows = BTreeSet::from_iter(rows).into_iter().take(limit);
            let backlog =
                |(chat, entries, dead): (String, _, _)| ChatBacklog::new(chat, entries, dead);
            rows.map(backlog).collect()
        };
        self.request_indexed("chats", (prefix.to_owned(), first, count(limit)), page)
    }

    fn messages(&self, chat: &str, after: u64, limit: usize) -> StoreFuture<Vec<KeptMessage>> {
        let page = move |mut rows: Vec<(u64, Bytes, Option<String>)>| {
            rows.sort_by_key(|(id, ..)| *id);
            rows.truncate(limit);
            each(|(id, message, reason): (_, Bytes, _)| KeptMessage::new(id, message, reason))(rows)
        };
        // The script counts with fewer digits, and no id comes near this.
        let after = after.min(10_u64.pow(15));
        self.request_indexed(
            "bulk_messages",
            (chat.to_owned(), after, count(limit)),
            page,
        )
    }

    fn erase(&self, chat: &str, token: Option<u64>) -> StoreFuture<()> {
        self.request_indexed("erase", (chat.to_owned(), token), identity)
    }
}

fn arguments_of(change: &Change) -> (&'static str, u64, &[u8], u64) {
    match change {
        Change::Message(id, message) => ("message", *id, message, 0),
        Change::Progress(id, progress) => ("progress", *id, progress, 0),
        Change::Append(id, number, part) => ("append", *id, part, *number),
        Change::Remove(id) => ("remove", *id, &[], 0),
        Change::Bury(id, reason, keep) => ("bury", *id, reason.as_bytes(), millis(*keep)),
    }
}

fn each<A, B>(convert: impl Fn(A) -> B) -> impl FnOnce(Vec<A>) -> Vec<B> {
    |rows| rows.into_iter().map(convert).collect()
}
