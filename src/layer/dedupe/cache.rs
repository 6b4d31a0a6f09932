use std::{
    collections::HashMap,
    hash::Hash,
    time::{Duration, Instant},
};

use hashlink::LinkedHashMap;

use super::{DedupeConfig, DedupeKey};
use crate::util::remove_and_shrink;

/// The keys seen lately, without tower or a clock: each call is handed the time.
///
/// The cap and the expiry cover committed keys. Claims are held apart until they are committed or
/// released. Every operation is O(1) amortised.
///
/// ```
/// use std::time::{Duration, Instant};
/// use tower_reply::dedupe::DedupeCache;
///
/// let mut cache = DedupeCache::new(Duration::from_secs(60), 100);
/// let now = Instant::now();
/// assert!(cache.insert("a", now));
/// assert!(!cache.insert("a", now));
/// assert!(cache.insert("a", now + Duration::from_secs(60)));
/// ```
#[derive(Clone, Debug)]
pub struct DedupeCache<K: Eq + Hash = DedupeKey> {
    ttl: Duration,
    capacity: usize,
    /// Least recently seen first, which is also the order of expiry.
    last_seen: LinkedHashMap<K, Instant>,
    claimed: HashMap<K, ()>,
}

impl<K: Eq + Hash> DedupeCache<K> {
    /// Remembers up to `capacity` keys, each for `ttl` after it was last seen.
    pub fn new(ttl: Duration, capacity: usize) -> Self {
        Self {
            ttl,
            capacity,
            last_seen: LinkedHashMap::new(),
            claimed: HashMap::new(),
        }
    }

    /// Claims a new key. For a repeat it returns `false`, and refreshes the entry.
    pub fn claim(&mut self, key: K, now: Instant) -> bool {
        !self.refresh(&key, now) && self.claimed.insert(key, ()).is_none()
    }

    /// Says whether a key is committed, and if so counts it as seen now.
    pub(super) fn refresh(&mut self, key: &K, now: Instant) -> bool {
        self.expire(now);
        let seen = self.last_seen.to_back(key);
        seen.map(|seen| *seen = now).is_some()
    }

    /// Remembers a key, and ends any claim on it.
    pub fn commit(&mut self, key: K, now: Instant) {
        self.release(&key);
        self.remember(key, now);
    }

    /// Ends a claim without remembering the key.
    pub fn release(&mut self, key: &K) {
        remove_and_shrink(&mut self.claimed, key);
    }

    /// Claims and commits in one step. Returns whether the key is new.
    pub fn insert(&mut self, key: K, now: Instant) -> bool {
        self.expire(now);
        !self.claimed.contains_key(&key) && self.remember(key, now)
    }

    /// How many committed keys it holds. Expired ones go at the next claim or insert.
    pub fn len(&self) -> usize {
        self.last_seen.len()
    }

    /// Whether it holds no committed key.
    pub fn is_empty(&self) -> bool {
        self.last_seen.is_empty()
    }

    /// Returns whether the key is new.
    pub(super) fn remember(&mut self, key: K, now: Instant) -> bool {
        let is_new = self.last_seen.insert(key, now).is_none();
        if self.last_seen.len() > self.capacity {
            self.last_seen.pop_front();
        }
        is_new
    }

    fn expire(&mut self, now: Instant) {
        while self
            .last_seen
            .front()
            .is_some_and(|(_, seen)| now.saturating_duration_since(*seen) >= self.ttl)
        {
            self.last_seen.pop_front();
        }
    }
}

/// With the defaults of [`DedupeConfig`].
impl<K: Eq + Hash> Default for DedupeCache<K> {
    fn default() -> Self {
        let config = DedupeConfig::default();
        Self::new(Duration::from_millis(config.ttl_ms), config.capacity)
    }
}
