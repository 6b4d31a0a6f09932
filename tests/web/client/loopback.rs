//! Real clients, against servers on the loopback interface.

use std::{
    future::ready,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::Router;
use http_body_util::Full;
use hyper_util::{
    client::legacy::Client,
    rt::{TokioExecutor, TokioIo},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_reply::{
    PerRequestRetryLayer,
    failover::{LlmApi, LlmFailoverLayer},
    message::{Answerer, ErrorClass},
};

use super::*;
use crate::logs::Logs;

/// A provider that refuses connections, and a fallback that echoes. The socket keeps the port.
async fn down_and_up() -> (LlmFailoverLayer, TcpSocket) {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let api =
        |address| LlmApi::openai(&format!("http://{address}/v1?key=hidden-in-the-query")).unwrap();
    let (down, up) = (
        api(closed.local_addr().unwrap()),
        api(listener.local_addr().unwrap()),
    );
    tokio::spawn(
        axum::serve(listener, Router::new().fallback(async |body: String| body)).into_future(),
    );

    let layer = FailoverLayer::new(
        ["down", "up"].map(|name| Profile::api_key(name, "key-1").with_provider(name)),
    )
    .with_fallbacks([ModelRef::new("up", "a-longer-name")])
    .for_llm()
    .with_provider("down", down)
    .with_provider("up", up)
    // So only a request that is known not to have run moves on.
    .with_repeatable(|_| false);
    (layer, closed)
}

fn request() -> Request<String> {
    post("/v1/chat/completions", r#"{"model":"large"}"#)
}

async fn through_reqwest(
    request: Request<Full<Bytes>>,
) -> reqwest::Result<Response<reqwest::Body>> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let request = request.map(reqwest::Body::wrap).try_into()?;
    Ok(client.execute(request).await?.into())
}

#[tokio::test]
async fn hyper_moves_on_when_it_cannot_connect() {
    let (layer, _closed) = down_and_up().await;
    let client = layer.layer(Client::builder(TokioExecutor::new()).build_http());
    assert_eq!(
        read(client.oneshot(request()).await.unwrap()).await.1,
        r#"{"model":"a-longer-name"}"#
    );
}

#[tokio::test]
async fn reqwest_does_too_and_its_url_stays_out_of_the_log() {
    let (logs, (layer, _closed)) = (Logs::capture(), down_and_up().await);
    let client = layer.layer(service_fn(through_reqwest));
    assert_eq!(
        read(client.oneshot(request()).await.unwrap()).await.1,
        r#"{"model":"a-longer-name"}"#
    );
    let logs = logs.text();
    assert!(
        logs.contains("a model call failed") && !logs.contains("hidden-in"),
        "{logs}"
    );
}

/// The head and the body of a reply that a llama.cpp server gave.
fn captured(name: &str) -> (String, String) {
    let path = format!(
        "{}/tests/models/captures/{name}.http",
        env!("CARGO_MANIFEST_DIR")
    );
    let raw = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let (head, body) = raw.split_once("\n\n").unwrap();
    (head.replace('\n', "\r\n"), body.into())
}

/// Gives each captured reply to one connection, in turn.
async fn replay(names: &'static [&str]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        for name in names {
            let (mut socket, _) = listener.accept().await.unwrap();
            // The request ends with its JSON, which is flat.
            while socket.read_u8().await.unwrap() != b'}' {}
            let (head, mut body) = captured(name);
            if head.contains("chunked") {
                body = format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len());
            }
            let reply = format!("{head}\r\n\r\n{body}");
            socket.write_all(reply.as_bytes()).await.unwrap();
        }
    });
    address
}

#[tokio::test]
async fn a_real_servers_replies_are_judged_and_arrive_unchanged() {
    use ErrorClass::{Auth, Overloaded};
    const OPENAI: &str = "chat/completions";
    let cases: [(_, &[_], &[_]); 6] = [
        (
            OPENAI,
            &["openai-401", "llama-health-503-loading", "openai-stream"],
            &[Auth, Overloaded],
        ),
        ("messages", &["anthropic-401", "anthropic-stream"], &[Auth]),
        (OPENAI, &["openai-stream-length"], &[]),
        (OPENAI, &["openai-overflow-stream"], &[]),
        (OPENAI, &["openai-bad-json"], &[]),
        ("messages", &["anthropic-overflow-stream"], &[]),
    ];
    for (route, replies, failures) in cases {
        let failover = two_keys().with_fallbacks([model("small")]);
        let client = ServiceBuilder::new()
            .layer(failover.clone().for_llm())
            .layer(PerRequestRetryLayer::llm().for_llm())
            .service_fn(through_reqwest);
        let url = format!("http://{}/v1/{route}", replay(replies).await);
        let request = post(&url, r#"{"model":"large","stream":true}"#);
        let response = client.oneshot(request).await.unwrap();

        let answerer = response.extensions().get::<Answerer>();
        let attempts = answerer.iter().flat_map(|answerer| &answerer.failed);
        let classes: Vec<_> = attempts.map(|attempt| attempt.class).collect();
        assert_eq!(classes, failures, "{replies:?}");
        assert_eq!(read(response).await.1, captured(replies.last().unwrap()).1);
        assert_eq!(all_ready(&failover), failures.is_empty(), "{replies:?}");
    }
}

/// Without the `client` feature, these words are all that tells a failed lookup or handshake from a
/// request that may have run.
#[tokio::test]
async fn a_connect_error_is_known_by_hypers_words_alone() {
    let no_address = service_fn(|_| ready(Err::<TokioIo<TcpStream>, _>("no such host")));
    let hyper = Client::builder(TokioExecutor::new()).build(no_address);
    let words = hyper.oneshot(chat()).await.unwrap_err().to_string();

    for (words, calls) in [(words, 2), ("client error (SendRequest)".into(), 1)] {
        let made = Arc::new(AtomicUsize::new(0));
        let counter = made.clone();
        let client = service_fn(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
            ready(Err::<Response<String>, _>(words.clone()))
        });
        let client = two_keys().for_bearer().layer(client);
        client.oneshot(chat()).await.unwrap_err();
        assert_eq!(made.load(Ordering::Relaxed), calls);
    }
}
