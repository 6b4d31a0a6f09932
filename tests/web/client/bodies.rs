//! Bodies are read within limits, and none of their bytes is lost.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use http::HeaderMap;
use http_body_util::{Empty, Full};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, limit::ConcurrencyLimit, service_fn};
use tower_reply::{
    BoxError, PerRequestRetryLayer,
    web::{BufferBodyLayer, BufferError},
};

use super::{
    api::{Answer, Api},
    *,
};
use crate::logs::Logs;

#[tokio::test(start_paused = true)]
async fn a_long_or_stalled_error_body_arrives_whole() {
    let long = "ก".repeat(100_000);
    let trailers = HeaderMap::from_iter([(http::header::ETAG, 1.into())]);
    for (answer, body, waited) in [
        (
            Answer::new(401, &long).pause(secs(60)).then("!"),
            format!("{long}!"),
            0,
        ),
        (
            Answer::new(401, "{").pause(secs(60)).then("}"),
            "{}".into(),
            5,
        ),
        (Answer::new(401, "no"), "no".into(), 0),
    ] {
        let (api, started) = (
            Api::new([answer.trailers(trailers.clone())]),
            Instant::now(),
        );
        let response = keys(&["a"])
            .for_bearer()
            .layer(api)
            .oneshot(chat())
            .await
            .unwrap();
        assert_eq!(started.elapsed(), secs(waited));
        let whole = response.into_body().collect().await.unwrap();
        assert_eq!(whole.trailers(), Some(&trailers));
        assert!(whole.to_bytes() == body);
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_body_that_breaks_keeps_its_status_and_its_error() {
    let api = Api::new([Answer::new(401, "{").reset()]);
    let response = keys(&["a"])
        .for_bearer()
        .layer(api)
        .oneshot(chat())
        .await
        .unwrap();
    assert_eq!(
        (
            response.status().as_u16(),
            response.body().size_hint().exact()
        ),
        (401, None)
    );
    assert!(response.into_body().collect().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_body_keeps_its_exact_size() {
    for (status, size) in [(200, 10), (400, 0), (400, 10), (400, 100_000)] {
        let server = service_fn(move |_: Request<Empty<Bytes>>| async move {
            let body = Full::new(Bytes::from(vec![b'x'; size]));
            Ok::<_, BoxError>(Response::builder().status(status).body(body)?)
        });
        let response = two_keys()
            .for_bearer()
            .layer(server)
            .oneshot(Request::default())
            .await;
        assert_eq!(
            response.unwrap().body().size_hint().exact(),
            Some(size as u64)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_not_clone_is_sent_again() {
    let request = || chat().map(|body| Answer::stream(&body, 3).into_body());
    let api = Api::new([401, 200, 401].map(|status| Answer::new(status, "")));
    let plain = ServiceBuilder::new()
        .layer(BufferBodyLayer::default())
        .layer(two_keys().for_bearer());
    plain.service(api.clone()).oneshot(request()).await.unwrap();
    two_keys()
        .for_llm()
        .layer(api.clone())
        .oneshot(request())
        .await
        .unwrap();
    assert_eq!(api.calls(), ["large key-a", "large key-b"].repeat(2));
}

#[tokio::test(start_paused = true)]
async fn a_request_body_past_a_limit_is_an_error_and_nothing_is_sent() {
    let limits = BufferBodyLayer::default()
        .with_max_size(4)
        .with_time_limit(secs(3));
    let (api, start) = (Api::new([]), Answer::new(200, "123"));
    for (body, expected) in [
        (start.clone().then("45"), "larger than 4 bytes"),
        (start.clone().pause(secs(4)), "did not end within 3s"),
        (start.clone().trailers(HeaderMap::new()), "has trailers"),
        (start.reset(), "broke off"),
    ] {
        let request = || Request::new(body.clone().into_body());
        let failover = two_keys().for_llm().with_buffer(limits).layer(api.clone());
        let retry = PerRequestRetryLayer::llm()
            .for_llm()
            .with_buffer(limits)
            .layer(api.clone());
        for error in [
            failover.oneshot(request()).await.unwrap_err(),
            retry.oneshot(request()).await.unwrap_err(),
        ] {
            assert!(
                error
                    .find::<BufferError>()
                    .unwrap()
                    .to_string()
                    .contains(expected),
                "{error}"
            );
        }
    }
    assert!(api.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_slow_upload_holds_no_permit() {
    let client = two_keys()
        .for_llm()
        .layer(ConcurrencyLimit::new(Api::new([]), 1));
    let upload = Request::new(Answer::new(200, "{").pause(secs(30)).into_body());
    let slow = tokio::spawn(client.clone().oneshot(upload));
    sleep(secs(1)).await;
    let started = Instant::now();
    client.oneshot(chat()).await.unwrap();
    assert_eq!(started.elapsed(), Duration::ZERO);
    assert_eq!(slow.await.unwrap().unwrap().status(), 200);
}

/// Has one connection, which is taken for as long as its response lives.
#[derive(Clone)]
struct OneConnection(Api, Arc<Semaphore>);

impl Service<Request<Full<Bytes>>> for OneConnection {
    type Response = <Api as Service<Request<String>>>::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(self.1.try_acquire().map(drop).map_err(Into::into))
    }

    fn call(&mut self, request: Request<Full<Bytes>>) -> Self::Future {
        let (call, connection) = (self.0.call(request), self.1.clone().try_acquire_owned());
        Box::pin(async move {
            let mut response = call.await?;
            response.extensions_mut().insert(Arc::new(connection?));
            Ok(response)
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_response_is_let_go_before_the_next_call_waits() {
    let api = Api::new([401, 503].map(|status| Answer::new(status, "")));
    let client = ServiceBuilder::new()
        .layer(two_keys().for_llm())
        .layer(PerRequestRetryLayer::llm().for_llm())
        .service(OneConnection(api, Arc::new(Semaphore::new(1))));
    assert_eq!(client.oneshot(chat()).await.unwrap().status(), 200);
}

/// The bodies that are sent for `body` while the model is down.
async fn sent_as<B: Clone + Send + 'static>(body: B) -> Vec<B> {
    let (sender, sent) = std::sync::mpsc::channel();
    let client = service_fn(move |request: Request<B>| {
        sender.send(request.into_body()).unwrap();
        std::future::ready(Response::builder().status(503).body(String::new()))
    });
    let failover = keys(&["a"]).with_fallbacks([model("small")]).for_bearer();
    let request = Request::post(CHAT).body(body).unwrap();
    failover.layer(client).oneshot(request).await.unwrap();
    sent.try_iter().collect()
}

#[tokio::test(start_paused = true)]
async fn any_body_that_is_clone_is_sent_and_the_plain_ones_fall_back() {
    const LARGE: &str = r#"{"model":"large"}"#;
    const SMALL: &str = r#"{"model":"small"}"#;
    let logs = Logs::capture();
    assert_eq!(sent_as(String::from(LARGE)).await, [LARGE, SMALL]);
    assert_eq!(sent_as(Bytes::from(LARGE)).await, [LARGE, SMALL]);
    assert_eq!(sent_as(Vec::from(LARGE)).await[1], SMALL.as_bytes());
    assert!(!logs.text().contains("gets no fallback"));

    assert_eq!(sent_as(Full::new(LARGE.as_bytes())).await.len(), 1);
    assert!(logs.text().contains("needs `BufferBodyLayer`"));
}
