//! Failover and Retry around a hyper client: a refused key is swapped, and `Retry-After` is obeyed.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use axum::{Router, response::IntoResponse};
use http::{HeaderMap, Request, StatusCode};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::net::TcpListener;
use tower::{ServiceBuilder, ServiceExt};
use tower_reply::{BoxError, FailoverLayer, PerRequestRetryLayer, failover::Profile};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().fallback(api)).into_future());

    let keys = [
        Profile::api_key("old", "key-1"),
        Profile::api_key("new", "key-2"),
    ];
    let client = ServiceBuilder::new()
        .layer(FailoverLayer::new(keys).for_bearer())
        .layer(PerRequestRetryLayer::default().for_http())
        .service(Client::builder(TokioExecutor::new()).build_http());

    let started = Instant::now();
    let response = client
        .oneshot(Request::get(url).body(String::new())?)
        .await?;
    assert_eq!(response.status(), StatusCode::OK);
    assert!(started.elapsed() >= Duration::from_secs(1));
    println!(
        "401, then 429, then {} after {:.1?}",
        response.status(),
        started.elapsed()
    );
    Ok(())
}

/// Knows only the second key, and asks its first caller to wait.
async fn api(headers: HeaderMap) -> impl IntoResponse {
    static IS_BUSY: AtomicBool = AtomicBool::new(true);
    if headers
        .get("authorization")
        .is_none_or(|key| key != "Bearer key-2")
    {
        StatusCode::UNAUTHORIZED.into_response()
    } else if IS_BUSY.swap(false, Ordering::Relaxed) {
        (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response()
    } else {
        StatusCode::OK.into_response()
    }
}
