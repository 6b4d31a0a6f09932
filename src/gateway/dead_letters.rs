//! Tells the operator of dead letters, and how to replay them.

use std::time::Duration;

use super::{Config, storage::Storage};
use crate::retry::Backoff;

/// Logs those that are there at the start, and each rise in their number.
pub(super) async fn watch(storage: Storage, config: &Config) {
    let [list, replay] = ["dead-letters", "dead-letters replay --all"].map(|it| config.command(it));
    let advice = format!("`{list}` lists them, and `{replay}` has them answered");
    let pauses = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));
    let mut last_count = None;
    for polls in 1..=u32::MAX {
        // The inboxes themselves log that the store is unavailable.
        if let Ok(count) = storage.backlog().await.map(|it| it.dead_letters) {
            match last_count.replace(count) {
                None if count > 0 => tracing::info!(count, "the store has dead letters; {advice}"),
                Some(earlier) if count > earlier => {
                    tracing::warn!(count, "the store has new dead letters; {advice}");
                }
                _ => {}
            }
        }
        tokio::time::sleep(pauses.delay(polls, 0.5)).await;
    }
}
