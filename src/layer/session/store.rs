use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use hashlink::LinkedHashMap;
use tokio::time::Instant;

use super::{SessionKey, SessionState};
use crate::{
    state::{Lease, StoreFuture},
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
        while let Some((_, oldest)) = self.entries.front()
            && (oldest.has_expired(now)
                || self.entries.len() > self.max_sessions
                || self.bytes > self.max_bytes)
        {
            self.bytes -= oldest.size;
            self.entries.pop_front();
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
        table.bytes -= table
            .entries
            .insert(key.clone(), entry)
            .map_or(0, |old| old.size);
        table.evict(now);
        StoreFuture::ready(true)
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        let mut table = lock(&self.0);
        table.bytes -= table.entries.remove(key).map_or(0, |old| old.size);
        StoreFuture::ready(())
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
