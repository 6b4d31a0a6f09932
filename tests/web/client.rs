use std::{io, time::Duration};

use http::{Method, Request, Response};
use tokio::time::Instant;
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_reply::{
    FailoverLayer, PerRequestRetryLayer,
    failover::{Exhausted, Profile, ProfileState},
};

use crate::support::Log;

const RESET: u16 = 0;

type Server = BoxCloneSyncService<Request<String>, Response<String>, io::Error>;

/// Answers with each status and `Retry-After` in turn, and then 200. It logs the credentials.
fn server(answers: &'static [(u16, &str)]) -> (Server, Log) {
    let log = Log::default();
    let keys = log.clone();
    let service = service_fn(move |request: Request<String>| {
        let key = request
            .headers()
            .values()
            .find(|value| value.is_sensitive());
        let call = keys.push(key.map_or("", |key| key.to_str().unwrap()));
        std::future::ready(match answers.get(call).copied().unwrap_or((200, "")) {
            (RESET, _) => Err(io::ErrorKind::ConnectionReset.into()),
            (status, wait) => {
                let response = Response::builder()
                    .status(status)
                    .header("retry-after", wait);
                Ok(response.body(request.into_body()).unwrap())
            }
        })
    });
    (Server::new(service), log)
}

fn request(method: Method) -> Request<String> {
    let request = Request::builder()
        .method(method)
        .header("authorization", "stale");
    request.body("body".into()).unwrap()
}

fn two_keys() -> FailoverLayer {
    FailoverLayer::new([
        Profile::api_key("a", "key-a"),
        Profile::api_key("b", "key-b"),
    ])
}

#[tokio::test(start_paused = true)]
async fn every_preset_obeys_retry_after() {
    use PerRequestRetryLayer as Retry;
    for preset in [
        Retry::default(),
        Retry::telegram(),
        Retry::discord(),
        Retry::llm(),
    ] {
        let (client, started) = (
            preset.for_http().layer(server(&[(429, "33")]).0),
            Instant::now(),
        );
        let response = client.oneshot(request(Method::PUT)).await.unwrap();
        assert_eq!(
            (response.status().as_u16(), &**response.body()),
            (200, "body")
        );
        assert_eq!(started.elapsed(), Duration::from_secs(33));
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_response_is_returned_as_it_came() {
    let cases: [(&[_], _, _); 4] = [
        (&[(500, ""), (RESET, ""), (503, "")], 503, 3),
        (&[(429, "86400")], 429, 1),
        (&[(404, "")], 404, 1),
        (&[(501, "")], 501, 1),
    ];
    for (answers, status, calls) in cases {
        let (server, log) = server(answers);
        let client = PerRequestRetryLayer::default().for_http().layer(server);
        let response = client.oneshot(request(Method::GET)).await.unwrap();
        assert_eq!(
            (response.status().as_u16(), log.all().len()),
            (status, calls)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_last_error_is_not_hidden_by_an_earlier_response() {
    let (server, _) = server(&[(500, ""), (500, ""), (RESET, "")]);
    let client = PerRequestRetryLayer::default().for_http().layer(server);
    let error = client.oneshot(request(Method::GET)).await.unwrap_err();
    assert!(error.find::<io::Error>().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_post_is_repeated_only_with_a_key_or_on_request() {
    let retry = PerRequestRetryLayer::default().for_http();
    let mut keyed = request(Method::POST);
    keyed.headers_mut().insert("idempotency-key", 1.into());
    for (layer, request, status) in [
        (retry.clone(), request(Method::POST), 503),
        (retry.clone(), keyed, 200),
        (retry.with_repeatable(|_| true), request(Method::POST), 200),
    ] {
        let response = layer.layer(server(&[(503, "")]).0).oneshot(request).await;
        assert_eq!(response.unwrap().status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_limited_key_is_swapped_at_once_and_then_left_alone() {
    let (server, log) = server(&[(429, "20")]);
    let client = ServiceBuilder::new()
        .layer(two_keys().for_bearer())
        .layer(PerRequestRetryLayer::default().for_http())
        .service(server);
    let started = Instant::now();
    for _ in 0..2 {
        let call = tokio::spawn(client.clone().oneshot(request(Method::GET)));
        assert_eq!(call.await.unwrap().unwrap().status(), 200);
    }
    assert_eq!(log.all(), ["Bearer key-a", "Bearer key-b", "Bearer key-b"]);
    assert_eq!(started.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_post_is_made_once_and_the_next_takes_the_other_key() {
    let (server, log) = server(&[(401, "")]);
    let client = two_keys().for_header("X-Api-Key").layer(server);
    for status in [401, 200, 200] {
        let response = client.clone().oneshot(request(Method::POST)).await.unwrap();
        assert_eq!(response.status(), status);
    }
    assert_eq!(log.all(), ["key-a", "key-b", "key-b"]);
}

#[tokio::test(start_paused = true)]
async fn other_faults_cool_no_key() {
    let (failover, (server, _)) = (two_keys(), server(&[(404, ""), (500, ""), (RESET, "")]));
    let health = failover.handle();
    let client = failover.for_bearer().layer(server);
    for expected in [Some(404), Some(500), None] {
        let response = client.clone().oneshot(request(Method::GET)).await;
        assert_eq!(
            response.ok().map(|response| response.status().as_u16()),
            expected
        );
    }
    assert!(
        health
            .snapshot()
            .iter()
            .all(|key| key.state == ProfileState::Ready)
    );
}

#[tokio::test(start_paused = true)]
async fn when_every_key_must_wait_long_nothing_is_sent() {
    let (server, log) = server(&[(429, "600"), (429, "600")]);
    let client = two_keys().for_bearer().layer(server);
    let response = client.clone().oneshot(request(Method::GET)).await.unwrap();
    assert_eq!(response.status(), 429);
    let error = client.oneshot(request(Method::GET)).await.unwrap_err();
    assert!(error.find::<Exhausted>().is_some(), "{error:#}");
    assert_eq!(log.all().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn retry_waits_for_a_request_that_failover_may_not_repeat() {
    let (server, log) = server(&[(429, "2")]);
    let retry = PerRequestRetryLayer::default().for_http();
    let client = ServiceBuilder::new()
        .layer(two_keys().for_bearer())
        .layer(retry.with_repeatable(|_| true))
        .service(server);
    let response = client.oneshot(request(Method::POST)).await.unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(log.all(), ["Bearer key-a", "Bearer key-a"]);
}

#[tokio::test(start_paused = true)]
async fn an_idempotency_key_makes_an_unknown_outcome_safe_to_repeat() {
    let careful = PerRequestRetryLayer::default().with_resend_unknown(false);
    let retry = careful.for_http().with_repeatable(|_| true);
    let mut keyed = request(Method::POST);
    keyed.headers_mut().insert("idempotency-key", 1.into());
    for (request, calls) in [(request(Method::POST), 1), (keyed, 2)] {
        let (server, log) = server(&[(RESET, "")]);
        let _ = retry.layer(server).oneshot(request).await;
        assert_eq!(log.all().len(), calls);
    }
}

#[tokio::test(start_paused = true)]
async fn one_forbidden_resource_does_not_shut_the_client_out() {
    let (server, _) = server(&[(403, ""), (403, "")]);
    let (client, started) = (two_keys().for_bearer().layer(server), Instant::now());
    for status in [403, 200, 200] {
        let response = client.clone().oneshot(request(Method::GET)).await.unwrap();
        assert_eq!(response.status(), status);
    }
    assert_eq!(started.elapsed(), Duration::ZERO);
}
