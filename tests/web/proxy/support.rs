pub use std::time::Duration;
use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Mutex},
};

pub use axum::body::Body;
pub use bytes::Bytes;
use futures::{StreamExt, stream};
pub use http::{Request, Response, StatusCode};
pub use http_body_util::{BodyExt, Full};
pub use serde_json::{Value, json};
pub use tokio::time::{Instant, sleep, timeout};
pub use tower::ServiceExt;
pub use tower_reply::{
    FailoverLayer,
    concurrency_limit::Limiter,
    failover::{LlmApi, Profile},
    message::{ErrorClass, ModelRef, Usage},
    proxy::{Key, Observer, Provider, Proxy, ProxyBody, ProxyBuilder},
};

pub const KEY: &str = "caller-0123456789abcdef";
pub const KEY_A: &str = "sk-first-Zq81mXw4Lp07TnBv";
pub const KEY_B: &str = "sk-second-Hj52cRy9Ud36KsGe";
pub const KEY_SPARE: &str = "sk-spare-Ow64fNa2Ei95VbMt";
pub const KEY_CLAUDE: &str = "sk-ant-Dk73gYs1Ac48PzXr";

pub const CHAT: &str = "/v1/chat/completions";
pub const RESPONSES: &str = "/v1/responses";
pub const MESSAGES: &str = "/v1/messages";

pub const WHOLE: &str = r#"{"model":"large","messages":[]}"#;
pub const STREAMED: &str = r#"{"model":"large","stream":true}"#;
pub const ANSWER: &str = r#"{"choices":[{"message":{"content":"Hi"}}],"usage":{"prompt_tokens":90,"completion_tokens":30}}"#;
pub const DELTA: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"Good day\"}}]}\n\n";
pub const BUSY: &str = r#"{"error":{"type":"overloaded_error","message":"Overloaded"}}"#;
pub const SLOW_DOWN: &str = r#"{"error":{"code":"rate_limit_exceeded","message":"Slow down"}}"#;
pub const BAD_KEY: &str = r#"{"error":{"code":"invalid_api_key","message":"Incorrect key"}}"#;
pub const NO_MODEL: &str = r#"{"error":{"code":"model_not_found","message":"No such model"}}"#;

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[derive(Clone)]
enum Step {
    Send(Bytes),
    Wait(Duration),
    Break,
}

/// What the provider does with one call.
#[derive(Clone)]
pub struct Script {
    status: u16,
    headers: Vec<(&'static str, String)>,
    delay: Duration,
    steps: Vec<Step>,
}

pub fn status(status: u16, body: &str) -> Script {
    let script = Script {
        status,
        headers: Vec::new(),
        delay: Duration::ZERO,
        steps: Vec::new(),
    };
    script.send(body)
}

pub fn ok(body: &str) -> Script {
    status(200, body)
}

impl Script {
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Sends the head only after this time.
    pub fn after(mut self, seconds: u64) -> Self {
        self.delay = secs(seconds);
        self
    }

    pub fn send(mut self, text: &str) -> Self {
        self.steps.push(Step::Send(text.to_owned().into()));
        self
    }

    pub fn send_in_frames_of(mut self, size: usize, text: &str) -> Self {
        let frames = text.as_bytes().chunks(size).map(Bytes::copy_from_slice);
        self.steps.extend(frames.map(Step::Send));
        self
    }

    pub fn wait(mut self, seconds: u64) -> Self {
        self.steps.push(Step::Wait(secs(seconds)));
        self
    }

    pub fn break_off(mut self) -> Self {
        self.steps.push(Step::Break);
        self
    }

    async fn play(self, open: Arc<()>) -> Response<Body> {
        sleep(self.delay).await;
        let frames = stream::iter(self.steps).filter_map(move |step| {
            let _open = &open;
            async move {
                match step {
                    Step::Send(bytes) => Some(Ok(bytes)),
                    Step::Break => Some(Err(io::Error::from(io::ErrorKind::ConnectionReset))),
                    Step::Wait(time) => {
                        sleep(time).await;
                        None
                    }
                }
            }
        });
        let mut response = Response::builder().status(self.status);
        for (name, value) in self.headers {
            response = response.header(name, value);
        }
        response.body(Body::from_stream(frames)).unwrap()
    }
}

/// Plays its scripts in order, and the last one from then on.
#[derive(Clone)]
pub struct Upstream {
    scripts: Arc<Mutex<VecDeque<Script>>>,
    calls: Arc<Mutex<Vec<Request<String>>>>,
    open: Arc<Mutex<Arc<()>>>,
}

impl Upstream {
    pub fn new(scripts: impl IntoIterator<Item = Script>) -> Self {
        Self {
            scripts: Arc::new(Mutex::new(scripts.into_iter().collect())),
            calls: Arc::default(),
            open: Arc::default(),
        }
    }

    pub async fn answer(self, request: Request<impl http_body::Body>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.ok().unwrap().to_bytes();
        let request = Request::from_parts(head, String::from_utf8(body.into()).unwrap());
        self.calls.lock().unwrap().push(request);
        let script = {
            let mut scripts = self.scripts.lock().unwrap();
            match scripts.len() {
                1 => scripts[0].clone(),
                _ => scripts.pop_front().unwrap(),
            }
        };
        let open = self.open.lock().unwrap().clone();
        script.play(open).await
    }

    pub fn behind(&self, builder: ProxyBuilder) -> Proxy {
        let upstream = self.clone();
        let client = tower::service_fn(move |request: Request<Full<Bytes>>| {
            let answer = upstream.clone().answer(request);
            async { Ok::<_, io::Error>(answer.await) }
        });
        builder.build(client).unwrap()
    }

