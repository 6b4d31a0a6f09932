//! The memory for request bodies, in the server layers and in a webhook.

use std::{convert::Infallible, time::Duration};

use axum::{Router, body::Body, extract::Request, routing::post};
use bytes::Bytes;
use futures::{StreamExt, future::join_all, stream};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};
use tower::ServiceExt;
use tower_reply::{
    DebounceLayer, DedupeLayer, DirectiveLayer,
    util::body::{BodyBudget, BodyLimits},
};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Answers after `work`.
fn handler(work: Duration) -> Router {
    Router::new().route("/", post(async move || sleep(work).await))
}

fn deduped(budget: &BodyBudget, work: Duration) -> Router {
    let layer = DedupeLayer::default().for_header("x-id");
    handler(work).layer(layer.with_body_budget(budget.clone()))
}

/// Sends `bytes` in frames of 16 KiB, a millisecond apart, and gives the status.
fn send(app: &Router, bytes: usize, ends: bool) -> JoinHandle<u16> {
    static FRAME: [u8; 16 * KIB] = [b' '; 16 * KIB];
    let frames = stream::iter((0..bytes).step_by(FRAME.len())).then(move |sent| async move {
        sleep(Duration::from_millis(u64::from(sent > 0))).await;
        Ok::<_, Infallible>(Bytes::from_static(&FRAME[..FRAME.len().min(bytes - sent)]))
    });
    let body = Body::from_stream(frames.chain(stream::pending().take(usize::from(!ends))));
    let call = app.clone().oneshot(Request::post("/").body(body).unwrap());
    tokio::spawn(async { call.await.unwrap().status().as_u16() })
}

async fn statuses(calls: Vec<JoinHandle<u16>>) -> Vec<u16> {
    let ended = join_all(calls).await;
    ended.into_iter().map(Result::unwrap).collect()
}

/// Each server layer, and a webhook. Without `budget` they have their own.
fn readers(budget: Option<&BodyBudget>) -> Vec<Router> {
    macro_rules! budgeted {
        ($reader:expr) => {
            match budget {
                Some(budget) => $reader.with_body_budget(budget.clone()),
                None => $reader,
            }
        };
    }
    let app = || handler(Duration::ZERO);
    vec![
        app().layer(budgeted!(DedupeLayer::default().for_header("x-id"))),
        app().layer(budgeted!(DedupeLayer::default().for_idempotency_key())),
        app().layer(budgeted!(
            DebounceLayer::default().for_json("/text", ["/chat"])
        )),
        app().layer(budgeted!(DirectiveLayer::default().for_json("/text"))),
        #[cfg(feature = "channel")]
        Router::new().route_service("/", budgeted!(webhook::accepting())),
    ]
}

#[cfg(feature = "channel")]
mod webhook {
    use bytes::Bytes;
    use http::{Response, StatusCode, request::Parts};
    use tower_reply::channel::webhook::{Endpoint, Webhook};

    struct Accepting;

    impl Endpoint for Accepting {
        async fn receive(&self, _: Parts, _: Bytes) -> Result<Response<Bytes>, StatusCode> {
            Ok(Response::default())
        }
    }

    pub fn accepting() -> Webhook {
        Webhook::new(Accepting)
    }
}

#[tokio::test(start_paused = true)]
async fn endless_bodies_are_bounded_in_total_and_keep_out_no_other() {
    let budget = BodyBudget::new(8 * MIB);
    for app in readers(Some(&budget)) {
        let endless: Vec<_> = (0..100).map(|_| send(&app, 2 * MIB, false)).collect();
        for _ in 0..150 {
            sleep(Duration::from_millis(10)).await;
            assert!(budget.held() <= 8 * MIB);
            let began = Instant::now();
            assert_eq!(send(&app, KIB, true).await.unwrap(), 200);
            assert_eq!(began.elapsed(), Duration::ZERO);
        }
        assert!(budget.held() > 4 * MIB);
        assert_eq!(send(&app, 2 * MIB, true).await.unwrap(), 200);

        let ended = statuses(endless).await;
        assert!(ended.iter().all(|status| [408, 503].contains(status)));
        assert_eq!(budget.held(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_holds_48_mib_of_large_bodies() {
    for app in readers(None) {
        let endless = (0..40).map(|_| send(&app, 2 * MIB, false)).collect();
        let ended = statuses(endless).await;
        assert_eq!(ended.iter().filter(|status| **status == 408).count(), 24);
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_body_displaces_the_oldest_that_stalls() {
    let budget = BodyBudget::new(256 * KIB);
    let app = deduped(&budget, Duration::ZERO);
    let stalled = (0..4).map(|_| send(&app, 64 * KIB, false)).collect();
    sleep(Duration::from_millis(10)).await;
    assert_eq!(budget.held(), 256 * KIB);

    assert_eq!(send(&app, KIB, true).await.unwrap(), 200);
    assert_eq!(statuses(stalled).await, [503, 408, 408, 408]);
    assert_eq!(budget.refused(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_being_handled_counts_and_is_never_displaced() {
    let budget = BodyBudget::new(2 * MIB);
    let app = deduped(&budget, Duration::from_secs(10));
    let handled = send(&app, MIB, true);
    sleep(Duration::from_secs(5)).await;

    let large = || Request::post("/").body(Body::from(vec![0; MIB])).unwrap();
    let refused = app.clone().oneshot(large()).await.unwrap();
    assert_eq!(refused.status(), 503);
    assert!(refused.headers().contains_key("retry-after"));
    assert_eq!(handled.await.unwrap(), 200);
    assert_eq!(app.oneshot(large()).await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_larger_than_the_budget_passes_beside_small_ones() {
    let budget = BodyBudget::new(256 * KIB);
    let app = deduped(&budget, Duration::from_secs(1));
    let calls = [KIB, 2 * MIB, KIB].map(|bytes| send(&app, bytes, true));
    assert_eq!(statuses(calls.into()).await, [200; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_hangs_up_gives_its_room_back() {
    let budget = BodyBudget::default();
    let call = send(&deduped(&budget, Duration::ZERO), MIB, false);
    sleep(Duration::from_secs(1)).await;
    assert_eq!(budget.held(), MIB);
    call.abort();
    assert!(call.await.is_err());
    assert_eq!(budget.held(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_body_is_read_whole_however_it_is_framed() {
    let mut random = fastrand::Rng::with_seed(1);
    for largest in [1, 100, 70 * KIB, 200 * KIB] {
        let mut frame = |_| {
            let mut bytes = vec![0; random.usize(0..=largest)];
            random.fill(&mut bytes);
            bytes
        };
        let frames: Vec<_> = (0..10).map(&mut frame).collect();
        let body = Body::from_stream(stream::iter(frames.clone()).map(Ok::<_, Infallible>));
        let (whole, _) = BodyLimits::default().read(body).await.unwrap();
        assert!(whole == frames.concat());
    }
}
