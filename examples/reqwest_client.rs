//! Failover and Retry around reqwest, for an LLM's API: a key without money is swapped, and a model
//! that fails inside its stream gives way to a fallback.

use axum::{Json, Router, routing::post};
use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tower::{ServiceBuilder, ServiceExt};
use tower_reply::{
    BoxError, FailoverLayer, PerRequestRetryLayer,
    failover::Profile,
    message::{Answerer, ModelRef},
};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1/chat/completions", listener.local_addr()?);
    let app = Router::new().route("/v1/chat/completions", post(api));
    tokio::spawn(axum::serve(listener, app).into_future());

    // A redirect could carry a key to another host. The server here needs no proxy.
    let reqwest = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .build()?;
    let keys = [
        Profile::api_key("old", "key-1"),
        Profile::api_key("new", "key-2"),
    ];
    let failover = FailoverLayer::new(keys).with_fallbacks([ModelRef::new("main", "small")]);
    let client = ServiceBuilder::new()
        .layer(failover.for_llm())
        .layer(PerRequestRetryLayer::llm().for_llm())
        .service_fn(move |request| send(reqwest.clone(), request));

    let request = Request::post(url)
        .header("content-type", "application/json")
        .body(json!({ "model": "large", "stream": true, "messages": [] }).to_string())?;
    let (head, body) = client.oneshot(request).await?.into_parts();
    let stream = String::from_utf8(body.collect().await?.to_bytes().into())?;

    let answerer = head.extensions.get::<Answerer>().ok_or("nobody answered")?;
    for attempt in &answerer.failed {
        println!(
            "{} with `{}`: {}",
            attempt.model, attempt.profile, attempt.class
        );
    }
    print!("{} answered:\n{stream}", answerer.model);
    assert!(stream.contains("Hello from small") && !stream.contains("error"));
    Ok(())
}

/// reqwest has its own request and response types, which convert to and from those of `http`.
async fn send(
    client: reqwest::Client,
    request: Request<Full<Bytes>>,
) -> Result<Response<reqwest::Body>, reqwest::Error> {
    let request = request.map(reqwest::Body::wrap).try_into()?;
    Ok(client.execute(request).await?.into())
}

/// Has no money on the first key, and no room on the large model.
async fn api(headers: HeaderMap, Json(request): Json<Value>) -> (StatusCode, String) {
    if headers
        .get("authorization")
        .is_none_or(|key| key != "Bearer key-2")
    {
        let error = json!({ "error": { "type": "insufficient_quota" } });
        return (StatusCode::TOO_MANY_REQUESTS, error.to_string());
    }
    let event = match request["model"].as_str() {
        Some("small") => json!({ "choices": [{ "delta": { "content": "Hello from small" } }] }),
        _ => json!({ "error": { "code": "server_is_overloaded" } }),
    };
    (StatusCode::OK, format!("data: {event}\n\ndata: [DONE]\n\n"))
}
