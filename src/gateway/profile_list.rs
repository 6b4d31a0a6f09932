//! The list of profiles that `serve` leaves in the store.
//!
//! A profile's health is stored under a digest of its secret, so without the list only a process
//! that has the secrets could find it.

use std::time::Duration;

use super::{Gateway, storage::Storage};
use crate::{Error, failover::ProfileRef, store::RecordStore};

const NAMESPACE: &str = "gateway";
const KEY: &str = "profiles";
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

impl Gateway {
    /// Replaces the list, once the store takes it.
    pub(super) async fn store_profile_list(&self) {
        let profiles = self.assembly.models.profiles.iter();
        let list: Vec<_> = profiles.map(|it| ProfileRef::new(&it.profile)).collect();
        let (Some(storage), Ok(list)) = (&self.assembly.storage, serde_json::to_vec(&list)) else {
            return;
        };
        let write = || RecordStore::set(storage, NAMESPACE, KEY, Some(list.clone().into()), None);
        // The inboxes themselves log that the store is unavailable.
        while write().await.is_err() {
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }
}

/// A file of stored format 1 has no records until it is opened for writing, so a failure to read
/// gives an empty list. A store that is down fails the reads that follow as well.
pub(super) async fn load(storage: &Storage) -> Result<Vec<ProfileRef>, Error> {
    match RecordStore::get(storage, NAMESPACE, KEY).await {
        Ok(Some(list)) => serde_json::from_slice(&list).map_err(Error::new),
        Ok(None) | Err(_) => Ok(Vec::new()),
    }
}
