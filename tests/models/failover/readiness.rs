//! No permit is held while failover waits for something else than the inner service.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, limit::ConcurrencyLimit, service_fn};
use tower_reply::{
    BoxError,
    failover::{FailoverLayer, Grant, OAuth, Profile},
};

use super::{Upstream, keys, store::Remote};
use crate::support::{hi, secs};

/// How long another caller waits for the only permit, while a prompt is under way through `layer`.
async fn wait_of_a_neighbour(layer: FailoverLayer) -> Duration {
    let mut limited = ConcurrencyLimit::new(Upstream::new().service(), 1);
    let slow = tokio::spawn(layer.layer(limited.clone()).oneshot(hi()));
    sleep(Duration::from_millis(10)).await;
    assert!(!slow.is_finished());
    let started = Instant::now();
    limited.ready().await.unwrap();
    let waited = started.elapsed();
    drop(limited);
    slow.await.unwrap().unwrap().into_text().await.unwrap();
    waited
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_holds_no_permit() {
    let store = Remote::new();
    store.set_down(true);
    assert_eq!(
        wait_of_a_neighbour(store.replica(keys(&["a"]))).await,
        Duration::ZERO
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_refresh_holds_no_permit() {
    let refresher = service_fn(|_| async {
        sleep(secs(5)).await;
        Ok::<_, BoxError>(Grant::new("access"))
    });
    let layer = FailoverLayer::new([Profile::oauth("me", OAuth::new("refresh", refresher))]);
    assert_eq!(wait_of_a_neighbour(layer).await, Duration::ZERO);
}
