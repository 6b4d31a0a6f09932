//! A model's server that answers at once, on a thread of its own.

use std::{convert::Infallible, net::SocketAddr, thread};

use axum::body::Body;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use memchr::memmem;
use tokio::net::TcpSocket;

use crate::answer::{ANSWER, event_stream};

pub const KEY: &str = "test-key";
pub const MODEL: &str = "big";

/// How to answer. A proxy may write the request anew, so the prompt's first words tell.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Whole,
    Streamed,
    /// The first events of a stream that never ends.
    Held,
}

impl Mode {
    pub fn words(self) -> &'static str {
        match self {
            Self::Whole => "Answer whole. ",
            Self::Streamed => "Answer in a stream. ",
            Self::Held => "Begin to answer. ",
        }
    }
}

/// It runs until the process ends.
pub fn start() -> SocketAddr {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let runtime = crate::one_thread();
    let listener = runtime.block_on(async { socket.listen(4096) }).unwrap();
    let (address, events) = (listener.local_addr().unwrap(), event_stream());
    let accept = async move {
        loop {
            let (socket, _) = listener.accept().await.unwrap();
            socket.set_nodelay(true).unwrap();
            let events = events.clone();
            let service = service_fn(move |request| answer(request, events.clone()));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    };
    thread::spawn(move || runtime.block_on(accept));
    address
}

async fn answer(request: Request<Incoming>, events: Bytes) -> hyper::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let key = head.headers.get(header::AUTHORIZATION);
    let has_key = key.is_some_and(|key| key.as_bytes().ends_with(KEY.as_bytes()));
    // The model comes before the prompt or after it.
    let (start, end) = (
        &body[..body.len().min(256)],
        &body[body.len().saturating_sub(256)..],
    );
    let has = |text: &str| {
        [start, end]
            .iter()
            .any(|part| memmem::find(part, text.as_bytes()).is_some())
    };
    let is_right = head.uri == "/v1/chat/completions" && has_key && has(&format!("\"{MODEL}\""));
    let mut modes = [Mode::Whole, Mode::Streamed, Mode::Held].into_iter();

    let response = Response::builder();
    let streaming = |response: http::response::Builder| {
        response
            .header(header::CONTENT_TYPE, "text/event-stream")
            // Or nginx would hold the events back.
            .header("x-accel-buffering", "no")
    };
    let response = match modes.find(|mode| is_right && has(mode.words())) {
        Some(Mode::Whole) => response
            .header(header::CONTENT_TYPE, "application/json")
            .body(completion(body.len() / 1000).into()),
        Some(Mode::Streamed) => {
            streaming(response).body(Body::from_stream(stream::iter(each_event(events))))
        }
        Some(Mode::Held) => {
            let first = stream::iter(each_event(events).take(3));
            streaming(response).body(Body::from_stream(first.chain(stream::pending())))
        }
        None => response.status(StatusCode::BAD_REQUEST).body(Body::empty()),
    };
    Ok(response.unwrap())
}

/// Its usage has the request's size, which shows that the prompt came whole.
fn completion(kilobytes: usize) -> String {
    let total = kilobytes + 40;
    format!(
        r#"{{"id":"chatcmpl-1","object":"chat.completion","created":1770103800,"model":"{MODEL}","choices":[{{"index":0,"message":{{"role":"assistant","content":"{ANSWER}"}},"finish_reason":"stop"}}],"usage":{{"prompt_tokens":{kilobytes},"completion_tokens":40,"total_tokens":{total}}}}}"#
    )
}

fn each_event(mut events: Bytes) -> impl Iterator<Item = Result<Bytes, Infallible>> {
    std::iter::from_fn(move || {
        let end = memmem::find(&events, b"\n\n")?;
        Some(Ok(events.split_to(end + 2)))
    })
}
