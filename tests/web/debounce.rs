use std::time::Duration;

use axum::{Extension, Router, body::Body};
use futures::future::join_all;
use http::Response;
use tokio::time::{Instant, timeout};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{DebounceLayer, DedupeLayer, debounce::HttpDebounceLayer, web::Burst};

use crate::support::*;

fn by_chat() -> HttpDebounceLayer {
    DebounceLayer::default().for_json("/text", ["/chat"])
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_joined_into_the_last_body_and_no_other_byte_changes() {
    let (app, log) = echo(&[]);
    let merged = Response::builder().status(202).body("merged").unwrap();
    let app = app.layer(by_chat().with_merged_response(merged));
    let last = r#"{ "ts": 1e400, "text" : "\"สวัสดี\"", "chat": 7, "id": 123456789012345678901234567890.10 }"#;

    let (first, second) =
        tokio::join!(send(&app, message(1, "hello")), send_after(200, &app, last));
    let joined = last.replace(r#": "\""#, r#": "hello\n\""#);
    assert_eq!(
        (first, second),
        ((202, "merged".into()), (200, joined.clone()))
    );
    assert_eq!(log.all(), [joined]);
}

#[tokio::test(start_paused = true)]
async fn chats_and_routes_are_kept_apart() {
    let (app, log) = echo(&[]);
    let app = app.layer(by_chat());
    tokio::join!(
        send(&app, message(1, "a")),
        send(&app, r#"{"chat":8,"text":"b"}"#),
        call(&app, post("/other", message(2, "c"))),
        call(&app, post("/?tenant=2", message(3, "d"))),
        call(&app, post("http://tenant.test/", message(4, "e"))),
    );
    assert_eq!(log.all().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn no_text_runs_under_anothers_credential() {
    let (app, log) = echo(&[]);
    let app = app.layer(by_chat());
    let from = |(id, token): (u32, &str)| {
        let mut request = post("/", message(id, token));
        let headers = request.headers_mut();
        headers.insert("authorization", token.parse().unwrap());
        headers.insert("idempotency-key", id.into());
        call(&app, request)
    };
    join_all([(1, "ann"), (2, "bob"), (3, "ann")].map(from)).await;
    let mut bodies = log.all();
    bodies.sort();
    assert_eq!(bodies, [message(2, "bob"), message(3, "ann\nann")]);
}

#[tokio::test(start_paused = true)]
async fn a_closure_can_give_the_key() {
    let (app, log) = echo(&[]);
    let app = app.layer(
        DebounceLayer::default()
            .for_request("/text", |request| request.uri().query().map(str::to_owned)),
    );
    let say = |text| call(&app, post("/?ann", format!(r#"{{"text":"{text}"}}"#)));
    tokio::join!(say("a"), say("b"));
    assert_eq!(log.all(), [r#"{"text":"a\nb"}"#]);
}

#[tokio::test(start_paused = true)]
async fn other_bodies_pass_at_once_and_untouched() {
    let (app, _) = echo(&[]);
    let app = app.layer(by_chat().with_ack_early(8));
    for body in ["", "a=b", r#"{"chat":7,"text":5}"#, r#"{"text":"no chat"}"#] {
        let started = Instant::now();
        assert_eq!(send(&app, body).await, (200, body.into()));
        assert_eq!(started.elapsed(), Duration::from_secs(1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_burst_fails_every_caller_so_that_dedupe_lets_them_back_in() {
    let (app, log) = echo(&[429]);
    let app = app
        .layer(by_chat())
        .layer(DedupeLayer::default().for_json("/id"));
    for expected in [(500, 429), (200, 200), (200, 200)] {
        let (first, last) = tokio::join!(
            send(&app, message(1, "a")),
            send_after(1, &app, message(2, "b"))
        );
        assert_eq!((first.0, last.0), expected);
    }
    assert_eq!(log.all(), [message(2, "a\nb"), message(2, "a\nb")]);
}

#[tokio::test(start_paused = true)]
async fn the_last_caller_gets_the_handlers_own_error() {
    let service = by_chat().layer(service_fn(async |_| Err::<Response<Body>, u8>(7)));
    let say = |id| service.clone().oneshot(post("/", message(id, "hi")));
    let (first, last) = tokio::join!(say(1), say(2));
    assert_eq!(first.unwrap().status(), 500);
    assert_eq!(last.err(), Some(7));
}

#[tokio::test(start_paused = true)]
async fn a_last_caller_that_hangs_up_loses_nobody_elses_text() {
    for (patience, text) in [(100, message(1, "a")), (800, message(2, "a\nb"))] {
        let (app, log) = echo(&[]);
        let app = app.layer(by_chat());
        let impatient = timeout(
            Duration::from_millis(patience),
            send_after(1, &app, message(2, "b")),
        );
        let (first, last) = tokio::join!(send(&app, message(1, "a")), impatient);
        assert_eq!((first.0, last.is_err()), (200, true));
        assert_eq!(log.all(), [text]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_is_text_like_any_other() {
    let (app, log) = echo(&[]);
    let app = app.layer(by_chat());
    tokio::join!(
        send(&app, message(1, "hello")),
        send_after(1, &app, message(2, "/stop"))
    );
    assert_eq!(log.all(), [message(2, "hello\n/stop")]);
}

#[tokio::test(start_paused = true)]
async fn on_request_a_command_is_not_merged_and_a_stop_discards_what_waits() {
    for (command, expected) in [
        ("/new", vec![message(1, "a"), message(2, "/new")]),
        ("/stop", vec![message(2, "/stop")]),
    ] {
        let (app, log) = echo(&[]);
        let app = app.layer(by_chat().with_commands());
        let (first, _) = tokio::join!(
            send(&app, message(1, "a")),
            send_after(1, &app, message(2, command))
        );
        assert_eq!((first.0, log.all()), (200, expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_without_a_text_follows_the_text_that_waits() {
    let (app, log) = echo(&[]);
    let app = app.layer(by_chat());
    let sticker = r#"{"chat":7,"sticker":"cat"}"#;
    tokio::join!(send(&app, message(1, "a")), send_after(1, &app, sticker));
    assert_eq!(log.all(), [message(1, "a"), sticker.into()]);
}

#[tokio::test(start_paused = true)]
async fn the_handler_can_read_the_original_bodies() {
    let originals = async |Extension(burst): Extension<Burst>| {
        let bodies: Vec<_> = burst
            .bodies()
            .map(|body| String::from_utf8_lossy(body))
            .collect();
        bodies.join(" ")
    };
    let app = Router::new().fallback(originals).layer(by_chat());
    let (a, b) = (message(1, "a"), message(2, "b"));
    let (_, last) = tokio::join!(send(&app, &*a), send_after(1, &app, &*b));
    assert_eq!(last.1, format!("{a} {b}"));
    assert_eq!(send(&app, "not JSON").await.1, "not JSON");
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_never_larger_than_one_body_may_be() {
    let (app, log) = echo(&[]);
    let app = app.layer(by_chat().with_max_body(100));
    let text = "x".repeat(15);
    join_all((1..=5).map(|id| send_after(id.into(), &app, message(id, &text)))).await;
    assert!(log.all().iter().all(|body| body.len() <= 100));
    assert_eq!(log.all().concat().matches(&text).count(), 5);
}

#[tokio::test(start_paused = true)]
async fn ack_early_merges_for_a_sender_that_waits_and_is_bounded() {
    let (app, log) = echo(&[]);
    let layer = by_chat().with_ack_early(2);
    let (app, started) = (app.layer(layer.clone()), Instant::now());
    for (id, text, status) in [(1, "a", 200), (2, "b", 200), (3, "c", 503)] {
        assert_eq!(send(&app, message(id, text)).await.0, status);
    }
    assert_eq!(started.elapsed(), Duration::ZERO);

    layer.drain().await;
    assert_eq!(started.elapsed(), Duration::from_millis(1500));
    assert_eq!(log.all(), [message(2, "a\nb")]);
    assert_eq!(send(&app, message(3, "c")).await.0, 200);
}

#[tokio::test(start_paused = true)]
async fn a_full_backlog_is_refused_and_not_acknowledged() {
    let small = DebounceLayer::default().with_max_backlog(1);
    let app = echo(&[])
        .0
        .layer(small.for_json("/text", ["/chat"]).with_ack_early(8));
    assert_eq!(send(&app, message(1, "a")).await.0, 200);
    let (status, reason) = send(&app, message(2, "b")).await;
    assert_eq!(
        (status, &*reason),
        (503, "the debounce backlog is full, at its limit of 1")
    );
}

#[tokio::test(start_paused = true)]
async fn ack_early_takes_any_size() {
    for size in [0, usize::MAX] {
        let (app, log) = echo(&[]);
        let layer = by_chat().with_ack_early(size);
        assert_eq!(
            send(&app.layer(layer.clone()), message(1, "a")).await.0,
            200
        );
        layer.drain().await;
        assert_eq!(log.all(), [message(1, "a")]);
    }
}
