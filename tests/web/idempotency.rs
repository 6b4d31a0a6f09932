//! The `Idempotency-Key` header, in memory. The stores' tests have SQLite and Redis.

use std::{io, time::Duration};

use axum::{Router, body::Body, extract::Request, response::AppendHeaders};
use bytes::Bytes;
use futures::{StreamExt, future::join_all, stream};
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_reply::{DebounceLayer, DedupeLayer, dedupe::HttpIdempotencyLayer};

use crate::support::*;

fn layer() -> HttpIdempotencyLayer {
    DedupeLayer::default().for_idempotency_key()
}

fn with_header(mut request: Request, name: &'static str, value: &str) -> Request {
    request.headers_mut().append(name, value.parse().unwrap());
    request
}

fn keyed(key: &str, body: &str) -> Request {
    with_header(post("/", body), "idempotency-key", key)
}

#[tokio::test]
async fn a_repeat_gets_the_first_status_headers_and_body() {
    let calls = Log::default();
    let log = calls.clone();
    let charge = async move || {
        let headers = AppendHeaders([("link", "</a>"), ("link", "</b>")]);
        (StatusCode::CREATED, headers, vec![0xFF, log.push("") as u8])
    };
    let app = Router::new().fallback(charge).layer(layer());
    let first = app.clone().oneshot(keyed("k", "5")).await.unwrap();
    let mut repeat = app.oneshot(keyed("k", "5")).await.unwrap();

    assert_eq!(
        repeat.headers_mut().remove("idempotent-replayed").unwrap(),
        "true"
    );
    assert_eq!(
        (repeat.status().as_u16(), repeat.headers()),
        (201, first.headers())
    );
    for response in [first, repeat] {
        let body = response.into_body().collect().await.unwrap().to_bytes();
        assert_eq!(body[..], [0xFF, 0]);
    }
    assert_eq!(calls.all().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_same_key_with_another_body_is_refused_in_flight_and_after() {
    let (app, log) = echo(&[]);
    let app = app.layer(layer());
    let (first, during) = tokio::join!(call(&app, keyed("k", "5")), call(&app, keyed("k", "6")));
    assert_eq!((first.0, during.0), (200, 422));
    assert_eq!(call(&app, keyed("k", "6")).await.0, 422);
    assert_eq!(call(&app, keyed("k", "5")).await, (200, "5".into()));
    assert_eq!(log.all(), ["5"]);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_waits_for_the_first_response_though_its_caller_has_hung_up() {
    let (app, completed) = completing(&[]);
    let app = app.layer(layer());
    hang_up_after(1000, &app, keyed("k", "5")).await;
    let repeat = app.oneshot(keyed("k", "5")).await.unwrap();
    assert_eq!(repeat.headers()["idempotent-replayed"], "true");
    assert_eq!(completed.all(), ["5"]);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_outlives_its_caller_is_given_up_in_the_end() {
    let calls = Log::default();
    let hangs_once = async move || {
        if calls.push("") == 0 {
            std::future::pending::<()>().await;
        }
    };
    let app = Router::new().fallback(hangs_once).layer(layer());
    hang_up_after(1000, &app, keyed("k", "5")).await;
    assert_eq!(call(&app, keyed("k", "5")).await.0, 503);
    pause(5 * 60_000).await;
    assert_eq!(call(&app, keyed("k", "5")).await.0, 200);
}

#[tokio::test(start_paused = true)]
async fn only_so_many_handlers_outlive_their_callers() {
    let (app, completed) = completing(&[]);
    let app = app.layer(layer());
    for round in 1..=2 {
        let request = |key| keyed(&format!("{round} {key}"), "5");
        join_all((0..1_010).map(|key| hang_up_after(1000, &app, request(key)))).await;
        pause(5000).await;
        assert_eq!(completed.all().len(), round * 1_000);
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_is_given_anothers_response() {
    for name in [
        "authorization",
        "cookie",
        "x-api-key",
        "x-auth-token",
        "stripe-account",
        "x-forwarded-email",
        "x-jwt-assertion",
        "x-ms-client-principal",
        "x-password",
    ] {
        let (app, log) = echo(&[]);
        let app = app.layer(layer());
        for (attempt, caller) in ["ann", "bob", "ann"].into_iter().enumerate() {
            let request = with_header(keyed("k", "5"), name, caller);
            call(
                &app,
                with_header(request, "user-agent", &attempt.to_string()),
            )
            .await;
        }
        call(&app, keyed("k", "5")).await;
        assert_eq!(log.all().len(), 3, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_closure_can_say_who_is_calling() {
    let (app, log) = echo(&[]);
    let by_account = layer().with_caller(|request| *request.extensions().get::<&str>().unwrap());
    let app = app.layer(by_account);
    for (account, token) in [("ann", "1"), ("ann", "2"), ("bob", "2")] {
        let mut request = with_header(keyed("k", account), "authorization", token);
        request.extensions_mut().insert(account);
        assert_eq!(call(&app, request).await, (200, account.into()));
    }
    assert_eq!(log.all(), ["ann", "bob"]);
}

#[tokio::test(start_paused = true)]
async fn a_get_and_a_request_without_a_key_always_pass() {
    let (app, log) = echo(&[]);
    let app = app.layer(layer());
    for _ in 0..2 {
        let mut get = keyed("k", "");
        *get.method_mut() = Method::GET;
        for request in [get, keyed("", ""), post("/", "")] {
            call(&app, request).await;
        }
    }
    assert_eq!(log.all().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_invites_a_retry_is_kept_only_on_request() {
    for (releases, expected) in [(true, [500, 429, 402, 402]), (false, [500; 4])] {
        let dedupe = DedupeLayer::default().with_release_on_failure(releases);
        let app = echo(&[500, 429, 402]).0.layer(dedupe.for_idempotency_key());
        for status in expected {
            assert_eq!(call(&app, keyed("k", "5")).await.0, status);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_is_too_large_arrives_whole_and_its_request_never_runs_again() {
    let (app, log) = echo(&[]);
    let (app, body) = (app.layer(layer().with_max_response(100)), "x".repeat(101));
    assert_eq!(call(&app, keyed("k", &body)).await, (200, body.clone()));
    let (status, reason) = call(&app, keyed("k", &body)).await;
    assert!(status == 410 && reason.contains("a 200"), "{reason}");
    assert_eq!(log.all().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_response_that_never_ends_still_streams() {
    for (kind, wait) in [("text/event-stream", 0), ("text/plain", 30)] {
        let endless = async move || {
            let frames = stream::iter([io::Result::Ok(Bytes::from("a"))]).chain(stream::pending());
            ([("content-type", kind)], Body::from_stream(frames))
        };
        let app = Router::new().fallback(endless).layer(layer());
        let started = tokio::time::Instant::now();
        let mut body = app
            .clone()
            .oneshot(keyed("k", ""))
            .await
            .unwrap()
            .into_body();
        let frame = body.frame().await.unwrap().unwrap();
        assert_eq!(frame.into_data().unwrap(), "a");
        assert_eq!(started.elapsed(), Duration::from_secs(wait));
        assert_eq!(call(&app, keyed("k", "")).await.0, 410);
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_is_kept_for_as_long_as_its_key() {
    let (app, log) = echo(&[]);
    let app = app.layer(DedupeLayer::new(Duration::from_secs(60), 10).for_idempotency_key());
    for (wait, calls) in [(0, 1), (50_000, 1), (50_000, 1), (61_000, 2)] {
        pause(wait).await;
        assert_eq!(call(&app, keyed("k", "5")).await, (200, "5".into()));
        assert_eq!(log.all().len(), calls);
    }
}

#[tokio::test(start_paused = true)]
async fn below_debounce_each_key_has_a_response_of_its_own() {
    let debounce = DebounceLayer::default().for_json("/text", ["/chat"]);
    let (app, log) = echo(&[]);
    let app = app.layer(layer()).layer(debounce);
    let (a, b) = (message(1, "a"), message(2, "b"));
    for _ in 0..2 {
        let answers = tokio::join!(call(&app, keyed("1", &a)), call(&app, keyed("2", &b)));
        assert_eq!(answers, ((200, a.clone()), (200, b.clone())));
    }
    assert_eq!(log.all(), [a, b]);
}
