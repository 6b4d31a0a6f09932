use std::{sync::Arc, time::Duration};

use tower_reply::channel::Recent;

#[tokio::test(start_paused = true)]
async fn an_idle_entry_expires_and_the_oldest_makes_room() {
    let (recent, value) = (Recent::new(Duration::from_secs(60)), Arc::new(()));
    (0..=20_000).for_each(|key| recent.set(key, Some(value.clone())));
    assert_eq!(recent.get(0), None);

    tokio::time::advance(Duration::from_secs(59)).await;
    assert!(recent.get(1).is_some());
    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!(recent.get(2), None);
    let entries_kept = Arc::strong_count(&value) - 1;
    assert_eq!(entries_kept, 1);
}
