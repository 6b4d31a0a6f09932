use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use hashlink::LinkedHashMap;
use tokio::time::Instant;

use super::{SessionKey, SessionState};
use crate::{
    store::StoreFuture,
    util::{after, lock},
};

/// Keeps sessions. The layer never changes one session from two turns at once.
pub trait SessionStore: Send + Sync + 'static {
    /// The session, unless there is none or it has expired.
    fn load(&self, key: &SessionKey) -> StoreFuture<Option<SessionState>>;

    /// Replaces the session, which expires after `idle_expiry` unless it is saved again.
    ///
    /// A store that processes share fails with [`StaleSession`] unless the state's
    /// [revision](SessionState::revision) is above the stored one.
    fn save(
        &self,
        key: &SessionKey,
        state: SessionState,
        idle_expiry: Option<Duration>,
    ) -> StoreFuture<()>;

    /// Forgets the session.
    fn delete(&self, key: &SessionKey) -> StoreFuture<()>;
}

impl<S: SessionStore + ?Sized> SessionStore for Arc<S> {
    fn load(&self, key: &SessionKey) -> StoreFuture<Option<SessionState>> {
        (**self).load(key)
    }

    fn save(
        &self,
        key: &SessionKey,
        state: SessionState,
        idle_expiry: Option<Duration>,
    ) -> StoreFuture<()> {
        (**self).save(key, state, idle_expiry)
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        (**self).delete(key)
    }
}

/// Another process has saved the session since this one loaded it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("another process has changed the session")]
pub struct StaleSession;

/// Sessions in memory, the default store. Clones share them.
#[derive(Clone)]
pub struct MemorySessions(Arc<Mutex<Table>>);

struct Table {
    max_sessions: usize,
    max_bytes: usize,
    bytes: usize,
    /// Least recently saved first.
    entries: LinkedHashMap<SessionKey, Entry>,
}

struct Entry {
    state: SessionState,
    size: usize,
    expires_at: Option<Instant>,
}

impl Entry {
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
        Self::new(10_000, 256 << 20)
    }
}

impl Table {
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
        let (table, now) = (lock(&self.0), Instant::now());
        let entry = table
            .entries
            .get(key)
            .filter(|entry| !entry.has_expired(now));
        StoreFuture::ready(entry.map(|entry| entry.state.clone()))
    }

    fn save(
        &self,
        key: &SessionKey,
        state: SessionState,
        idle_expiry: Option<Duration>,
    ) -> StoreFuture<()> {
        let (size, now) = (state.size(), Instant::now());
        let entry = Entry {
            state,
            size,
            expires_at: idle_expiry.map(|expiry| after(now, expiry)),
        };
        let mut table = lock(&self.0);
        table.bytes += size;
        table.bytes -= table
            .entries
            .insert(key.clone(), entry)
            .map_or(0, |old| old.size);
        table.evict(now);
        StoreFuture::ready(())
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
