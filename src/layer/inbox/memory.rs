use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    ops::Bound::{Excluded, Unbounded},
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use hashlink::LinkedHashMap;
use tokio::time::Instant;

use super::{Backlog, Change, DeadLetter, Entry, InboxStore, Insertion, LeaseUpdate, NewEntry};
use crate::{
    state::{Lease, StoreFuture},
    util::{DedupeKey, after, debug_fields, lock},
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

#[derive(Default)]
struct Table {
    entries: u64,
    /// With the end of each, oldest first.
    keys: LinkedHashMap<DedupeKey, Instant>,
    chats: BTreeMap<Arc<str>, Chat>,
    due: BTreeSet<(Instant, Arc<str>)>,
    news: BTreeSet<Arc<str>>,
}

struct Chat {
    entries: BTreeMap<u64, Stored>,
    due_at: Instant,
    /// With its holder.
    lease: Option<(u64, Lease)>,
}

impl Chat {
    fn lease_of(&self, holder: u64) -> Option<Lease> {
        let (_, lease) = self.lease.as_ref().filter(|(own, _)| *own == holder)?;
        Some(lease.clone())
    }

    fn hand_to(&mut self, next: Option<(u64, Lease)>) {
        if let Some((_, earlier)) = mem::replace(&mut self.lease, next) {
            earlier.end();
        }
    }
}

struct Stored {
    at: Instant,
    message: Bytes,
    progress: Bytes,
}

struct Dead {
    lease: Lease,
    stored: Stored,
    reason: String,
    until: Instant,
}

impl Tables {
    fn append(&mut self, inbox: &str, name: Arc<str>, message: Bytes, progress: Bytes) {
        let at = Instant::now();
        self.last_id += 1;
        let table = self.inboxes.entry(inbox.into()).or_default();
        table.entries += 1;
        let chat = table.chats.entry(name.clone()).or_insert_with(|| Chat {
            entries: BTreeMap::new(),
            due_at: at,
            lease: None,
        });
        let stored = Stored {
            at,
            message,
            progress,
        };
        chat.entries.insert(self.last_id, stored);
        if chat.lease.is_some() {
            table.news.insert(name);
        } else {
            let due_at = chat.due_at.min(at);
            table.schedule(&name, due_at);
        }
    }

    fn dead(&mut self) -> &mut BTreeMap<u64, Dead> {
        let now = Instant::now();
        self.dead.retain(|_, dead| dead.until > now);
        &mut self.dead
    }
}

impl Table {
    fn schedule(&mut self, name: &Arc<str>, due_at: Instant) {
        if let Some(chat) = self.chats.get_mut(name) {
            self.due.remove(&(chat.due_at, name.clone()));
            self.due.insert((due_at, name.clone()));
            chat.due_at = due_at;
        }
    }

    fn release(&mut self, name: &Arc<str>, seen: u64, wait: Duration, now: Instant) {
        self.news.remove(name);
        let Some(chat) = self.chats.get_mut(name) else {
            return;
        };
        chat.hand_to(None);
        match chat.entries.last_key_value() {
            Some((&last, _)) if last > seen => self.schedule(name, now),
            Some(_) => self.schedule(name, after(now, wait)),
            None => {
                self.due.remove(&(chat.due_at, name.clone()));
                self.chats.remove(name);
            }
        }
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
        tables.append(inbox, entry.chat.into(), entry.message, Bytes::new());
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
        let (mut tables, now) = (lock(&self.0), Instant::now());
        let Some(table) = tables.inboxes.get_mut(inbox) else {
            return StoreFuture::ready(Vec::new());
        };
        let due = table.due.iter().take_while(|(at, _)| *at <= now);
        let due: Vec<_> = due.take(limit).map(|(_, name)| name.clone()).collect();
        let mut leases = Vec::new();
        for name in due {
            table.schedule(&name, after(now, term));
            table.news.remove(&name);
            if let Some(chat) = table.chats.get_mut(&name) {
                if chat.lease_of(holder).is_none() {
                    chat.hand_to(Some((holder, Lease::in_memory(inbox, name, token))));
                }
                leases.extend(chat.lease_of(holder));
            }
        }
        table.news.retain(|name| {
            let own = table.chats.get(name).and_then(|chat| chat.lease_of(holder));
            own.map(|lease| leases.push(lease)).is_none()
        });
        StoreFuture::ready(leases)
    }

    fn read(&self, lease: &Lease, after: u64, limit: usize) -> StoreFuture<Vec<Entry>> {
        let tables = lock(&self.0);
        let table = tables.inboxes.get(&lease.inbox);
        let chat = table.and_then(|table| table.chats.get(&lease.chat));
        let entries = chat.map(|chat| chat.entries.range((Excluded(after), Unbounded)));
        let entry = |(&id, stored): (&u64, &Stored)| {
            let (message, progress) = (stored.message.clone(), stored.progress.clone());
            Entry::new(id, stored.at.elapsed(), message, progress)
        };
        let page = entries.unwrap_or_default().take(limit);
        StoreFuture::ready(page.map(entry).collect())
    }

    fn write(&self, lease: &Lease, changes: Vec<Change>, update: LeaseUpdate) -> StoreFuture<bool> {
        let (tables, now) = (&mut *lock(&self.0), Instant::now());
        let Some(table) = tables.inboxes.get_mut(&lease.inbox) else {
            return StoreFuture::ready(false);
        };
        let is_ours = |chat: &&mut Chat| chat.lease.iter().any(|(_, held)| held == lease);
        let Some(chat) = table.chats.get_mut(&lease.chat).filter(is_ours) else {
            return StoreFuture::ready(false);
        };
        for change in changes {
            let Some(mut stored) = chat.entries.remove(&change.id()) else {
                continue;
            };
            match change {
                Change::Message(id, message) => {
                    chat.entries.insert(id, Stored { message, ..stored });
                }
                Change::Progress(id, progress) => {
                    chat.entries.insert(id, Stored { progress, ..stored });
                }
                Change::Remove(_) => table.entries -= 1,
                Change::Bury(id, reason, keep) => {
                    table.entries -= 1;
                    stored.at = now;
                    let dead = Dead {
                        lease: lease.clone(),
                        stored,
                        reason,
                        until: after(now, keep),
                    };
                    tables.dead.insert(id, dead);
                }
            }
        }
        while tables.dead.len() > MAX_DEAD_LETTERS {
            tables.dead.pop_first();
        }
        match update {
            LeaseUpdate::Keep => {}
            LeaseUpdate::Renew(term) => table.schedule(&lease.chat, after(now, term)),
            LeaseUpdate::Release { seen, wait } => table.release(&lease.chat, seen, wait, now),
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
        tables.append(&lease.inbox, lease.chat, stored.message, stored.progress);
        StoreFuture::ready(true)
    }

    fn discard(&self, id: u64) -> StoreFuture<bool> {
        StoreFuture::ready(lock(&self.0).dead().remove(&id).is_some())
    }
}

debug_fields!(MemoryInbox);
