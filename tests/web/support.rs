use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, body::Body, extract::Request};
use http::StatusCode;
use serde_json::json;
use tower::ServiceExt;

/// A list that a handler adds to.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// Returns how many came before.
    pub fn push(&self, entry: impl Into<String>) -> usize {
        let mut entries = self.0.lock().unwrap();
        entries.push(entry.into());
        entries.len() - 1
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

/// Takes a second to echo each body, with the given statuses first and then 200.
pub fn echo(statuses: &'static [u16]) -> (Router, Log) {
    let log = Log::default();
    let bodies = log.clone();
    let handler = move |request: Request| async move {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        assert_eq!(head.headers["content-length"], body.len().to_string());
        let call = bodies.push(String::from_utf8_lossy(&body));
        pause(1000).await;
        let status = statuses.get(call).copied().unwrap_or(200);
        (StatusCode::from_u16(status).unwrap(), body)
    };
    (Router::new().fallback(handler), log)
}

pub fn message(id: u32, text: &str) -> String {
    json!({ "chat": 7, "id": id, "text": text }).to_string()
}

pub fn post(path: &str, body: impl Into<Vec<u8>>) -> Request {
    let body = body.into();
    let request = Request::post(path).header("content-length", body.len());
    request.body(Body::from(body)).unwrap()
}

pub async fn call(app: &Router, request: Request) -> (u16, String) {
    let (head, body) = app.clone().oneshot(request).await.unwrap().into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    (head.status.as_u16(), String::from_utf8_lossy(&body).into())
}

pub async fn send(app: &Router, body: impl Into<Vec<u8>>) -> (u16, String) {
    call(app, post("/", body)).await
}

pub async fn send_after(millis: u64, app: &Router, body: impl Into<Vec<u8>>) -> (u16, String) {
    pause(millis).await;
    send(app, body).await
}

pub async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

/// Sends a request whose caller hangs up after `millis`.
pub async fn hang_up_after(millis: u64, app: &Router, request: Request) {
    let patience = Duration::from_millis(millis);
    assert!(
        tokio::time::timeout(patience, call(app, request))
            .await
            .is_err()
    );
}

/// Sends a body until it gets a 2xx, as a platform does.
pub async fn deliver_after(millis: u64, app: &Router, body: &str) {
    pause(millis).await;
    for _ in 0..10 {
        if (200..300).contains(&send(app, body).await.0) {
            return;
        }
    }
    panic!("{body} was never acknowledged");
}

/// Like [`echo`], but it takes two seconds, and logs only the bodies that it has completed.
pub fn completing(statuses: &'static [u16]) -> (Router, Log) {
    let (log, calls) = (Log::default(), Log::default());
    let completed = log.clone();
    let handler = move |body: String| async move {
        let status = statuses.get(calls.push("")).copied().unwrap_or(200);
        pause(2000).await;
        if status == 200 {
            completed.push(&body);
        }
        (StatusCode::from_u16(status).unwrap(), body)
    };
    (Router::new().fallback(handler), log)
}
