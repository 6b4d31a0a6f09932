use std::{io, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures::stream;
use http::{Request, Response};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{DedupeLayer, dedupe::HttpDedupeLayer, web::JsonPointer};

use crate::support::*;

fn by_id() -> HttpDedupeLayer {
    DedupeLayer::default().for_json("/id")
}

#[tokio::test(start_paused = true)]
async fn a_repeat_gets_the_chosen_response_in_flight_and_after() {
    let (app, log) = echo(&[]);
    let seen = Response::builder().status(208).body("seen").unwrap();
    let app = app.layer(by_id().with_duplicate_response(seen));
    let body = message(1, "hi");

    let (first, during) = tokio::join!(send(&app, &*body), send_after(10, &app, &*body));
    assert_eq!((first.0, during), (200, (208, "seen".into())));
    assert_eq!(send(&app, &*body).await.0, 208);
    assert_eq!(log.all(), [body]);
}

#[tokio::test(start_paused = true)]
async fn any_answer_but_a_2xx_releases_the_key() {
    let (app, log) = echo(&[500, 404, 302, 201]);
    let app = app.layer(by_id());
    for expected in [500, 404, 302, 201, 200] {
        assert_eq!(send(&app, message(1, "hi")).await.0, expected);
    }
    assert_eq!(log.all().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_hangs_up_releases_the_key() {
    let (app, _) = echo(&[]);
    let app = app.layer(by_id());
    let impatient = tokio::time::timeout(Duration::from_millis(10), send(&app, message(1, "hi")));
    assert!(impatient.await.is_err());
    assert_eq!(send(&app, message(1, "hi")).await.1, message(1, "hi"));
}

#[tokio::test]
async fn an_error_keeps_its_type_and_releases_the_key() {
    let service = by_id().layer(service_fn(async |_| Err::<Response<Body>, u8>(7)));
    for _ in 0..2 {
        let result = service.clone().oneshot(post("/", message(1, "hi"))).await;
        assert_eq!(result.err(), Some(7));
    }
}

#[tokio::test(start_paused = true)]
async fn a_header_is_a_key_within_its_route() {
    let (app, log) = echo(&[]);
    let app = app.layer(DedupeLayer::default().for_header("X-Id"));
    for (path, id) in [
        ("/a", "1"),
        ("/a", "1"),
        ("/b", "1"),
        ("/a", ""),
        ("/a", ""),
    ] {
        let mut request = post(path, format!("{path}{id}"));
        request.headers_mut().insert("x-id", id.parse().unwrap());
        call(&app, request).await;
    }
    assert_eq!(log.all(), ["/a1", "/b1", "/a", "/a"]);
}

#[tokio::test(start_paused = true)]
async fn a_form_field_is_a_key_however_it_is_escaped() {
    let (app, log) = echo(&[]);
    let app = app.layer(DedupeLayer::default().for_form("MessageSid"));
    let new = [
        "Body=hi&MessageSid=SM+1",
        "MessageSid=SM2",
        "MessageSid=",
        "MessageSid=",
        "Body=MessageSid%3DSM2",
    ];
    for body in new.iter().chain(&["Message%53id=SM%201&Body=hi"]) {
        assert_eq!(send(&app, *body).await.0, 200);
    }
    assert_eq!(log.all(), new);
}

#[tokio::test(start_paused = true)]
async fn a_closure_gives_the_whole_key() {
    let (app, log) = echo(&[]);
    let by_query =
        DedupeLayer::default().for_request(|request| request.uri().query().map(str::to_owned));
    let app = app.layer(by_query);
    for path in ["/a?1", "/b?1", "/a?2"] {
        call(&app, post(path, path)).await;
    }
    assert_eq!(log.all(), ["/a?1", "/a?2"]);
}

#[tokio::test(start_paused = true)]
async fn bodies_without_an_id_always_pass_and_long_ids_keep_their_digits() {
    let (app, log) = echo(&[]);
    let app = app.layer(by_id());
    let nested = "[".repeat(100_000);
    let keyless = [
        "",
        "{",
        "[1]",
        r#"{"id":null}"#,
        r#"{"id":""}"#,
        r#"{"id":{}}"#,
        &nested,
    ];
    let long = [
        r#"{"id":123456789012345678901234567890}"#,
        r#"{"id":123456789012345678901234567891}"#,
    ];
    let bodies = [&keyless[..], &keyless, &long].concat();
    for body in &bodies {
        send(&app, *body).await;
    }
    assert_eq!(log.all(), bodies);
}

#[tokio::test(start_paused = true)]
async fn a_large_slow_or_broken_body_is_refused() {
    let (app, log) = echo(&[]);
    let app = app.layer(by_id().with_max_body(4));
    assert_eq!(send(&app, "12345").await.0, 413);
    let slow = Body::from_stream(stream::pending::<io::Result<Bytes>>());
    assert_eq!(call(&app, Request::new(slow)).await.0, 408);
    let broken = Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("reset"))]));
    assert_eq!(call(&app, Request::new(broken)).await.0, 400);
    send(&app, "1234").await;
    assert_eq!(log.all(), ["1234"]);
}

#[test]
#[should_panic = "`message.id` is not a JSON pointer"]
fn a_dotted_path_is_refused_when_the_layer_is_built() {
    let _ = DedupeLayer::default().for_json("message.id");
}

#[test]
#[should_panic = "`x id` is not a header name"]
fn a_malformed_header_literal_is_refused_when_the_layer_is_built() {
    let _ = DedupeLayer::default().for_header("x id");
}

#[tokio::test(start_paused = true)]
async fn a_pointer_from_a_config_is_an_error_or_works() {
    let load = |text: &str| serde_json::from_value::<JsonPointer>(text.into());
    for (text, advice) in [("id", "slashes"), ("/a~b", "`~0`"), ("/a~", "`~0`")] {
        let error = load(text).unwrap_err().to_string();
        assert!(error.contains(text) && error.contains(advice), "{error}");
    }
    let pointer = load("/~01").unwrap();
    assert_eq!(serde_json::to_value(&pointer).unwrap(), "/~01");
    let (app, log) = echo(&[]);
    let app = app.layer(DedupeLayer::default().for_json(pointer));
    for _ in 0..2 {
        send(&app, r#"{"~1":5}"#).await;
    }
    assert_eq!(log.all().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn tenants_may_use_the_same_id() {
    let (tenant, log) = echo(&[]);
    let app = axum::Router::new()
        .nest_service("/{tenant}", tenant)
        .layer(by_id());
    for (host, url) in [
        ("a", "/1/hook"),
        ("a", "/2/hook"),
        ("a", "/1/hook?bot=2"),
        ("b", "/1/hook"),
    ] {
        for _ in 0..2 {
            let mut request = post(url, message(1, "hi"));
            request.headers_mut().insert("host", host.parse().unwrap());
            call(&app, request).await;
        }
    }
    assert_eq!(log.all().len(), 4);
}
