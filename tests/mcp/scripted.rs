//! A streamable HTTP server of either era, which opens no socket.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, MutexGuard},
};

use bytes::Bytes;
use futures::{StreamExt, future::pending, stream};
use http::{HeaderMap, Method, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::Instant};
use tower::service_fn;
use tower_reply::{
    mcp::{McpBuilder, McpConfig, McpServers},
    transport::HttpService,
};

type Body = UnsyncBoxBody<Bytes, io::Error>;
pub type Stream = mpsc::UnboundedSender<io::Result<String>>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Era {
    #[default]
    Modern,
    Legacy,
}

pub const ERAS: [Era; 2] = [Era::Modern, Era::Legacy];

/// What it does about a request.
#[derive(Clone)]
pub enum Act {
    Result(Value),
    Error(&'static str),
    /// A JSON-RPC error with this code, under this status.
    Failure(u16, i32),
    Status(u16),
    /// Answers with this body, as JSON.
    Body(String),
    /// Opens a stream with this text, and leaves the rest to the test.
    Stream(String),
    Reset,
    Hang,
}

pub struct Seen {
    /// The JSON-RPC method, or else the HTTP one.
    pub method: String,
    pub message: Value,
    pub headers: HeaderMap,
    pub at: Instant,
}

#[derive(Default)]
pub struct Script {
    pub era: Era,
    pub tools: Vec<Value>,
    pub page_size: Option<usize>,
    pub ttl_ms: u64,
    /// By a tool's name, or by a method. `RESUME` is a GET with `Last-Event-ID`.
    pub acts: HashMap<&'static str, Act>,
    pub is_down: bool,
    pub session: u32,
    pub seen: Vec<Seen>,
    pub streams: Vec<Stream>,
    /// The stream for notifications, and the id of its subscription.
    listener: Option<(Stream, Value)>,
}

#[derive(Clone)]
pub struct Scripted {
    name: &'static str,
    script: Arc<Mutex<Script>>,
}

pub fn described(name: &str) -> Value {
    json!({ "name": name, "description": "A tool.", "inputSchema": { "type": "object" } })
}

pub fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

pub fn event(message: Value) -> String {
    format!("data: {message}\n\n")
}

impl Scripted {
    pub fn new(name: &'static str, era: Era, tools: &[&str]) -> Self {
        let script = Script {
            era,
            tools: tools.iter().copied().map(described).collect(),
            ..Script::default()
        };
        let script = Arc::new(Mutex::new(script));
        Self { name, script }
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub fn on(&self, what: &'static str, act: Act) {
        self.script().acts.insert(what, act);
    }

    pub fn config(&self) -> McpConfig {
        McpConfig::url(format!("http://{}.test/mcp", self.name))
    }

    pub fn builder(&self, config: McpConfig) -> McpBuilder {
        builder(&[(self, config)])
    }

    /// With all its tools allowed.
    pub async fn start(&self) -> McpServers {
        let servers = self
            .builder(self.config().with_allow(["*"]))
            .start()
            .unwrap();
        servers.started().await;
        servers
    }

    pub fn messages(&self, method: &str) -> Vec<Value> {
        let script = self.script();
        let seen = script.seen.iter().filter(|seen| seen.method == method);
        seen.map(|seen| seen.message.clone()).collect()
    }

    pub fn count(&self, method: &str) -> usize {
        self.messages(method).len()
    }

    /// Changes its tools, and says so.
    pub fn announce(&self, tools: &[&str]) {
        let mut script = self.script();
        script.tools = tools.iter().copied().map(described).collect();
        let (stream, id) = script.listener.as_ref().expect("nobody listens");
        let changed = notification("notifications/tools/list_changed", id);
        stream.send(Ok(event(changed))).unwrap();
    }

    pub fn go_down(&self) {
        let mut script = self.script();
        script.is_down = true;
        script.session += 1;
        script.listener = None;
        script.streams.clear();
    }

    async fn serve(self, request: Request<Full<Bytes>>) -> io::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let method = match message["method"].as_str() {
            Some(method) => method,
            None if head.headers.contains_key("last-event-id") => "RESUME",
            None => head.method.as_str(),
        };
        let seen = Seen {
            method: method.to_owned(),
            message: message.clone(),
            headers: head.headers.clone(),
            at: Instant::now(),
        };
        let response = self.script().respond(self.name, &head.method, seen);
        match response {
            Some(response) => response,
            None => pending().await,
        }
    }
}

impl Script {
    fn respond(
        &mut self,
        name: &str,
        verb: &Method,
        seen: Seen,
    ) -> Option<io::Result<Response<Body>>> {
        let (method, message) = (seen.method.clone(), seen.message.clone());
        let session = self.session.to_string();
        let is_stale = seen
            .headers
            .get("mcp-session-id")
            .is_some_and(|id| *id != *session);
        self.seen.push(seen);
        if self.is_down {
            return Some(Err(io::ErrorKind::ConnectionRefused.into()));
        }
        let (id, params) = (&message["id"], &message["params"]);
        let tool = params["name"].as_str().unwrap_or_default();
        let scripted = self.acts.get(tool).or(self.acts.get(method.as_str()));
        let capabilities = json!({ "tools": { "listChanged": true } });
        let act = match (scripted, method.as_str()) {
            _ if is_stale => Act::Status(404),
            (Some(act), _) => act.clone(),
            (_, "server/discover") if self.era == Era::Legacy => Act::Status(400),
            (_, "server/discover") => Act::Result(json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"],
                "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private",
            })),
            (_, "initialize") if self.era == Era::Modern => Act::Error("no such method"),
            (_, "initialize") => Act::Result(json!({
                "protocolVersion": "2025-11-25", "capabilities": capabilities,
                "serverInfo": { "name": name, "version": "1" },
            })),
            (_, "tools/list") => Act::Result(self.page(params["cursor"].as_str())),
            (_, "tools/call") => Act::Result(text(&format!("{name} ran {tool}"))),
            (_, "subscriptions/listen") => {
                let mut accepted = notification("notifications/subscriptions/acknowledged", id);
                accepted["params"]["notifications"] = params["notifications"].clone();
                let (stream, response) = open(event(accepted));
                self.listener = Some((stream, id.clone()));
                return Some(Ok(response));
            }
            _ if verb == Method::GET => {
                let (stream, response) = open(String::new());
                self.listener = Some((stream, Value::Null));
                return Some(Ok(response));
            }
            _ => Act::Status(202),
        };
        let mut response = match act {
            Act::Result(result) => whole(
                200,
                json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string(),
            ),
            Act::Error(message) => {
                let error = json!({ "code": -32602, "message": message });
                whole(
                    200,
                    json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string(),
                )
            }
            Act::Failure(status, code) => {
                let error = json!({ "code": code, "message": "Marigold" });
                whole(
                    status,
                    json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string(),
                )
            }
            Act::Status(status) => whole(status, String::new()),
            Act::Body(body) => whole(200, body),
            Act::Stream(start) => {
                let (stream, response) = open(start);
                self.streams.push(stream);
                response
            }
            Act::Reset => return Some(Err(io::ErrorKind::ConnectionReset.into())),
            Act::Hang => return None,
        };
        if method == "initialize" {
            response
                .headers_mut()
                .insert("mcp-session-id", self.session.into());
        }
        Some(Ok(response))
    }

    /// The cursor grows by a character a page, so the second page's is empty.
    fn page(&self, cursor: Option<&str>) -> Value {
        let number = cursor.map_or(0, |cursor| cursor.len() + 1);
        let mut pages = self
            .tools
            .chunks(self.page_size.unwrap_or(usize::MAX))
            .skip(number);
        let tools = pages.next().unwrap_or_default();
        let mut page = json!({ "tools": tools, "ttlMs": self.ttl_ms });
        if pages.next().is_some() {
            page["nextCursor"] = "x".repeat(number).into();
        }
        page
    }
}

