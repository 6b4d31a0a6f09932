use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinHandle};

/// A loopback HTTP server that records its requests.
pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    task: JoinHandle<()>,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub at: Instant,
}

impl Seen {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

pub struct Answer {
    delay: Duration,
    response: Response,
}

impl Answer {
    pub fn new(response: impl IntoResponse) -> Self {
        Self {
            delay: Duration::ZERO,
            response: response.into_response(),
        }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::new((StatusCode::from_u16(status).unwrap(), axum::Json(body)))
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

impl Server {
    pub async fn start(answer: impl FnMut(&Seen) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, answer) = (
            Arc::new(Mutex::new(Vec::new())),
            Arc::new(Mutex::new(answer)),
        );
        let record = seen.clone();
        let handle = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let request = Seen {
                path: uri.to_string(),
                headers,
                body,
                at: Instant::now(),
            };
            let Answer { delay, response } = answer.lock().unwrap()(&request);
            record.lock().unwrap().push(request);
            tokio::time::sleep(delay).await;
            response
        };
        let app = Router::new()
            .fallback(handle)
            .layer(DefaultBodyLimit::disable());
        let task = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { url, seen, task }
    }

    /// The requests so far whose path ends in `suffix`.
    pub fn requests(&self, suffix: &str) -> Vec<Seen> {
        self.seen
            .lock()
            .unwrap()
            .iter()
            .filter(|seen| seen.path.ends_with(suffix))
            .cloned()
            .collect()
    }

    /// The same, once there are at least `count`.
    pub async fn wait_for(&self, suffix: &str, count: usize) -> Vec<Seen> {
        let enough = async || Some(self.requests(suffix)).filter(|seen| seen.len() >= count);
        super::eventually(&format!("{count} requests to {suffix}"), enough).await
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
