use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use hashlink::LinkedHashMap;
use tokio::time::Instant;

use super::{SessionKey, SessionState};
use crate::{
    message::Address,
    state::{Lease, StoreFuture, records::first_key},
    util::{after, lock},
};

const DEFAULT_SESSIONS: usize = 10_000;
const DEFAULT_BYTES: usize = 256 << 20;

/// Keeps sessions. Each method is one atomic step.
///
/// The simplest store keeps [`SessionState::to_bytes`], and so writes the whole history at each
/// turn. One that keeps [`SessionState::to_parts`] writes only what the turn adds. Either call may
/// handle megabytes, so past some [size](SessionState::size) make it on a blocking thread.
#[auto_impl::auto_impl(Arc)]
pub trait SessionStore: Send + Sync + 'static {
    /// The session, unless there is none or it has expired.
    fn load(&self, key: &SessionKey) -> StoreFuture<Option<SessionState>>;

    /// Replaces the session if `terms` hold, and says whether they did.
    fn save(&self, key: &SessionKey, state: SessionState, terms: SaveTerms) -> StoreFuture<bool>;

    /// Forgets the session.
    fn delete(&self, key: &SessionKey) -> StoreFuture<()>;

    /// The [names](SessionKey::to_name) of up to `limit` sessions, paged as in
    /// [`RecordStore::list`](crate::store::RecordStore::list).
    ///
    /// It is for listing, exporting and erasing chats. By default it fails.
    fn names(&self, prefix: &str, after: Option<&str>, limit: usize) -> StoreFuture<Vec<String>> {
        let _ = (prefix, after, limit);
        StoreFuture::unsupported("SessionStore::names")
    }
}

impl SessionKey {
    /// Reads what [`to_name`](Self::to_name) or [`chat_key`](crate::store::chat_key) gave.
    pub fn from_name(name: &str) -> Option<Self> {
        let parts: Vec<Option<String>> = serde_json::from_str(name).ok()?;
        let [Some(channel), account, Some(chat), thread, session @ ..] = &parts[..] else {
            return None;
        };
        let address = Address::new(channel, chat);
        let address = account.iter().fold(address, Address::with_account);
        let key = Self::from(thread.iter().fold(address, Address::with_thread));
        match session {
            [] => Some(key),
            [Some(session)] => Some(key.with_name(session)),
            _ => None,
        }
    }
}

/// When [`SessionStore::save`] saves, and for how long.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct SaveTerms {
    /// The [revision](SessionState::revision) that the stored session must have. One that is
    /// missing or has expired has revision 0.
    pub replaces: u64,
    /// The lease under which the turn runs. If it [is from](Lease::is_from) this store, the chat
    /// must still have its token. A store ignores any other.
    pub lease: Option<Lease>,
    /// The session expires after this, unless it is saved again.
    pub idle_expiry: Option<Duration>,
}

impl SaveTerms {
    /// Saves over the revision `replaces`, with no lease and no expiry.
    pub fn new(replaces: u64) -> Self {
        Self {
            replaces,
            lease: None,
            idle_expiry: None,
        }
    }

    /// Sets the lease.
    pub fn with_lease(mut self, lease: impl Into<Option<Lease>>) -> Self {
        self.lease = lease.into();
        self
    }

    /// Sets the expiry.
    pub fn with_idle_expiry(mut self, expiry: impl Into<Option<Duration>>) -> Self {
        self.idle_expiry = expiry.into();
        self
    }
}

/// Sessions in memory, the default store. Clones share them.
///
/// It checks the leases of a [`MemoryInbox`](crate::inbox::MemoryInbox) as its own.
#[derive(Clone)]
pub struct MemorySessions(Arc<Mutex<Table>>);

struct Table {
    max_sessions: usize,
    max_bytes: usize,
    bytes: usize,
    /// Least recently saved first.
    entries: LinkedHashMap<SessionKey, StoredSession>,
    by_name: BTreeMap<String, SessionKey>,
}

struct StoredSession {
    state: SessionState,
    size: usize,
    expires_at: Option<Instant>,
}

impl StoredSession {
    fn has_expired(&self, now: Instant) -> bool {
        self.expires_at.is_some_and(|time| time <= now)
    }
}

impl MemorySessions {
    /// Past either cap, the session that has been idle longest is forgotten.
    pub fn new(max_sessions: usize, max_bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(Table {
            max_sessions,
            max_bytes,
            bytes: 0,
            entries: LinkedHashMap::new(),
            by_name: BTreeMap::new(),
        })))
    }
}

/// 10,000 sessions and 256 MiB.
impl Default for MemorySessions {
    fn default() -> Self {
        Self::new(DEFAULT_SESSIONS, DEFAULT_BYTES)
    }
}

impl Table {
    fn get(&self, key: &SessionKey, now: Instant) -> Option<&SessionState> {
        let entry = self.entries.get(key)?;
        (!entry.has_expired(now)).then_some(&entry.state)
    }

    fn evict(&mut self, now: Instant) {
        while let Some((key, oldest)) = self.entries.front()
            && (oldest.has_expired(now)
                || self.entries.len() > self.max_sessions
                || self.bytes > self.max_bytes)
        {
            let key = key.clone();
            self.remove(&key);
        }
    }

    fn remove(&mut self, key: &SessionKey) {
        if let Some(removed) = self.entries.remove(key) {
            self.bytes -= removed.size;
            self.by_name.remove(&key.to_name());
        }
    }
}

impl SessionStore for MemorySessions {
    fn load(&self, key: &SessionKey) -> StoreFuture<Option<SessionState>> {
        StoreFuture::ready(lock(&self.0).get(key, Instant::now()).cloned())
    }

    fn save(&self, key: &SessionKey, state: SessionState, terms: SaveTerms) -> StoreFuture<bool> {
        let (size, now) = (state.size(), Instant::now());
        let entry = StoredSession {
            state,
            size,
            expires_at: terms.idle_expiry.map(|expiry| after(now, expiry)),
        };
        let mut table = lock(&self.0);
        let stored = table.get(key, now).map_or(0, SessionState::revision);
        if stored != terms.replaces || terms.lease.is_some_and(|lease| lease.has_ended()) {
            return StoreFuture::ready(false);
        }
        table.bytes += size;
        match table.entries.insert(key.clone(), entry) {
            Some(old) => table.bytes -= old.size,
            None => drop(table.by_name.insert(key.to_name(), key.clone())),
        }
        table.evict(now);
        StoreFuture::ready(true)
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        lock(&self.0).remove(key);
        StoreFuture::ready(())
    }

    fn names(&self, prefix: &str, after: Option<&str>, limit: usize) -> StoreFuture<Vec<String>> {
        let (table, now) = (lock(&self.0), Instant::now());
        let later = table.by_name.range(first_key(prefix, after)..);
        let page = later
            .take_while(|(name, _)| name.starts_with(prefix))
            .filter(|(_, key)| table.get(key, now).is_some())
            .take(limit);
        StoreFuture::ready(page.map(|(name, _)| name.clone()).collect())
    }
}

impl fmt::Debug for MemorySessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = lock(&self.0);
        f.debug_struct("MemorySessions")
            .field("sessions", &table.entries.len())
            .field("bytes", &table.bytes)
            .finish()
    }
}
