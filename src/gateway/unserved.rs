//! Warns of messages in an inbox that no process serves.

use std::{collections::BTreeMap, time::Duration};

use super::{inbox_name::is_served, storage::Storage};
use crate::{Error, retry::Backoff};

/// Warns once of each such inbox, when two polls in a row have found it: at the first, its channel
/// may still be starting.
pub(super) async fn watch(storage: Storage) {
    let pauses = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));
    let mut times_found = BTreeMap::<String, u32>::new();
    for polls in 1..=u32::MAX {
        // The inboxes themselves log that the store is unavailable.
        if let Ok(unserved) = count_unserved(&storage).await {
            times_found.retain(|inbox, _| unserved.contains_key(inbox));
            for (inbox, messages) in unserved {
                let times = times_found.entry(inbox.clone()).or_default();
                *times = times.saturating_add(1);
                if *times == 2 {
                    tracing::warn!(
                        inbox,
                        messages,
                        "nobody serves this inbox; its messages wait until a channel has its bot"
                    );
                }
            }
        }
        tokio::time::sleep(pauses.delay(polls, 0.5)).await;
    }
}

/// The number of messages in each unserved inbox.
async fn count_unserved(storage: &Storage) -> Result<BTreeMap<String, u64>, Error> {
    let (backlog, mut unserved) = (storage.backlog().await?, BTreeMap::new());
    for (inbox, messages) in backlog.entries {
        if !is_served(storage, &inbox).await? {
            unserved.insert(inbox, messages);
        }
    }
    Ok(unserved)
}
