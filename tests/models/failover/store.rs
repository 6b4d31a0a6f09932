use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use futures::future::join;
use tokio::time::{Instant, sleep};
use tower_reply::{
    BoxError,
    failover::{FailoverLayer, HealthRecord, HealthStore, MemoryHealthStore, Profile},
    message::ErrorClass,
    store::StoreFuture,
};

use super::{Upstream, all_ready, keys, model, status, two_models};
use crate::support::{ask, hi, mins, refusal, secs};

const LATENCY: Duration = Duration::from_millis(5);

/// A store across a network: it takes time, keeps JSON, and can fail.
#[derive(Clone)]
pub(super) struct Remote(Arc<RemoteState>);

struct RemoteState {
    records: MemoryHealthStore,
    started: Instant,
    is_down: AtomicBool,
    written: Mutex<String>,
}

impl Remote {
    pub(super) fn new() -> Self {
        Self(Arc::new(RemoteState {
            records: MemoryHealthStore::default(),
            started: Instant::now(),
            is_down: AtomicBool::new(false),
            written: Mutex::default(),
        }))
    }

    /// Makes `layer` a replica on this store, with the same wall clock as the others.
    pub(super) fn replica(&self, layer: FailoverLayer) -> FailoverLayer {
        let now = SystemTime::UNIX_EPOCH + secs(1_800_000_000) + self.0.started.elapsed();
        layer.with_wall_clock(now).with_store(self.clone())
    }

    /// While it is down, it does not answer at all.
    pub(super) fn set_down(&self, is_down: bool) {
        self.0.is_down.store(is_down, Ordering::Relaxed);
    }

    /// Every key and record that it was ever given.
    pub(super) fn written(&self) -> String {
        self.0.written.lock().unwrap().clone()
    }

    fn answer<T: Send>(
        &self,
        work: impl FnOnce(&RemoteState) -> StoreFuture<T> + Send + 'static,
    ) -> StoreFuture<T> {
        let state = self.0.clone();
        StoreFuture::new(async move {
            sleep(LATENCY).await;
            if state.is_down.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
            Ok::<_, BoxError>(work(&state).await?)
        })
    }
}

impl HealthStore for Remote {
    fn load(&self, keys: &[Arc<str>]) -> StoreFuture<Vec<Option<HealthRecord>>> {
        let keys = keys.to_vec();
        self.answer(move |state| state.records.load(&keys))
    }

    fn replace(&self, key: &str, record: HealthRecord) -> StoreFuture<bool> {
        let (key, json) = (
            key.to_owned(),
            String::from_utf8(record.to_bytes()).unwrap(),
        );
        self.answer(move |state| {
            *state.written.lock().unwrap() += &format!("{key} {json}\n");
            state
                .records
                .replace(&key, HealthRecord::from_bytes(json.as_bytes()).unwrap())
        })
    }
}

async fn synced(layer: FailoverLayer) -> FailoverLayer {
    sleep(secs(1)).await;
    layer.handle().sync().await.unwrap();
    layer
}

#[tokio::test(start_paused = true)]
async fn a_cooldown_outlives_the_process_but_not_the_secret() {
    let (store, upstream) = (Remote::new(), Upstream::new());
    let started = |secret: &str| {
        let profiles = [
            Profile::api_key("a", secret),
            Profile::api_key("b", "spare"),
        ];
        store.replica(FailoverLayer::new(profiles).with_model(model("m")))
    };
    upstream.fail("hunter2", ErrorClass::Billing);
    ask(&upstream.under(&started("hunter2")), hi())
        .await
        .unwrap();
    sleep(mins(1)).await;

    ask(&upstream.under(&started("hunter2")), hi())
        .await
        .unwrap();
    ask(&upstream.under(&started("replaced")), hi())
        .await
        .unwrap();
    assert_eq!(
        upstream.calls(),
        ["m:hunter2", "m:spare", "m:spare", "m:replaced"]
    );
    assert!(store.written().contains("billing") && !store.written().contains("hunter2"));
}

#[tokio::test(start_paused = true)]
async fn replicas_that_fail_together_make_one_step_and_lose_no_write() {
    let (store, upstream) = (Remote::new(), Upstream::new());
    let one = store.replica(two_models(&["a"]));
    let two = store.replica(keys(&["a"]).with_fallbacks([model("tiny")]));
    upstream.fail("a", ErrorClass::RateLimit);
    join(
        refusal(&upstream.under(&one), hi()),
        refusal(&upstream.under(&two), hi()),
    )
    .await;

    let status = status(&synced(store.replica(keys(&["a"]))).await);
    assert_eq!((status.step, status.cooldowns.len()), (1, 3));
}

#[tokio::test(start_paused = true)]
async fn clearing_reaches_the_other_replicas_and_then_writing_stops() {
    let (store, upstream) = (Remote::new(), Upstream::new());
    let (one, two) = (store.replica(keys(&["a"])), store.replica(keys(&["a"])));
    upstream.fail("a", ErrorClass::Auth);
    refusal(&upstream.under(&one), hi()).await;
    let two = synced(two).await;
    assert!(!all_ready(&two));

    two.handle().clear("a");
    assert!(all_ready(&synced(one.clone()).await));
    upstream.heal();
    for layer in [&one, &two, &one] {
        ask(&upstream.under(layer), hi()).await.unwrap();
    }
    sleep(secs(1)).await;
    assert_eq!(store.written().lines().count(), 2);
}

#[tokio::test(start_paused = true)]
async fn failover_goes_on_without_its_store_and_catches_it_up_later() {
    let (store, upstream) = (Remote::new(), Upstream::new());
    let llm = upstream.under(&store.replica(keys(&["a", "b"])));
    store.set_down(true);
    upstream.fail("a", ErrorClass::Billing);
    for _ in 0..2 {
        ask(&llm, hi()).await.unwrap();
    }
    assert_eq!(
        upstream.timed_calls(),
        ["1 large:a", "1 large:b", "1 large:b"]
    );

    sleep(mins(1)).await;
    store.set_down(false);
    ask(&llm, hi()).await.unwrap();
    assert!(!all_ready(&synced(store.replica(keys(&["a"]))).await));
}
