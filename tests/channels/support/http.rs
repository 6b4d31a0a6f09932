use std::{
    io,
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderMap, Method, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use serde_json::Value;
use tokio::time::Instant;
use tower::Service;

/// An HTTP client that opens no socket: it records each request and answers from a closure.
#[derive(Clone)]
pub struct FakeHttp {
    answer: Arc<Mutex<Answer>>,
    requests: Arc<Mutex<Vec<Recorded>>>,
}

type Answer = dyn FnMut(&Recorded) -> Reply + Send;

#[derive(Clone, Debug)]
pub struct Recorded {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub at: Instant,
}

impl Recorded {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is(&self, path_suffix: &str) -> bool {
        self.uri.path().ends_with(path_suffix)
    }
}

#[derive(Clone, Debug)]
pub enum Reply {
    Respond(Response<Bytes>),
    /// Fails with an error that quotes the whole request, as a careless client's would.
    Fail(io::ErrorKind),
    Hang,
}

impl Reply {
    pub fn bytes(status: u16, body: impl Into<Bytes>) -> Self {
        Self::Respond(
            Response::builder()
                .status(status)
                .body(body.into())
                .unwrap(),
        )
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::bytes(status, body.to_string()).with_header("content-type", "application/json")
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        if let Self::Respond(response) = &mut self {
            response.headers_mut().insert(name, value.parse().unwrap());
        }
        self
    }
}

impl FakeHttp {
    pub fn new(answer: impl FnMut(&Recorded) -> Reply + Send + 'static) -> Self {
        Self {
            answer: Arc::new(Mutex::new(answer)),
            requests: Arc::default(),
        }
    }

    pub fn requests(&self) -> Vec<Recorded> {
        self.requests.lock().unwrap().clone()
    }

    pub fn requests_to(&self, path_suffix: &str) -> Vec<Recorded> {
        self.requests()
            .into_iter()
            .filter(|request| request.is(path_suffix))
            .collect()
    }
}

impl Service<Request<Full<Bytes>>> for FakeHttp {
    type Response = Response<Full<Bytes>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Full<Bytes>>) -> Self::Future {
        let this = self.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            let request = Recorded {
                method: head.method,
                uri: head.uri,
                headers: head.headers,
                body,
                at: Instant::now(),
            };
            let reply = this.answer.lock().unwrap()(&request);
            let authorization = request
                .headers
                .get("authorization")
                .map(|value| value.to_str().unwrap());
            let quote = format!("{} with {}", request.uri, authorization.unwrap_or_default());
            this.requests.lock().unwrap().push(request);
            match reply {
                Reply::Respond(response) => Ok(response.map(Full::new)),
                Reply::Fail(kind) => Err(io::Error::new(kind, quote)),
                Reply::Hang => std::future::pending().await,
            }
        })
    }
}
