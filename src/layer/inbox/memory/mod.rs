mod table;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound::{Excluded, Included, Unbounded},
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::Instant;

use self::table::{Stored, Table};
use super::{
    Backlog, Change, ChatBacklog, DeadLetter, Entry, InboxStore, Insertion, KeptMessage,
    LeaseUpdate, NewEntry,
};
use crate::{
    state::{Lease, StoreFuture, records::first_key},
    util::{after, debug_fields, lock},
};

const MAX_KEYS: usize = 100_000;
const MAX_DEAD_LETTERS: usize = 1_000;

/// An [`InboxStore`] in memory. Clones share it.
///
/// It carries replies over an outage of the platform, but not over the end of the process. It keeps
/// the newest 100,000 keys of each inbox, and the newest 1,000 dead letters.
#[derive(Clone, Default)]
pub struct MemoryInbox(Arc<Mutex<Tables>>);

#[derive(Default)]
struct Tables {
    last_id: u64,
    inboxes: HashMap<Arc<str>, Table>,
    dead: BTreeMap<u64, Dead>,
}

struct Dead {
    lease: Lease,
    stored: Stored,
    reason: String,
    until: Instant,
}

impl Tables {
    fn push(&mut self, inbox: &str, chat: Arc<str>, stored: Stored) {
        self.last_id += 1;
        let table = self.inboxes.entry(inbox.into()).or_default();
        table.push(chat, self.last_id, stored);
    }

    fn dead(&mut self) -> &mut BTreeMap<u64, Dead> {
        let now = Instant::now();
        self.dead.retain(|_, dead| dead.until > now);
        &mut self.dead
    }
}

impl InboxStore for MemoryInbox {
    fn insert(&self, inbox: &str, entry: NewEntry, capacity: usize) -> StoreFuture<Insertion> {
        let (mut tables, now) = (lock(&self.0), Instant::now());
        let table = tables.inboxes.entry(inbox.into()).or_default();
        let known_until = entry.key.as_ref().and_then(|(key, _)| table.keys.get(key));
        if known_until.is_some_and(|until| *until > now) {
            return StoreFuture::ready(Insertion::Duplicate);
        }
        if let Some(share) = &entry.share {
            if table.senders.get(&share.sender).copied().unwrap_or(0) >= share.per_sender {
                return StoreFuture::ready(Insertion::SenderFull);
            }
            let chat = table.chats.get(&*entry.chat);
            if chat.map_or(0, |chat| chat.entries.len()) >= share.per_chat {
                return StoreFuture::ready(Insertion::ChatFull);
            }
        }
        if table.entries >= capacity as u64 {
            return StoreFuture::ready(Insertion::Full);
        }
        if let Some((key, keep)) = entry.key {
            table.keys.insert(key, after(now, keep));
        }
        while table.keys.len() > MAX_KEYS || table.keys.front().is_some_and(|(_, end)| *end <= now)
        {
            table.keys.pop_front();
        }
        let stored = Stored {
            at: now,
            sender: entry.share.map(|share| share.sender),
            message: entry.message,
            progress: Vec::new(),
            last_part: 0,
        };
        tables.push(inbox, entry.chat.into(), stored);
        StoreFuture::ready(Insertion::Stored)
    }

    fn acquire(
        &self,
        inbox: &str,
        holder: u64,
        token: u64,
        term: Duration,
        limit: usize,
    ) -> StoreFuture<Vec<Lease>> {
        let mut tables = lock(&self.0);
        let table = tables.inboxes.get_mut(inbox);
        let leases = table.map(|table| table.acquire(inbox, holder, token, term, limit));
        StoreFuture::ready(leases.unwrap_or_default())
    }

    fn renew(&self, inbox: &str, holder: u64, term: Duration) -> StoreFuture<()> {
        if let Some(table) = lock(&self.0).inboxes.get_mut(inbox) {
            table.extend_term(holder, term);
        }
        StoreFuture::ready(())
    }

    fn leases(&self, inbox: &str, holder: u64) -> StoreFuture<Vec<Lease>> {
        let tables = lock(&self.0);
        let leases = tables.inboxes.get(inbox).map(|it| it.leases_of(holder));
        StoreFuture::ready(leases.unwrap_or_default())
    }

    fn read(&self, lease: &Lease, after: u64, limit: usize) -> StoreFuture<Vec<Entry>> {
        let tables = lock(&self.0);
        let table = tables.inboxes.get(&lease.inbox);
        let chat = table.and_then(|table| table.chats.get(&lease.chat));
        let entries = chat.map(|chat| chat.entries.range((Excluded(after), Unbounded)));
        let entry = |(&id, stored): (&u64, &Stored)| {
            let progress = Bytes::copy_from_slice(&stored.progress);
            Entry::new(id, stored.at.elapsed(), stored.message.clone(), progress)
        };
        let page = entries.unwrap_or_default().take(limit);
        StoreFuture::ready(page.map(entry).collect())
    }

