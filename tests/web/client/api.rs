//! A scripted API. It is a service, so no socket is opened and the clock can be paused.

use std::{
    collections::VecDeque,
    fmt::Debug,
    io,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, future::BoxFuture, stream};
use http::{HeaderMap, Request, Response, request::Parts};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use tokio::time::sleep;
use tower::Service;

#[derive(Clone)]
enum Step {
    Data(Bytes),
    Trailers(HeaderMap),
    Pause(Duration),
    Reset,
}

/// One scripted response.
#[derive(Clone)]
pub struct Answer {
    head: Response<()>,
    delay: Duration,
    steps: Vec<Step>,
}

impl Answer {
    pub fn new(status: u16, body: &str) -> Self {
        Self {
            head: Response::builder().status(status).body(()).unwrap(),
            delay: Duration::ZERO,
            steps: Vec::new(),
        }
        .then(body)
    }

    /// A 200 whose body comes in frames of `size` bytes.
    pub fn stream(body: &str, size: usize) -> Self {
        let frames = body.as_bytes().chunks(size).map(Bytes::copy_from_slice);
        Self {
            steps: frames.map(Step::Data).collect(),
            ..Self::new(200, "").header("content-type", "text/event-stream")
        }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.head.headers_mut().insert(name, value.parse().unwrap());
        self
    }

    /// Delays the head.
    pub fn after(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    pub fn then(self, data: &str) -> Self {
        self.step(Step::Data(data.to_owned().into()))
    }

    pub fn pause(self, wait: Duration) -> Self {
        self.step(Step::Pause(wait))
    }

    pub fn trailers(self, trailers: HeaderMap) -> Self {
        self.step(Step::Trailers(trailers))
    }

    pub fn reset(self) -> Self {
        self.step(Step::Reset)
    }

    pub fn into_body(self) -> UnsyncBoxBody<Bytes, io::Error> {
        let frames = stream::iter(self.steps).filter_map(async |step| match step {
            Step::Data(data) => Some(Ok(Frame::data(data))),
            Step::Trailers(trailers) => Some(Ok(Frame::trailers(trailers))),
            Step::Reset => Some(Err(io::ErrorKind::ConnectionReset.into())),
            Step::Pause(wait) => {
                sleep(wait).await;
                None
            }
        });
        BodyExt::boxed_unsync(StreamBody::new(frames))
    }
}

/// Gives each answer in turn, and then 200 `ok`.
#[derive(Clone)]
pub struct Api {
    answers: Arc<Mutex<VecDeque<Answer>>>,
    requests: Arc<Mutex<Vec<(Parts, String)>>>,
}

impl Api {
    pub fn new(answers: impl IntoIterator<Item = Answer>) -> Self {
        Self {
            answers: Arc::new(Mutex::new(answers.into_iter().collect())),
            requests: Arc::default(),
        }
    }

    pub fn requests(&self) -> Vec<(Parts, String)> {
        self.requests.lock().unwrap().clone()
    }

    /// Each request as `model key`, with `-` for what it lacks.
    pub fn calls(&self) -> Vec<String> {
        let call = |(head, body): (Parts, String)| {
            let json: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
            let key = head.headers.values().find(|value| value.is_sensitive());
            let key = key.map_or("-", |key| key.to_str().unwrap());
            format!(
                "{} {}",
                json["model"].as_str().unwrap_or("-"),
                key.trim_start_matches("Bearer ")
            )
        };
        self.requests().into_iter().map(call).collect()
    }
}

impl<B: Body<Data = Bytes, Error: Debug> + Send + 'static> Service<Request<B>> for Api {
    type Response = Response<UnsyncBoxBody<Bytes, io::Error>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let api = self.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await.unwrap().to_bytes();
            if let Some(length) = head.headers.get("content-length") {
                assert_eq!(*length, body.len().to_string());
            }
            api.requests
                .lock()
                .unwrap()
                .push((head, String::from_utf8_lossy(&body).into()));
            let answer = api.answers.lock().unwrap().pop_front();
            let answer = answer.unwrap_or_else(|| Answer::new(200, "ok"));
            sleep(answer.delay).await;
            Ok(answer.head.clone().map(|()| answer.into_body()))
        })
    }
}
