//! Around any API: what each status, and each error of the client, leads to.

use std::io;

use http::Method;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_reply::{
    PerRequestRetryLayer,
    failover::Exhausted,
    message::{ErrorClass, LlmError},
};

use super::*;
use crate::support::Log;

const RESET: u16 = 0;
const NO_CONNECTION: u16 = 1;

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
            (NO_CONNECTION, _) => Err(io::ErrorKind::ConnectionRefused.into()),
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
        assert_eq!(read(response).await, (200, "body".into()));
        assert_eq!(started.elapsed(), Duration::from_secs(33));
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_response_is_returned_as_it_came() {
    let cases: [(&[_], _, _); 6] = [
        (&[(500, ""), (RESET, ""), (503, "")], 503, 3),
        (&[(429, "86400")], 429, 1),
        (&[(401, "")], 401, 1),
        (&[(404, "")], 404, 1),
        (&[(409, "")], 409, 1),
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
async fn a_post_that_may_have_run_is_repeated_only_with_a_key_or_on_request() {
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
async fn a_refused_post_goes_to_the_next_key() {
    let refusals: [&[_]; 5] = [
        &[(401, "")],
        &[(402, "")],
        &[(403, "")],
        &[(429, "9")],
        &[(NO_CONNECTION, "")],
    ];
    for answers in refusals {
        let (failover, (server, log), started) = (two_keys(), server(answers), Instant::now());
        let client = ServiceBuilder::new()
            .layer(failover.clone().for_header("X-Api-Key"))
            .layer(PerRequestRetryLayer::default().for_http())
            .service(server);
        let response = client.oneshot(request(Method::POST)).await.unwrap();
        assert_eq!(read(response).await, (200, "body".into()));
        assert_eq!(log.all(), ["key-a", "key-b"]);
        assert_eq!(started.elapsed(), Duration::ZERO);
        assert_eq!(all_ready(&failover), answers[0].0 == NO_CONNECTION);
    }
}

#[tokio::test(start_paused = true)]
async fn a_post_that_may_have_run_is_made_once_and_cools_no_key() {
    let faults: [&[_]; 5] = [
        &[(404, "")],
        &[(408, "")],
        &[(500, "")],
        &[(504, "")],
        &[(RESET, "")],
    ];
    for answers in faults {
        let (failover, (server, log)) = (two_keys(), server(answers));
        let client = ServiceBuilder::new()
            .layer(failover.clone().for_bearer())
            .layer(PerRequestRetryLayer::default().for_http())
            .service(server);
        let response = client.oneshot(request(Method::POST)).await;
        let status = response.map_or(RESET, |response| response.status().as_u16());
        assert_eq!((status, log.all().len()), (answers[0].0, 1));
        assert!(all_ready(&failover));
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_connection_the_caller_finds_the_clients_error() {
    let (server, log) = server(&[(NO_CONNECTION, ""); 4]);
    let client = ServiceBuilder::new()
        .layer(two_keys().for_header("x-key"))
        .layer(PerRequestRetryLayer::default().for_http())
        .service(server);
    let error = client.oneshot(request(Method::POST)).await.unwrap_err();
    assert_eq!(
        error.find().map(io::Error::kind),
        Some(io::ErrorKind::ConnectionRefused)
    );
    assert_eq!(log.all(), ["key-a", "key-b", "key-b", "key-b"]);
}

#[tokio::test(start_paused = true)]
async fn a_5xx_is_classed_as_what_it_is() {
    let seen = Log::default();
    let noted = seen.clone();
    let failover = two_keys().with_classifier(move |error| {
        noted.push(error.find::<LlmError>()?.class().to_string());
        None
    });
    let client = failover.for_bearer().layer(server(&[(503, "")]).0);
    client.oneshot(request(Method::GET)).await.unwrap();
    let mut classes = seen.all();
    classes.dedup();
    assert_eq!(classes, [ErrorClass::Overloaded.to_string()]);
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
async fn a_wait_that_retry_sits_out_holds_for_other_requests() {
    let ((server, log), started) = (server(&[(429, "20")]), Instant::now());
    let client = ServiceBuilder::new()
        .layer(keys(&["a"]).for_bearer())
        .layer(PerRequestRetryLayer::default().for_http())
        .service(server);
    let first = tokio::spawn(client.clone().oneshot(request(Method::POST)));
    sleep(secs(1)).await;
    let second = client.oneshot(request(Method::POST)).await.unwrap();
    assert_eq!(started.elapsed(), secs(20));
    assert_eq!(second.status(), 200);
    assert_eq!(first.await.unwrap().unwrap().status(), 200);
    assert_eq!(log.all().len(), 3);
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