    fn write(&self, lease: &Lease, changes: Vec<Change>, update: LeaseUpdate) -> StoreFuture<bool> {
        let (tables, now) = (&mut *lock(&self.0), Instant::now());
        let Some(table) = tables.inboxes.get_mut(&lease.inbox) else {
            return StoreFuture::ready(false);
        };
        let held = table
            .chats
            .get(&lease.chat)
            .and_then(|it| it.lease.as_ref());
        if held.is_none_or(|(_, held)| held != lease) {
            return StoreFuture::ready(false);
        }
        for change in changes {
            let Some(stored) = table.entry(&lease.chat, change.id()) else {
                continue;
            };
            match change {
                Change::Message(_, message) => stored.message = message,
                Change::Progress(_, progress) => {
                    (stored.progress, stored.last_part) = (progress.into(), 0);
                }
                Change::Append(_, number, part) if number > stored.last_part => {
                    stored.progress.extend_from_slice(&part);
                    stored.last_part = number;
                }
                Change::Append(..) => {}
                Change::Remove(id) => drop(table.remove(&lease.chat, id)),
                Change::Bury(id, reason, keep) => {
                    let dead = |stored| Dead {
                        lease: lease.clone(),
                        stored: Stored { at: now, ..stored },
                        reason,
                        until: after(now, keep),
                    };
                    let dead = table.remove(&lease.chat, id).map(dead);
                    tables.dead.extend(dead.map(|dead| (id, dead)));
                }
            }
        }
        while tables.dead.len() > MAX_DEAD_LETTERS {
            tables.dead.pop_first();
        }
        if let LeaseUpdate::Release { seen, wait } = update {
            table.release(&lease.chat, seen, wait);
        }
        StoreFuture::ready(true)
    }

    fn backlog(&self) -> StoreFuture<Backlog> {
        let mut tables = lock(&self.0);
        let busy = tables.inboxes.iter().filter(|(_, table)| table.entries > 0);
        let entries = busy.map(|(name, table)| (name.to_string(), table.entries));
        StoreFuture::ready(Backlog {
            entries: entries.collect(),
            dead_letters: tables.dead().len() as u64,
        })
    }

    fn dead_letters(&self, after: u64, limit: usize) -> StoreFuture<Vec<DeadLetter>> {
        let letter = |(&id, dead): (&u64, &Dead)| DeadLetter {
            id,
            inbox: dead.lease.inbox.to_string(),
            age: dead.stored.at.elapsed(),
            reason: dead.reason.clone(),
            message: dead.stored.message.clone(),
        };
        let mut tables = lock(&self.0);
        let later = tables.dead().range((Excluded(after), Unbounded));
        StoreFuture::ready(later.take(limit).map(letter).collect())
    }

    fn replay(&self, id: u64) -> StoreFuture<bool> {
        let mut tables = lock(&self.0);
        let Some(Dead { lease, stored, .. }) = tables.dead().remove(&id) else {
            return StoreFuture::ready(false);
        };
        let stored = Stored {
            at: Instant::now(),
            sender: None,
            last_part: 0,
            ..stored
        };
        tables.push(&lease.inbox, lease.chat, stored);
        StoreFuture::ready(true)
    }

    fn discard(&self, id: u64) -> StoreFuture<bool> {
        StoreFuture::ready(lock(&self.0).dead().remove(&id).is_some())
    }

    fn chats(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> StoreFuture<Vec<ChatBacklog>> {
        let (mut tables, first) = (lock(&self.0), first_key(prefix, after));
        let mut counts = BTreeMap::<Arc<str>, (u64, u64)>::new();
        for table in tables.inboxes.values() {
            let later = table.chats.range::<str, _>((Included(&*first), Unbounded));
            let page = later.take_while(|(name, _)| name.starts_with(prefix));
            for (name, chat) in page.take(limit) {
                counts.entry(name.clone()).or_default().0 += chat.entries.len() as u64;
            }
        }
        let names = tables.dead().values().map(|dead| &dead.lease.chat);
        for name in names.filter(|name| ***name >= *first && name.starts_with(prefix)) {
            counts.entry(name.clone()).or_default().1 += 1;
        }
        let page = counts.into_iter().take(limit);
        let page = page.map(|(name, (entries, dead))| ChatBacklog::new(&*name, entries, dead));
        StoreFuture::ready(page.collect())
    }

    fn messages(&self, chat: &str, after: u64, limit: usize) -> StoreFuture<Vec<KeptMessage>> {
        let (mut tables, later) = (lock(&self.0), (Excluded(after), Unbounded));
        let chats = tables.inboxes.values().filter_map(|it| it.chats.get(chat));
        let entries = chats.flat_map(|chat| chat.entries.range(later).take(limit));
        let entries = entries.map(|(&id, it)| KeptMessage::new(id, it.message.clone(), None));
        let mut page = Vec::from_iter(entries);
        for (&id, dead) in tables.dead().range(later) {
            if *dead.lease.chat == *chat {
                let reason = Some(dead.reason.clone());
                page.push(KeptMessage::new(id, dead.stored.message.clone(), reason));
            }
        }
        page.sort_by_key(|message| message.id);
        page.truncate(limit);
        StoreFuture::ready(page)
    }

    fn erase(&self, chat: &str, token: Option<u64>) -> StoreFuture<()> {
        let (tables, chat) = (&mut *lock(&self.0), Arc::<str>::from(chat));
        tables.dead.retain(|_, dead| dead.lease.chat != chat);
        for (inbox, table) in &mut tables.inboxes {
            table.erase(inbox, &chat, token);
        }
        StoreFuture::ready(())
    }
}

debug_fields!(MemoryInbox);
