//! Callers that each keep one connection, and check every answer.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, future::join_all, stream};
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    client::conn::http1::{SendRequest, handshake},
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{
    net::TcpStream,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{answer::ANSWER, subjects::Subject, upstream::Mode};

const PATIENCE: Duration = Duration::from_secs(120);

/// As it is in JSON.
const SENTENCE: &str =
    r#"How much is the \"garden room\" for two nights, and is breakfast included?\n"#;

#[derive(Clone, Copy)]
pub struct Load {
    pub kilobytes: usize,
    pub connections: usize,
    pub mode: Mode,
}

pub struct Caller {
    sender: SendRequest<Full<Bytes>>,
    request: Request<Full<Bytes>>,
    load: Load,
    /// The same bytes need not be parsed again.
    checked: Option<Bytes>,
}

/// Opens the connections, and makes a request on each.
pub async fn warm(subject: &Subject, load: Load) -> Vec<Caller> {
    let callers = (0..load.connections).map(|_| async move {
        let mut caller = Caller::connect(subject, load).await;
        caller.ask().await;
        caller
    });
    let callers = timeout(PATIENCE, join_all(callers)).await;
    callers.expect("an answer never came")
}

/// Each asks again as soon as it has its answer, until `time` is up. Gives each request's latency.
pub async fn run(callers: Vec<Caller>, time: Duration) -> Vec<Duration> {
    let end = Instant::now() + time;
    let ask_on = |mut caller: Caller| async move {
        let mut latencies = vec![caller.ask().await];
        while Instant::now() < end {
            latencies.push(caller.ask().await);
        }
        latencies
    };
    let asking: JoinSet<_> = callers.into_iter().map(ask_on).collect();
    let latencies = timeout(PATIENCE, asking.join_all()).await;
    latencies.expect("an answer never came").concat()
}

/// The streams that gave their first words in time. They stay open until they are dropped.
pub async fn open_streams(subject: &Subject, count: usize) -> Vec<(Caller, Incoming)> {
    let load = Load {
        kilobytes: 1,
        connections: count,
        mode: Mode::Held,
    };
    let open = |_| async move {
        let mut caller = Caller::connect(subject, load).await;
        let (mut body, mut read) = (caller.send().await, String::new());
        while !read.contains(&ANSWER[..4]) {
            let frame = body.frame().await.expect("a stream ended").unwrap();
            read += str::from_utf8(frame.data_ref().unwrap()).unwrap();
        }
        (caller, body)
    };
    let opening = stream::iter(0..count).map(open).buffer_unordered(32);
    opening.take_until(sleep(PATIENCE)).collect().await
}

impl Caller {
    async fn connect(subject: &Subject, load: Load) -> Self {
        let socket = TcpStream::connect(&subject.address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (sender, connection) = handshake(TokioIo::new(socket)).await.unwrap();
        tokio::spawn(connection);

        let prompt = SENTENCE.repeat((load.kilobytes * 1000).div_ceil(SENTENCE.len()));
        let (words, model, stream) = (load.mode.words(), &subject.model, load.mode != Mode::Whole);
        // The official packages too put the model after the messages.
        let body = format!(
            r#"{{"messages":[{{"role":"user","content":"{words}{prompt}"}}],"model":"{model}","stream":{stream}}}"#
        );
        let request = Request::post("/v1/chat/completions")
            .header(header::HOST, &subject.address)
            .header(header::AUTHORIZATION, format!("Bearer {}", subject.key))
            .header(header::CONTENT_TYPE, "application/json");
        Self {
            sender,
            request: request.body(body.into()).unwrap(),
            load,
            checked: None,
        }
    }

    async fn send(&mut self) -> Incoming {
        self.sender.ready().await.unwrap();
        let response = self.sender.send_request(self.request.clone()).await;
        let (head, body) = response.unwrap().into_parts();
        assert_eq!(
            head.status,
            StatusCode::OK,
            "{:?}",
            body.collect().await.map(|it| it.to_bytes())
        );
        body
    }

    async fn ask(&mut self) -> Duration {
        let started = Instant::now();
        let body = self.send().await.collect().await.unwrap().to_bytes();
        let latency = started.elapsed();
        if self.checked.as_ref() != Some(&body) {
            check(str::from_utf8(&body).unwrap(), self.load);
            self.checked = Some(body);
        }
        latency
    }
}

fn check(body: &str, load: Load) {
    let parse = |json: &str| serde_json::from_str::<Value>(json).unwrap();
    if load.mode == Mode::Whole {
        let completion = parse(body);
        assert_eq!(completion["choices"][0]["message"]["content"], ANSWER);
        assert_eq!(completion["usage"]["prompt_tokens"], load.kilobytes);
    } else {
        let events = body.strip_suffix("data: [DONE]\n\n");
        let events = events.unwrap_or_else(|| panic!("a cut stream: {body}"));
        let events = events
            .lines()
            .filter_map(|line| line.strip_prefix("data: "));
        let delta =
            |event: Value| Some(event["choices"][0]["delta"]["content"].as_str()?.to_owned());
        assert_eq!(
            events.map(parse).filter_map(delta).collect::<String>(),
            ANSWER
        );
    }
}