    pub fn calls(&self) -> Vec<Request<String>> {
        self.calls.lock().unwrap().clone()
    }

    /// Each call's host and model.
    pub fn asked(&self) -> Vec<String> {
        let target = |call: &Request<String>| {
            let body: Value = serde_json::from_str(call.body()).unwrap();
            let host = call.uri().host().unwrap().trim_end_matches(".test");
            format!("{host} {}", body["model"].as_str().unwrap())
        };
        self.calls().iter().map(target).collect()
    }

    /// The calls that have neither ended nor been dropped.
    pub fn open(&self) -> usize {
        Arc::strong_count(&*self.open.lock().unwrap()) - 1
    }
}

/// Two keys at `main`, one each at `spare` and `claude`, and a provider that the proxy cannot call.
pub fn layer() -> FailoverLayer {
    FailoverLayer::new([
        Profile::api_key("a", KEY_A).with_provider("main"),
        Profile::api_key("b", KEY_B).with_provider("main"),
        Profile::api_key("spare", KEY_SPARE).with_provider("spare"),
        Profile::api_key("claude", KEY_CLAUDE).with_provider("claude"),
        Profile::api_key("agent", "").with_provider("agent"),
    ])
    .with_model(model("main/large"))
}

pub fn with_fallbacks() -> FailoverLayer {
    layer().with_fallbacks(["agent/own", "claude/opus", "spare/a-longer-name"].map(model))
}

pub fn one_key(key: &str) -> FailoverLayer {
    FailoverLayer::new([Profile::api_key("a", key)]).with_model(model("main/large"))
}

pub fn model(name: &str) -> ModelRef {
    ModelRef::parse(name).unwrap()
}

pub fn main_provider() -> Provider {
    Provider::new(LlmApi::openai("http://main.test/v1").unwrap())
}

pub fn builder(layer: &FailoverLayer) -> ProxyBuilder {
    let spare = LlmApi::openai("http://spare.test/api/v1").unwrap();
    let claude = LlmApi::anthropic("http://claude.test").unwrap();
    Proxy::builder(layer.clone())
        .with_provider("main", main_provider())
        .with_provider("spare", Provider::new(spare))
        .with_provider("claude", Provider::new(claude).with_model("opus"))
        .with_key(Key::new("app", KEY).unwrap())
}

pub fn proxy(
    layer: &FailoverLayer,
    scripts: impl IntoIterator<Item = Script>,
) -> (Proxy, Upstream) {
    let upstream = Upstream::new(scripts);
    (upstream.behind(builder(layer)), upstream)
}

/// Each running cooldown, as its profile and its model.
pub fn cooling(layer: &FailoverLayer) -> Vec<String> {
    let mut all = Vec::new();
    for profile in layer.handle().snapshot() {
        for cooldown in profile.cooldowns {
            let model = cooldown.model.as_deref().unwrap_or("*");
            all.push(format!("{} {model}", profile.id));
        }
    }
    all
}

pub fn request(path: &str) -> http::request::Builder {
    Request::post(path).header("authorization", format!("Bearer {KEY}"))
}

pub async fn open(proxy: &Proxy, path: &str, body: &str) -> Response<ProxyBody> {
    let request = request(path).body(body.to_owned()).unwrap();
    proxy.clone().oneshot(request).await.unwrap()
}

pub async fn read(response: Response<ProxyBody>) -> Response<String> {
    let (head, body) = response.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    Response::from_parts(head, String::from_utf8(body.into()).unwrap())
}

pub async fn send(
    proxy: &Proxy,
    request: http::request::Builder,
    body: impl Into<Body>,
) -> Response<String> {
    let request = request.body(body.into()).unwrap();
    read(proxy.clone().oneshot(request).await.unwrap()).await
}

pub async fn post(proxy: &Proxy, path: &str, body: &str) -> Response<String> {
    read(open(proxy, path, body).await).await
}

pub async fn ask_for(proxy: &Proxy, path: &str, model: &str) -> Response<String> {
    post(proxy, path, &json!({"model": model}).to_string()).await
}

pub async fn next_frame(response: &mut Response<ProxyBody>) -> Bytes {
    let frame = response.body_mut().frame().await.unwrap().unwrap();
    frame.into_data().unwrap()
}

/// Checks that an error has the shape that the SDKs of `path` read, and gives its status and type.
#[track_caller]
pub fn error_at(path: &str, response: &Response<String>) -> (u16, String) {
    let body: Value = serde_json::from_str(response.body()).unwrap();
    assert_eq!(response.headers()["content-type"], "application/json");
    assert_eq!(body["type"] == "error", path == MESSAGES, "{body}");
    assert_eq!(
        body["error"]["code"].is_string(),
        path != MESSAGES,
        "{body}"
    );
    assert!(body["error"]["message"].is_string(), "{body}");
    let kind = body["error"]["type"].as_str().unwrap();
    (response.status().as_u16(), kind.into())
}

/// All that an observer was told.
#[derive(Clone, Default)]
pub struct Seen {
    pub events: crate::support::Log,
    usage: Arc<Mutex<Vec<Usage>>>,
}

impl Seen {
    pub fn usage(&self) -> Vec<Usage> {
        self.usage.lock().unwrap().clone()
    }
}

impl Observer for Seen {
    fn on_response(&self, key: Option<&str>, status: StatusCode) {
        self.events
            .push(format!("{} {}", key.unwrap_or("-"), status.as_u16()));
    }

    fn on_failure(&self, class: ErrorClass) {
        self.events.push(format!("{class:?}"));
    }

    fn on_usage(&self, _: &str, usage: &Usage) {
        self.usage.lock().unwrap().push(*usage);
    }
}
