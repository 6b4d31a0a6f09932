use std::{
    hash::Hash,
    sync::{Arc, Mutex},
    time::Duration,
};

use hashlink::LinkedHashMap;
use tokio::time::Instant;

use crate::util::{debug_fields, lock};

const MOST_ENTRIES: usize = 20_000;

/// What a channel remembers for a while, such as its receiver's notes for its sink. Clones share it.
///
/// Any entry may be missing: it expires, the oldest make room, and a restart forgets them all.
pub struct Recent<K, V> {
    entries: Arc<Mutex<LinkedHashMap<K, (Instant, V)>>>,
    lifetime: Duration,
}

impl<K: Eq + Hash, V> Recent<K, V> {
    /// Keeps up to 20,000 entries, each for `lifetime` after its last use.
    pub fn new(lifetime: Duration) -> Self {
        Self {
            entries: Arc::new(Mutex::new(LinkedHashMap::new())),
            lifetime,
        }
    }

    /// Reads an entry, and may change, add or remove it. What is left starts its lifetime anew.
    pub fn update<T>(&self, key: K, change: impl FnOnce(&mut Option<V>) -> T) -> T {
        let mut entries = lock(&self.entries);
        let now = Instant::now();
        while entries
            .front()
            .is_some_and(|(_, (touched, _))| now - *touched >= self.lifetime)
        {
            entries.pop_front();
        }
        let mut value = entries.remove(&key).map(|(_, value)| value);
        let output = change(&mut value);
        if let Some(value) = value {
            entries.insert(key, (now, value));
        }
        if entries.len() > MOST_ENTRIES {
            entries.pop_front();
        }
        output
    }

    /// Adds or replaces an entry, or with `None` removes it.
    pub fn set(&self, key: K, value: Option<V>) {
        self.update(key, |entry| *entry = value);
    }

    /// Reads an entry, which starts its lifetime anew.
    pub fn get(&self, key: K) -> Option<V>
    where
        V: Clone,
    {
        self.update(key, |entry| entry.clone())
    }
}

impl<K, V> Clone for Recent<K, V> {
    fn clone(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            lifetime: self.lifetime,
        }
    }
}

debug_fields!(Recent<K, V>, lifetime);
