//! Claims among processes that share a store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::Router;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{BoxError, DedupeLayer, Inbound, Outcome, dedupe::DedupeStore};

use super::{on_each_store, post};
use crate::support::{Link, Loss, PausedStore, message, secs};

const EVENT: &str = r#"{"id":1}"#;

on_each_store! {
    after_a_crash_a_redelivery_runs_within_30_seconds,
    a_long_call_keeps_its_claim,
    a_typed_repeat_outwaits_a_process_that_has_crashed,
    a_message_that_was_visible_before_a_crash_is_not_answered_again,
    nothing_runs_while_the_store_is_away,
    a_commit_that_was_lost_is_made_again,
    a_key_that_version_1_stored_is_still_a_repeat,
}

struct Process {
    app: Router,
    link: Link,
    death: CancellationToken,
    calls: Arc<AtomicUsize>,
}

impl Process {
    fn start(store: &PausedStore, work: Duration) -> Self {
        let (death, calls) = (CancellationToken::new(), Arc::<AtomicUsize>::default());
        let (link, counter) = (store.link(&death), calls.clone());
        let handler = async move || {
            counter.fetch_add(1, Relaxed);
            sleep(work).await;
        };
        let dedupe = DedupeLayer::default().with_store(link.clone());
        let app = Router::new()
            .fallback(handler)
            .layer(dedupe.for_json("/id"));
        Self {
            app,
            link,
            death,
            calls,
        }
    }

    async fn status(&self) -> u16 {
        post(&self.app, EVENT).await.status().as_u16()
    }

    fn calls(&self) -> usize {
        self.calls.load(Relaxed)
    }
}

async fn after_a_crash_a_redelivery_runs_within_30_seconds(store: PausedStore) {
    let (first, next) = (
        Process::start(&store, secs(60)),
        Process::start(&store, secs(0)),
    );
    // Just after a renewal, when the lease has the most left.
    assert!(timeout(secs(11), first.status()).await.is_err());
    first.death.cancel();

    let (crashed, mut response) = (Instant::now(), post(&next.app, EVENT).await);
    assert_eq!(response.status(), 503);
    while response.status() == 503 {
        let wait = response.headers()["retry-after"].to_str().unwrap();
        sleep(secs(wait.parse().unwrap())).await;
        response = post(&next.app, EVENT).await;
        assert!(crashed.elapsed() < secs(30));
    }
    assert_eq!((response.status().as_u16(), next.calls()), (200, 1));
}

async fn a_long_call_keeps_its_claim(store: PausedStore) {
    let (first, other) = (
        Process::start(&store, secs(300)),
        Process::start(&store, secs(0)),
    );
    let repeats = async {
        for _ in 0..40 {
            sleep(secs(7)).await;
            assert_eq!(other.status().await, 503);
        }
    };
    assert_eq!(tokio::join!(first.status(), repeats).0, 200);
    assert_eq!((other.status().await, other.calls()), (200, 0));
}

async fn a_typed_repeat_outwaits_a_process_that_has_crashed(store: PausedStore) {
    assert_eq!(
        redeliver_after_crash(store, secs(1)).await,
        Outcome::Answered
    );
}

async fn a_message_that_was_visible_before_a_crash_is_not_answered_again(store: PausedStore) {
    assert_eq!(
        redeliver_after_crash(store, secs(3)).await,
        Outcome::Duplicate
    );
}

/// The turn becomes visible after two seconds, and ends after four.
async fn redeliver_after_crash(store: PausedStore, crash_at: Duration) -> Outcome {
    let deliver = |death: &CancellationToken| {
        let dedupe = DedupeLayer::default().with_store(store.link(death));
        let bot = dedupe.layer(service_fn(async |message: Inbound| {
            sleep(secs(2)).await;
            message.turn().mark_visible();
            sleep(secs(2)).await;
            Ok::<_, BoxError>(Outcome::Answered)
        }));
        bot.oneshot(message("a"))
    };
    let death = CancellationToken::new();
    assert!(timeout(crash_at, deliver(&death)).await.is_err());
    death.cancel();
    deliver(&CancellationToken::new()).await.unwrap()
}

async fn nothing_runs_while_the_store_is_away(store: PausedStore) {
    let process = Process::start(&store, secs(0));
    process.link.lose(Loss {
        claims_and_releases: 1.0,
        commits: 1.0,
    });
    assert_eq!((process.status().await, process.calls()), (503, 0));
    process.link.lose(Loss::default());
    assert_eq!((process.status().await, process.calls()), (200, 1));
}

async fn a_commit_that_was_lost_is_made_again(store: PausedStore) {
    let (first, other) = (
        Process::start(&store, secs(0)),
        Process::start(&store, secs(0)),
    );
    first.link.lose(Loss {
        claims_and_releases: 0.0,
        commits: 1.0,
    });
    assert_eq!(first.status().await, 200);
    sleep(secs(40)).await;
    assert_eq!((first.status().await, other.status().await), (200, 503));

    first.link.lose(Loss::default());
    sleep(secs(40)).await;
    assert_eq!(other.status().await, 200);
    assert_eq!((first.calls(), other.calls()), (1, 0));
}

async fn a_key_that_version_1_stored_is_still_a_repeat(store: PausedStore) {
    let process = Process::start(&store, secs(0));
    let key = "88yCIta8gjZb1hhW2gtt253xbnf1NBrv5THYfN7MQ3I".into();
    process.link.commit(&key, secs(1_200)).await.unwrap();
    assert_eq!((process.status().await, process.calls()), (200, 0));
}
