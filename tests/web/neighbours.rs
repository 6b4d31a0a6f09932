//! The layers beside tower's and tower-http's.

use std::{io, time::Duration};

use axum::{
    Router,
    body::Body,
    middleware::{Next, from_fn},
};
use bytes::Bytes;
use futures::stream;
use http::{Request, Response};
use tokio::time::Instant;
use tower::{
    ServiceBuilder, ServiceExt, load_shed::error::Overloaded, timeout::error::Elapsed,
    util::option_layer,
};
use tower_http::{limit::RequestBodyLimitLayer, trace::TraceLayer};
use tower_reply::{
    Address, BoxError, DebounceLayer, DedupeLayer, DirectiveLayer, Inbound, Outcome,
    ServiceBuilderExt,
};

use crate::support::*;

fn inbound(chat: &str, id: &str) -> Inbound {
    Inbound::new(Address::new("test", chat), "ann", "hi").with_id(id)
}

async fn slow(_: Inbound) -> Result<Outcome, BoxError> {
    pause(1000).await;
    Ok(Outcome::Answered)
}

#[tokio::test(start_paused = true)]
async fn a_timeout_below_releases_the_key() {
    let bot = ServiceBuilder::new()
        .dedupe()
        .debounce()
        .timeout(Duration::from_millis(10))
        .service_fn(slow);
    for _ in 0..2 {
        let call = tokio::spawn(bot.clone().oneshot(inbound("1", "1")));
        assert!(call.await.unwrap().unwrap_err().find::<Elapsed>().is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_takes_one_permit_and_what_is_shed_can_come_again() {
    let bot = ServiceBuilder::new()
        .dedupe()
        .debounce()
        .load_shed()
        .concurrency_limit(1)
        .service_fn(slow);
    let say = async |delay, chat, id| {
        pause(delay).await;
        bot.clone().oneshot(inbound(chat, id)).await
    };
    let (first, last, other) = tokio::join!(say(0, "1", "1"), say(1, "1", "2"), say(100, "2", "3"));
    assert_eq!(
        (first.unwrap(), last.unwrap()),
        (Outcome::Merged, Outcome::Answered)
    );
    assert!(other.unwrap_err().find::<Overloaded>().is_some());
    assert_eq!(say(0, "2", "3").await.unwrap(), Outcome::Answered);
}

#[tokio::test(start_paused = true)]
async fn a_buffer_fits_above_and_below_and_dedupe_can_be_optional() {
    for (is_on, repeat) in [(true, Outcome::Duplicate), (false, Outcome::Answered)] {
        let bot = ServiceBuilder::new()
            .buffer(4)
            .debounce()
            .option_layer(is_on.then(DedupeLayer::default))
            // Both sides of an option must fail with one type.
            .map_err(tower_reply::Error::new)
            .directives()
            .buffer(4)
            .service_fn(slow);
        for expected in [Outcome::Answered, repeat] {
            assert_eq!(
                bot.clone().oneshot(inbound("1", "1")).await.unwrap(),
                expected
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn trace_and_a_body_limit_fit_on_either_side() {
    let (app, log) = echo(&[]);
    let app = app.layer(
        ServiceBuilder::new()
            .layer(TraceLayer::new_for_http())
            .layer(RequestBodyLimitLayer::new(64))
            .layer(DedupeLayer::default().for_json("/id"))
            .layer(DebounceLayer::default().for_json("/text", ["/chat"]))
            .layer(DirectiveLayer::default().for_json("/text"))
            .layer(RequestBodyLimitLayer::new(64))
            .layer(TraceLayer::new_for_http()),
    );
    tokio::join!(
        send(&app, message(1, "a")),
        send_after(1, &app, message(2, "b /v on"))
    );
    let undeclared = Request::new(Body::from("x".repeat(65)));
    assert_eq!(call(&app, undeclared).await.0, 413);
    assert_eq!(log.all(), [message(2, "a\nb")]);
}

#[tokio::test(start_paused = true)]
async fn the_http_layers_ready_a_limit_and_a_buffer_below_them() {
    let (app, log) = echo(&[]);
    let service = ServiceBuilder::new()
        .layer(DedupeLayer::default().for_json("/id"))
        .layer(DebounceLayer::default().for_json("/text", ["/chat"]))
        .layer(DirectiveLayer::default().for_json("/text"))
        .timeout(Duration::from_secs(5))
        .concurrency_limit(1)
        .buffer(1)
        .service(app);
    let say = |body: String| service.clone().oneshot(post("/", body));
    tokio::try_join!(
        say(message(1, "a")),
        say(message(2, "b")),
        say("other".into())
    )
    .unwrap();
    assert_eq!(log.all(), ["other".into(), message(2, "a\nb")]);
}

#[tokio::test(start_paused = true)]
async fn a_from_fn_fits_on_either_side_of_each_layer() {
    async fn count(request: Request<Body>, next: Next) -> Response<Body> {
        let mut response = next.run(request).await;
        response.headers_mut().append("x-passed", 1.into());
        response
    }
    let app = echo(&[]).0.layer(
        ServiceBuilder::new()
            .layer(from_fn(count))
            .layer(DedupeLayer::default().for_json("/id"))
            .layer(from_fn(count))
            .layer(DebounceLayer::default().for_json("/text", ["/chat"]))
            .layer(from_fn(count))
            .layer(DirectiveLayer::default().for_json("/text"))
            .layer(from_fn(count))
            .layer(DedupeLayer::default().for_idempotency_key())
            .layer(from_fn(count)),
    );
    let response = app.oneshot(post("/", message(1, "a"))).await.unwrap();
    assert_eq!(response.headers().get_all("x-passed").iter().count(), 5);
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_never_ends_holds_no_permit() {
    macro_rules! check {
        ($layer:expr) => {
            let limited = ServiceBuilder::new().layer($layer).concurrency_limit(1);
            let app = Router::new().fallback_service(limited.service(echo(&[]).0));
            let endless = Body::from_stream(stream::pending::<io::Result<Bytes>>());
            let started = Instant::now();
            let other = async { (send_after(1, &app, "other").await.0, started.elapsed()) };
            let (upload, other) = tokio::join!(call(&app, Request::new(endless)), other);
            assert_eq!((upload.0, other), (408, (200, Duration::from_millis(1001))));
        };
    }
    check!(DedupeLayer::default().for_json("/id"));
    check!(DedupeLayer::default().for_idempotency_key());
    check!(DebounceLayer::default().for_json("/text", ["/chat"]));
    check!(DirectiveLayer::default().for_json("/text"));
}

#[tokio::test(start_paused = true)]
async fn an_http_layer_can_be_optional() {
    for (is_on, calls) in [(true, 1), (false, 2)] {
        let (app, log) = echo(&[]);
        // Both sides of an option must answer with one type.
        let dedupe = ServiceBuilder::new()
            .map_response(axum::response::IntoResponse::into_response)
            .layer(DedupeLayer::default().for_json("/id"));
        let app = app.layer(option_layer(is_on.then_some(dedupe)));
        send(&app, message(1, "a")).await;
        send(&app, message(1, "a")).await;
        assert_eq!(log.all().len(), calls);
    }
}