fn notification(method: &str, subscription: &Value) -> Value {
    let mut message = json!({ "jsonrpc": "2.0", "method": method });
    if !subscription.is_null() {
        message["params"] =
            json!({ "_meta": { "io.modelcontextprotocol/subscriptionId": subscription } });
    }
    message
}

fn whole(status: u16, body: String) -> Response<Body> {
    let body = Full::new(Bytes::from(body)).map_err(io::Error::other);
    let response = Response::builder()
        .status(status)
        .header("content-type", "application/json");
    response.body(body.boxed_unsync()).unwrap()
}

fn open(start: String) -> (Stream, Response<Body>) {
    let (sender, mut receiver) = mpsc::unbounded_channel::<io::Result<String>>();
    sender.send(Ok(start)).unwrap();
    let chunks = stream::poll_fn(move |cx| receiver.poll_recv(cx));
    let frames = chunks.map(|chunk| chunk.map(|text| Frame::data(Bytes::from(text))));
    let response = Response::builder().header("content-type", "text/event-stream; charset=utf-8");
    (
        sender,
        response
            .body(StreamBody::new(frames).boxed_unsync())
            .unwrap(),
    )
}

fn by_host(servers: Vec<Scripted>) -> impl HttpService {
    service_fn(move |request: Request<Full<Bytes>>| {
        let host = request.uri().host().unwrap().trim_end_matches(".test");
        let server = servers.iter().find(|server| server.name == host).unwrap();
        server.clone().serve(request)
    })
}

pub fn builder(servers: &[(&Scripted, McpConfig)]) -> McpBuilder {
    let http = by_host(
        servers
            .iter()
            .map(|(server, _)| (*server).clone())
            .collect(),
    );
    let mut builder = McpServers::builder().with_http(http);
    for (server, config) in servers {
        builder = builder.with_server(server.name, config.clone());
    }
    builder
}
