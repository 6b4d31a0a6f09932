//! One inbox in memory: its chats, and who holds them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use hashlink::LinkedHashMap;
use tokio::time::Instant;

use crate::{
    state::Lease,
    util::{DedupeKey, after, remove_and_shrink},
};

/// A pause this long between two polls is no sign that the store was down.
const USUAL_SILENCE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Table {
    pub(super) entries: u64,
    /// With the end of each, oldest first.
    pub(super) keys: LinkedHashMap<DedupeKey, Instant>,
    pub(super) chats: BTreeMap<Arc<str>, Chat>,
    /// How many entries each has.
    pub(super) senders: HashMap<String, usize>,
    /// The chats without a lease.
    due: BTreeSet<(Instant, Arc<str>)>,
    holders: BTreeMap<u64, Holder>,
}

pub(super) struct Chat {
    pub(super) entries: BTreeMap<u64, Stored>,
    due_at: Instant,
    /// With its holder.
    pub(super) lease: Option<(u64, Lease)>,
}

pub(super) struct Stored {
    pub(super) at: Instant,
    pub(super) sender: Option<String>,
    pub(super) message: Bytes,
    pub(super) progress: Vec<u8>,
    /// The number of the last part that was appended to the progress.
    pub(super) last_part: u64,
}

struct Holder {
    term: Duration,
    /// What was left of the term at `checked_at`.
    left: Duration,
    checked_at: Instant,
    chats: BTreeSet<Arc<str>>,
    news: BTreeSet<Arc<str>>,
}

impl Table {
    pub(super) fn push(&mut self, name: Arc<str>, id: u64, stored: Stored) {
        let now = stored.at;
        self.entries += 1;
        if let Some(sender) = &stored.sender {
            *self.senders.entry(sender.clone()).or_default() += 1;
        }
        let chat = self.chats.entry(name.clone()).or_insert_with(|| Chat {
            entries: BTreeMap::new(),
            due_at: now,
            lease: None,
        });
        chat.entries.insert(id, stored);
        match &chat.lease {
            Some((holder, _)) => {
                if let Some(holder) = self.holders.get_mut(holder) {
                    holder.news.insert(name);
                }
            }
            None => {
                self.due.remove(&(chat.due_at, name.clone()));
                chat.due_at = chat.due_at.min(now);
                self.due.insert((chat.due_at, name));
            }
        }
    }

    pub(super) fn entry(&mut self, chat: &str, id: u64) -> Option<&mut Stored> {
        self.chats.get_mut(chat)?.entries.get_mut(&id)
    }

    pub(super) fn remove(&mut self, chat: &str, id: u64) -> Option<Stored> {
        let stored = self.chats.get_mut(chat)?.entries.remove(&id)?;
        self.entries -= 1;
        if let Some(sender) = &stored.sender {
            match self.senders.get_mut(sender) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(remove_and_shrink(&mut self.senders, sender)),
            }
        }
        Some(stored)
    }

    pub(super) fn acquire(
        &mut self,
        inbox: &str,
        holder: u64,
        token: u64,
        term: Duration,
        limit: usize,
    ) -> Vec<Lease> {
        let now = Instant::now();
        self.holders.retain(|_, holder| {
            let counted = (now - holder.checked_at).min(USUAL_SILENCE.max(holder.term / 5));
            (holder.left, holder.checked_at) = (holder.left.saturating_sub(counted), now);
            !holder.chats.is_empty()
        });
        let lapsed = self.holders.values().filter(|it| it.left.is_zero());
        let due = self.due.iter().take_while(|(at, _)| *at <= now);
        let names = (lapsed.flat_map(|it| &it.chats)).chain(due.map(|(_, name)| name));
        let mut names: Vec<_> = names.take(limit).cloned().collect();
        if names.is_empty() && (self.holders.get(&holder)).is_none_or(|own| own.news.is_empty()) {
            return Vec::new();
        }
        let own = self.renew(holder, term);
        let mut news = std::mem::take(&mut own.news);
        own.chats.extend(names.iter().cloned());
        for name in &names {
            news.remove(name);
            if self.holder_of(name) != Some(holder) {
                let lease = Lease::in_memory(inbox, name.clone(), token);
                self.hand_over(name, Some((holder, lease)));
            }
        }
        names.extend(news);
        self.leases_on(&names)
    }

    pub(super) fn extend_term(&mut self, holder: u64, term: Duration) {
        if self.holders.contains_key(&holder) {
            self.renew(holder, term);
        }
    }

    fn renew(&mut self, holder: u64, term: Duration) -> &mut Holder {
        let now = Instant::now();
        let holder = self.holders.entry(holder).or_insert_with(|| Holder {
            term,
            left: term,
            checked_at: now,
            chats: BTreeSet::new(),
            news: BTreeSet::new(),
        });
        (holder.term, holder.left, holder.checked_at) = (term, term, now);
        holder
    }

    pub(super) fn leases_of(&self, holder: u64) -> Vec<Lease> {
        let holder = self.holders.get(&holder);
        self.leases_on(holder.into_iter().flat_map(|holder| &holder.chats))
    }

    fn leases_on<'a>(&self, names: impl IntoIterator<Item = &'a Arc<str>>) -> Vec<Lease> {
        let lease = |name: &Arc<str>| Some(self.chats.get(name)?.lease.as_ref()?.1.clone());
        names.into_iter().filter_map(lease).collect()
    }

    fn holder_of(&self, name: &str) -> Option<u64> {
        Some(self.chats.get(name)?.lease.as_ref()?.0)
    }

    /// Ends the chat's wait or its lease.
    fn hand_over(&mut self, name: &Arc<str>, next: Option<(u64, Lease)>) {
        let Some(chat) = self.chats.get_mut(name) else {
            return;
        };
        self.due.remove(&(chat.due_at, name.clone()));
        if let Some((holder, lease)) = std::mem::replace(&mut chat.lease, next) {
            lease.end();
            if let Some(holder) = self.holders.get_mut(&holder) {
                holder.chats.remove(name);
                holder.news.remove(name);
            }
        }
    }

    pub(super) fn erase(&mut self, inbox: &str, name: &Arc<str>, token: Option<u64>) {
        let entries = self.chats.get(name).map(|chat| chat.entries.keys());
        for id in Vec::from_iter(entries.into_iter().flatten().copied()) {
            self.remove(name, id);
        }
        let Some((holder, token)) = self.holder_of(name).zip(token) else {
            return self.release(name, 0, Duration::ZERO);
        };
        let lease = Lease::in_memory(inbox, name.clone(), token);
        self.hand_over(name, Some((holder, lease)));
        if let Some(holder) = self.holders.get_mut(&holder) {
            holder.chats.insert(name.clone());
            holder.news.insert(name.clone());
        }
    }

    pub(super) fn release(&mut self, name: &Arc<str>, seen: u64, wait: Duration) {
        self.hand_over(name, None);
        let Some(chat) = self.chats.get_mut(name) else {
            return;
        };
        chat.due_at = match chat.entries.last_key_value() {
            Some((&last, _)) if last > seen => Instant::now(),
            Some(_) => after(Instant::now(), wait),
            None => return drop(self.chats.remove(name)),
        };
        self.due.insert((chat.due_at, name.clone()));
    }
}
