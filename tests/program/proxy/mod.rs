//! The proxy, as the program runs it.

mod config;
mod listener;
mod real_sdks;
mod routing;
mod sharing;

use std::{convert::Infallible, time::Duration};

use axum::body::Body;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tokio::{sync::watch, time::timeout};
use tower::ServiceExt;
use tower_reply::transport::{Client, ResponseBody, TransportError};

use crate::support::{Answer, Program, Seen, Serving, eventually};

const KEY: &str = "proxy-key-do-not-log";
const PROXY: &str =
    "[proxy]\nlisten = '127.0.0.1:0'\nkeys = [{ id = 'app', key = 'proxy-key-do-not-log' }]\n";
const CHAT: &str = "/v1/chat/completions";

/// Generous, since it only bounds a test that is failing.
const PATIENCE: Duration = Duration::from_secs(60);

/// A running gateway, and a caller of its proxy.
struct Proxy {
    url: String,
    gateway: Serving,
    http: Client,
    program: Program,
}

impl Proxy {
    async fn start(config: &str) -> Self {
        Self::start_in(Program::new(), config).await
    }

    async fn start_in(program: Program, config: &str) -> Self {
        let gateway = program.serve(config).await;
        let log = gateway.log();
        let (_, rest) = log.split_once("serving the proxy address=").unwrap();
        Self {
            url: format!("http://{}", rest.lines().next().unwrap()),
            gateway,
            http: Client::builder().without_proxy().build().unwrap(),
            program,
        }
    }

    async fn open_as(&self, key: &str, path: &str, body: &Value) -> Response<ResponseBody> {
        self.try_open(key, path, body).await.unwrap()
    }

    /// Gives the response once it has its head. A `body` of null is a `GET`.
    async fn try_open(
        &self,
        key: &str,
        path: &str,
        body: &Value,
    ) -> Result<Response<ResponseBody>, TransportError> {
        let (method, body) = match body {
            Value::Null => ("GET", Bytes::new()),
            body => ("POST", body.to_string().into()),
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("authorization", format!("Bearer {key}"))
            .header("content-type", "application/json");
        let response = (self.http.clone()).oneshot(request.body(Full::new(body)).unwrap());
        timeout(PATIENCE, response).await.unwrap()
    }

    async fn open_stream(&self) -> ResponseBody {
        let mut body = asking("m");
        body["stream"] = true.into();
        let response = self.open_as(KEY, CHAT, &body).await;
        assert_eq!(response.status(), 200);
        response.into_body()
    }

    async fn ask(&self, path: &str, model: &str) -> (u16, String) {
        let response = self.open_as(KEY, path, &asking(model)).await;
        (response.status().as_u16(), rest(response.into_body()).await)
    }

    async fn wait_for_metric(&self, series: &str, least: u64) {
        let is_there = async || (metric(&self.gateway, series).await >= least).then_some(());
        eventually(series, is_there).await;
    }
}

async fn rest(body: ResponseBody) -> String {
    let body = timeout(PATIENCE, body.collect()).await.unwrap().unwrap();
    String::from_utf8(body.to_bytes().into()).unwrap()
}

/// Zero for a series that is not there.
async fn metric(gateway: &Serving, series: &str) -> u64 {
    let (name, (_, text)) = (
        format!("tower_reply_{series} "),
        gateway.get("/metrics").await,
    );
    let value = text.lines().find_map(|line| line.strip_prefix(&name));
    value.map_or(0, |value| value.parse().unwrap())
}

fn asking(model: &str) -> Value {
    json!({ "model": model, "messages": [{ "role": "user", "content": "a caller's words" }] })
}

/// An answer in the dialect of the route, which reports 100 tokens in and 20 out. A chat gets a stream.
fn answering(call: &Seen) -> Answer {
    let usage = json!({ "input_tokens": 100, "output_tokens": 20 });
    let body = if call.json()["stream"] == true {
        return crate::support::says("Hello.");
    } else if call.path.ends_with("/messages") {
        json!({ "type": "message", "content": [{ "type": "text", "text": "Hello." }], "usage": usage })
    } else if call.path.ends_with("/responses") {
        let content = json!([{ "type": "output_text", "text": "Hello." }]);
        json!({ "status": "completed", "output": [{ "type": "message", "content": content }], "usage": usage })
    } else {
        let usage = json!({ "prompt_tokens": 100, "completion_tokens": 20 });
        json!({ "choices": [{ "message": { "content": "Hello." }, "finish_reason": "stop" }], "usage": usage })
    };
    Answer::json(200, body)
}

/// A stream that begins at once, and ends when `may_end` is true.
fn held(mut may_end: watch::Receiver<bool>) -> Answer {
    let event = |text| {
        format!(
            "data: {}\n\n",
            json!({ "choices": [{ "delta": { "content": text } }] })
        )
    };
    let last = stream::once(async move {
        _ = may_end.wait_for(|may| *may).await;
        event("the end.") + "data: [DONE]\n\n"
    });
    let events = stream::iter([event("The start and ")]).chain(last);
    let body = Body::from_stream(events.map(Ok::<_, Infallible>));
    Answer::new(([("content-type", "text/event-stream")], body))
}

fn header<'a>(call: &'a Seen, name: &str) -> Option<&'a str> {
    call.headers.get(name).map(|value| value.to_str().unwrap())
}
