use std::{sync::Mutex, time::Duration};

use hashlink::LruCache;
use tokio::time::Instant;

use super::Adjustments;
use crate::util::{debug_fields, lock};

/// After this long the full request is tried again, since the server may have changed.
const LIFETIME: Duration = Duration::from_secs(3600);
const MAX_MODELS: usize = 256;

/// A model, and whether the prompt has tools, beside which a model may refuse more.
pub(in crate::llm::wire) type Key = (String, bool);

/// The adjustments that worked, for each model of one server.
pub(in crate::llm::wire) struct Memory(Mutex<LruCache<Key, (Instant, Adjustments)>>);

impl Memory {
    pub(in crate::llm::wire) fn recall(&self, key: &Key) -> Adjustments {
        let mut models = lock(&self.0);
        match models.get(key) {
            Some((since, adjustments)) if since.elapsed() < LIFETIME => adjustments.clone(),
            _ => {
                models.remove(key);
                Adjustments::default()
            }
        }
    }

    pub(in crate::llm::wire) fn remember(&self, key: Key, adjustments: Adjustments) {
        let adjustments = adjustments.confirmed();
        if adjustments != Adjustments::default() {
            let mut models = lock(&self.0);
            // A new refusal does not prolong the earlier ones.
            let since = models.get(&key).map_or_else(Instant::now, |known| known.0);
            models.insert(key, (since, adjustments));
        }
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MAX_MODELS)))
    }
}

/// An endpoint is cloned only to be configured differently, so the clone starts afresh.
impl Clone for Memory {
    fn clone(&self) -> Self {
        Self::default()
    }
}

debug_fields!(Memory);
