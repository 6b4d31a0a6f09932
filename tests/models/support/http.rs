//! A scripted HTTP server that needs no socket.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, body::Body, extract::Request};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use serde_json::Value;

/// Only a [`Server`] is ever given this URL.
pub const BASE_URL: &str = "http://model.test/v1";

#[derive(Clone, Debug)]
enum Piece {
    Bytes(Bytes),
    Pause(Duration),
    Reset,
}

/// A response, and the way that its body arrives.
#[derive(Clone, Debug)]
pub struct Canned {
    status: u16,
    headers: Vec<(&'static str, &'static str)>,
    pieces: Vec<Piece>,
}

impl Canned {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self {
            status,
            headers: Vec::new(),
            pieces: Vec::new(),
        }
        .bytes(body.to_string())
    }

    pub fn stream(events: impl IntoIterator<Item = Value>) -> Self {
        events.into_iter().fold(Self::new(200, ""), Self::event)
    }

    /// A response as it came from a real server.
    pub fn captured(raw: &str) -> Self {
        let (head, body) = raw
            .split_once("\r\n\r\n")
            .or(raw.split_once("\n\n"))
            .unwrap();
        Self::new(head[9..12].parse().unwrap(), body)
    }

    pub fn header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.push((name, value));
        self
    }

    pub fn bytes(mut self, bytes: impl Into<Bytes>) -> Self {
        self.pieces.push(Piece::Bytes(bytes.into()));
        self
    }

    pub fn event(self, data: Value) -> Self {
        let name = data["type"].as_str().map(|name| format!("event: {name}\n"));
        self.bytes(format!("{}data: {data}\n\n", name.unwrap_or_default()))
    }

    pub fn pause(mut self, pause: Duration) -> Self {
        self.pieces.push(Piece::Pause(pause));
        self
    }

    pub fn reset(mut self) -> Self {
        self.pieces.push(Piece::Reset);
        self
    }

    fn into_response(self) -> Response<Body> {
        let chunks = stream::iter(self.pieces).then(|piece| async move {
            match piece {
                Piece::Bytes(bytes) => Ok(bytes),
                Piece::Pause(pause) => {
                    tokio::time::sleep(pause).await;
                    Ok(Bytes::new())
                }
                Piece::Reset => Err(io::Error::from(io::ErrorKind::ConnectionReset)),
            }
        });
        let head = Response::builder().status(self.status);
        let head = self
            .headers
            .into_iter()
            .fold(head, |head, (name, value)| head.header(name, value));
        head.body(Body::from_stream(chunks)).unwrap()
    }
}

#[derive(Clone, Debug)]
pub struct Received {
    pub url: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

#[derive(Clone)]
pub struct Server {
    pub router: Router,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Server {
    pub fn new(respond: impl Fn(&Received) -> Canned + Clone + Send + Sync + 'static) -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = received.clone();
        let router = Router::new().fallback(move |request: Request| async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            let body = String::from_utf8_lossy(&body).into_owned();
            let request = Received {
                url: head.uri.to_string(),
                headers: head.headers,
                body,
            };
            let response = respond(&request).into_response();
            log.lock().unwrap().push(request);
            response
        });
        Self { router, received }
    }

    pub fn always(response: Canned) -> Self {
        Self::new(move |_| response.clone())
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    pub fn last(&self) -> Received {
        self.received().pop().unwrap()
    }
}
