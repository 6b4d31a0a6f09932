use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use super::{clock::Timestamp, health::Health, oauth::Login};
use crate::{state::StoreFuture, util::lock};

/// Keeps the health of profiles across restarts, and shares it among replicas.
///
/// It is a map with compare-and-swap. Merging, expiry and the lease on an OAuth refresh are the
/// layer's work. A key holds a provider's name and a digest of a secret, never the secret.
#[auto_impl::auto_impl(Arc)]
pub trait HealthStore: Send + Sync + 'static {
    /// The record under each key, in the order of the keys.
    fn load(&self, keys: &[Arc<str>]) -> StoreFuture<Vec<Option<HealthRecord>>>;

    /// Stores `record` if its [version](HealthRecord::version) is one above the stored one, and says
    /// whether it did. A missing record has version 0. The check and the write are one atomic step,
    /// and the write is durable when the answer comes.
    fn replace(&self, key: &str, record: HealthRecord) -> StoreFuture<bool>;
}

/// What a [`HealthStore`] keeps about one profile. `Debug` hides its tokens.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HealthRecord {
    pub(super) version: u64,
    pub(super) health: Health,
    pub(super) login: Login,
    /// Until then, one replica has the sole right to refresh the login.
    pub(super) refresh_lease: Timestamp,
}

impl HealthRecord {
    /// How many times it has been written.
    pub fn version(&self) -> u64 {
        self.version
    }
}

/// A [`HealthStore`] in memory. Clones share it.
///
/// A layer needs no store to remember. This one lets several layers in a process share health and
/// OAuth logins, as replicas do.
#[derive(Clone, Debug, Default)]
pub struct MemoryHealthStore(Arc<Mutex<HashMap<String, HealthRecord>>>);

impl HealthStore for MemoryHealthStore {
    fn load(&self, keys: &[Arc<str>]) -> StoreFuture<Vec<Option<HealthRecord>>> {
        let records = lock(&self.0);
        StoreFuture::ready(
            keys.iter()
                .map(|key| records.get(&**key).cloned())
                .collect(),
        )
    }

    fn replace(&self, key: &str, record: HealthRecord) -> StoreFuture<bool> {
        let mut records = lock(&self.0);
        let stored = records.get(key).map_or(0, HealthRecord::version);
        let is_next = record.version.checked_sub(1) == Some(stored);
        if is_next {
            records.insert(key.to_owned(), record);
        }
        StoreFuture::ready(is_next)
    }
}
