//! A repeat that meets a running call.

use std::time::Duration;

use axum::Router;
use futures::future::join_all;
use tokio::time::Instant;
use tower::{ServiceBuilder, ServiceExt};
use tower_reply::DedupeLayer;

use crate::support::*;

fn deduped(handler: Router) -> Router {
    handler.layer(DedupeLayer::default().for_json("/id"))
}

#[tokio::test(start_paused = true)]
async fn it_is_acknowledged_only_once_the_first_call_has_succeeded() {
    let (app, completed) = completing(&[]);
    let (app, body, started) = (deduped(app), message(1, "a"), Instant::now());
    let repeat = async { (send_after(1000, &app, &*body).await, started.elapsed()) };
    let (_, repeat) = tokio::join!(send(&app, &*body), repeat);
    assert_eq!(repeat, ((200, String::new()), Duration::from_secs(2)));
    assert_eq!(completed.all(), [body]);
}

#[tokio::test(start_paused = true)]
async fn one_of_them_runs_if_the_first_call_fails() {
    let (app, completed) = completing(&[500]);
    let (app, body) = (deduped(app), message(1, "a"));
    let answers = join_all([0, 1000, 1001, 1002].map(|at| send_after(at, &app, &*body))).await;
    let statuses: Vec<_> = answers.iter().map(|answer| answer.0).collect();
    assert_eq!(statuses, [500, 200, 200, 200]);
    assert_eq!(completed.all(), [body]);
}

#[tokio::test(start_paused = true)]
async fn it_runs_if_the_first_caller_hangs_up() {
    let (app, completed) = completing(&[]);
    let (app, body) = (deduped(app), message(1, "a"));
    let (_, repeat) = tokio::join!(
        hang_up_after(1500, &app, post("/", &*body)),
        send_after(1000, &app, &*body)
    );
    assert_eq!(repeat, (200, body.clone()));
    assert_eq!(completed.all(), [body]);
}

#[tokio::test(start_paused = true)]
async fn it_waits_without_a_permit() {
    let limited = ServiceBuilder::new()
        .layer(DedupeLayer::default().for_json("/id"))
        .concurrency_limit(2);
    let app = Router::new().fallback_service(limited.service(completing(&[]).0));
    let started = Instant::now();
    tokio::join!(
        send(&app, message(1, "a")),
        send_after(1, &app, message(1, "a")),
        send_after(2, &app, message(2, "b"))
    );
    assert_eq!(started.elapsed(), Duration::from_millis(2002));
}

#[tokio::test(start_paused = true)]
async fn past_the_limits_on_waiting_it_is_asked_to_come_again() {
    for (layer, after, cause) in [
        (
            DedupeLayer::default().with_max_waiters(0),
            0,
            "too many repeats",
        ),
        (
            DedupeLayer::default().with_max_wait(Duration::from_secs(1)),
            1,
            "waited too long",
        ),
    ] {
        let (app, completed) = completing(&[]);
        let (app, body) = (app.layer(layer.for_json("/id")), message(1, "a"));
        let repeat = async {
            pause(1).await;
            let started = Instant::now();
            let response = app.clone().oneshot(post("/", &*body)).await.unwrap();
            assert_eq!(started.elapsed(), Duration::from_secs(after));
            assert_eq!(response.status(), 503);
            assert_eq!(response.headers()["retry-after"], "5");
            axum::body::to_bytes(response.into_body(), 1000)
                .await
                .unwrap()
        };
        let (_, reason) = tokio::join!(send(&app, &*body), repeat);
        assert!(String::from_utf8_lossy(&reason).contains(cause));
        assert_eq!(completed.all(), [body]);
    }
}
