//! A channel that is written outside the crate, run by the gateway on a loopback port.

use std::{collections::VecDeque, convert::Infallible, time::Duration};

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::{Method, Response, StatusCode, request::Parts};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::sleep};
use tokio_util::task::AbortOnDropHandle;
use tower_reply::{
    Address, BoxError, Inbound, Outbound, Receipt,
    channel::{
        BuildContext, Channel, ChannelConfig, ChannelFuture, Intake, PlatformSink, ReceiverContext,
        Webhook,
        rest::Rest,
        signature::{SigningKey, hex_header},
        webhook::{Endpoint, unavailable},
    },
    config::{InvalidValue, Secret},
    gateway::{Config, ConfigError, Gateway, Loader},
    markup::Format,
    message::{Action, BoxSink, SendError},
};

use crate::support::{FakeHttp, Reply};

#[derive(Debug, Serialize, Deserialize)]
struct PagerConfig {
    token: Secret,
    /// Without it, the pager polls.
    signing_secret: Option<Secret>,
}

impl ChannelConfig for PagerConfig {
    type Channel = Pager;
    const NAME: &str = "pager";
    const VARIABLES: &[(&str, &str)] = &[("token", "PAGER_TOKEN")];

    fn build(&self, context: &BuildContext) -> Result<Pager, BoxError> {
        let url = context.base_url.as_ref();
        let url = url.ok_or_else(|| InvalidValue::new("base_url", "a pager needs its server"))?;
        let (http, token) = (context.http.clone(), self.token.expose());
        let key = |secret: &Secret| SigningKey::new("signing_secret", secret.expose());
        Ok(Pager {
            api: Rest::new(http, &url.0, "Bearer", "token", token)?,
            key: self.signing_secret.as_ref().map(key).transpose()?,
        })
    }

    fn sender_id(id: &str) -> Result<String, &'static str> {
        Ok(id.to_lowercase())
    }
}

#[derive(Clone)]
struct Pager {
    api: Rest,
    key: Option<SigningKey>,
}

impl Pager {
    async fn call(&self, path: &str, body: Value) -> Result<Value, SendError> {
        let head = self.api.request(Method::POST, path);
        let response = self.api.send_json(head, &body).await?;
        match response.is_success() {
            true => Ok(response.body),
            false => Err(response.error(None, format!("the pager gave {}", response.status))),
        }
    }

    async fn send(self, piece: Outbound) -> Result<Receipt, SendError> {
        let page = json!({ "to": piece.address().chat(), "text": piece.text() });
        self.call("/send", page).await.map(|_| Receipt::default())
    }
}

fn read(page: &Value) -> Option<Inbound> {
    let from = page["from"].as_str()?;
    let message = Inbound::new(Address::new("pager", from), from, page["text"].as_str()?);
    Some(message.with_id(page["id"].as_str()?))
}

impl Channel for Pager {
    fn format(&self) -> Format {
        Format::plain()
    }

    fn sink(&self) -> BoxSink {
        let supports = |action: &Action| matches!(action, Action::Text(_));
        BoxSink::new(PlatformSink::from_fn(supports, self.clone(), Self::send))
    }

    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        Some(Webhook::new(Pages(self.key.clone()?, intake)))
    }

    fn run(&self, context: ReceiverContext) -> ChannelFuture<'_, Infallible, BoxError> {
        Box::pin(async move {
            if self.key.is_some() {
                return Ok(context.health.watch_credentials(|| self.identify()).await);
            }
            let menu = json!({ "commands": context.menus.direct });
            self.call("/menu", menu).await?;
            loop {
                let page = self.call("/poll", json!({})).await?;
                assert_ne!(page["text"], "crash", "a bug in the poller");
                match read(&page) {
                    Some(message) => context.intake.accept(message).await?,
                    None => sleep(Duration::from_millis(10)).await,
                }
            }
        })
    }

    fn identify(&self) -> ChannelFuture<'_, String> {
        Box::pin(async { self.call("/me", json!({})).await.map(|_| "pager 7".into()) })
    }
}

struct Pages(SigningKey, Intake);

impl Endpoint for Pages {
    async fn receive(&self, head: Parts, body: Bytes) -> Result<Response<Bytes>, StatusCode> {
        hex_header(&head.headers, "x-signature", "")
            .filter(|signature| self.0.signed_sha256(&[&body], signature))
            .ok_or(StatusCode::UNAUTHORIZED)?;
        let page = serde_json::from_slice(&body).ok();
        let message = page.as_ref().and_then(read);
        let message = message.ok_or(StatusCode::BAD_REQUEST)?;
        self.1.accept(message).await.map_err(unavailable)?;
        Ok(Response::default())
    }
}

fn page(id: u32, from: &str, text: &str) -> Value {
    json!({ "id": id.to_string(), "from": from, "text": text })
}

/// Stands in for the model, and for the pager's server, which answers the polls in turn.
fn servers(polls: impl IntoIterator<Item = Reply>) -> FakeHttp {
    let mut polls = VecDeque::from_iter(polls);
    FakeHttp::new(move |request| {
        let choice = json!({ "message": { "content": "**pong**" }, "finish_reason": "stop" });
        match request.uri.path() {
            "/v1/chat/completions" => Some(Reply::json(200, json!({ "choices": [choice] }))),
            "/poll" => polls.pop_front(),
            _ => None,
        }
        .unwrap_or_else(|| Reply::json(200, json!({})))
    })
}

/// The HTTP client is [`servers`], so nothing connects to these addresses.
fn toml(store: &str, keys: &str) -> String {
    format!(
        "store = {{ url = '{store}', lease_ms = 3000 }}\n\
         llm.model = 'main/m'\n\
         [providers.main]\napi = 'openai'\nbase_url = 'http://127.0.0.1:1/v1'\n\
         profiles = [{{ id = 'a', api_key = 'sk-a' }}]\n\
         [channels.pager]\nbase_url = 'http://127.0.0.1:1'\nallow_from = ['Ann']\n\
         debounce_ms = 0\n{keys}"
    )
}

fn load(toml: &str) -> Result<Config, ConfigError> {
    Loader::new()
        .with_environment(|name| (name == "PAGER_TOKEN").then(|| "pager-token".into()))
        .with_channel::<PagerConfig>()
        .parse_toml(toml)
}

fn gateway(store: &str, keys: &str, http: &FakeHttp) -> Gateway {
    let builder = Gateway::builder(load(&toml(store, keys)).unwrap());
    builder.with_http(http.clone()).build().unwrap()
}

fn sqlite(folder: &tempfile::TempDir) -> String {
    format!("sqlite://{}", folder.path().join("state.db").display())
}

struct Serving {
    url: String,
    client: reqwest::Client,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

impl Serving {
    async fn start(gateway: Gateway) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let task = tokio::spawn(gateway.serve(listener, std::future::pending()));
        Self {
            url,
            client: reqwest::Client::builder().no_proxy().build().unwrap(),
            _task: AbortOnDropHandle::new(task),
        }
    }

    async fn post(&self, page: Value, secret: &str) -> u16 {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
        let signature = mac.chain_update(page.to_string()).finalize().into_bytes();
        let request = self.client.post(format!("{}/webhooks/pager", self.url));
        let request = request.header("x-signature", hex::encode(signature));
        let response = request.body(page.to_string()).send().await.unwrap();
        response.status().as_u16()
    }

    async fn wait_for_readiness(&self, status: u16) -> String {
        eventually(&format!("/readyz to give {status}"), async || {
            let request = self.client.get(format!("{}/readyz", self.url));
            let response = request.send().await.unwrap();
            (response.status() == status).then_some(response.text().await.unwrap())
        })
        .await
    }
}

async fn eventually<T>(what: &str, check: impl AsyncFn() -> Option<T>) -> T {
    for _ in 0..750 {
        if let Some(found) = check().await {
            return found;
        }
        sleep(Duration::from_millis(20)).await;
    }
    panic!("gave up waiting for {what}");
}

async fn first_request(http: &FakeHttp, path: &str) -> Value {
    eventually(path, async || Some(http.requests_to(path).first()?.json())).await
}

fn pong() -> Value {
    json!({ "to": "ann", "text": "pong" })
}

#[tokio::test]
async fn its_webhook_is_served_behind_access_and_the_inbox() {
    let (http, folder) = (servers([]), tempfile::tempdir().unwrap());
    let serving = Serving::start(gateway(&sqlite(&folder), "signing_secret = 's'", &http)).await;
    assert_eq!(serving.post(page(1, "ann", "forged"), "other").await, 401);
    assert_eq!(serving.post(page(2, "bob", "hi"), "s").await, 200);
    for _ in 0..2 {
        assert_eq!(serving.post(page(3, "ann", "ping"), "s").await, 200);
    }

    assert_eq!(first_request(&http, "/send").await, pong());
    serving.wait_for_readiness(200).await;
    assert_eq!(http.requests_to("/chat/completions").len(), 1);
    let send = &http.requests_to("/send")[0];
    assert_eq!(send.headers["authorization"], "Bearer pager-token");
}

#[tokio::test]
async fn its_poller_is_run_and_given_the_menus() {
    let http = servers([Reply::json(200, page(1, "ann", "ping"))]);
    let serving = Serving::start(gateway("memory", "", &http)).await;
    assert_eq!(first_request(&http, "/send").await, pong());
    let menu = first_request(&http, "/menu").await;
    assert!(menu.to_string().contains(r#"["help","#), "{menu}");
    assert_eq!(serving.post(page(2, "ann", "hi"), "s").await, 404);
}

#[tokio::test]
async fn its_table_is_checked_printed_and_probed() {
    let printed = load(&toml("memory", "")).unwrap().to_toml().unwrap();
    assert!(printed.contains(r#"token = "[redacted]""#), "{printed}");

    let misspelt = load(&toml("memory", "signing_secrte = 's'")).unwrap_err();
    assert!(misspelt.to_string().contains("`signing_secret`?"));
    let no_server = Gateway::new(load("[channels.pager]").unwrap());
    assert_eq!(
        no_server.unwrap_err().to_string(),
        "channels.pager.base_url: a pager needs its server"
    );

    let probes = gateway("memory", "", &servers([])).probe().await;
    let probe = probes.iter().find(|probe| probe.subject == "pager");
    assert_eq!(probe.unwrap().result.as_deref().unwrap(), "pager 7");
}

#[tokio::test]
async fn one_that_is_made_in_code_runs_by_its_table() {
    let http = servers([Reply::json(200, page(1, "Ann", "ping"))]);
    let pager = Pager {
        api: Rest::new(http.clone(), "http://127.0.0.1:1", "Bearer", "token", "t").unwrap(),
        key: None,
    };
    let builder = || {
        let loader = Loader::new().with_environment(|_| None);
        let loader = loader.with_channel_table("pager");
        let config = loader.parse_toml(&toml("memory", "")).unwrap();
        Gateway::builder(config).with_http(http.clone())
    };
    let with_pager = || builder().with_channel("pager", pager.clone());
    for (mistaken, expected) in [
        (builder(), "channels.pager: the program gave"),
        (
            with_pager().with_channel("pagr", pager.clone()),
            "channels.pagr: this table is required",
        ),
        (
            with_pager().with_channel("pager", pager.clone()),
            "given twice",
        ),
    ] {
        let error = mistaken.build().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }

    let _serving = Serving::start(with_pager().build().unwrap()).await;
    assert_eq!(first_request(&http, "/send").await["text"], "pong");
}

#[tokio::test]
async fn a_receiver_that_panics_is_not_ready_until_it_has_been_restarted() {
    let polls = [page(1, "ann", "crash"), page(2, "ann", "ping")];
    let http = servers(polls.map(|page| Reply::json(200, page)));
    let serving = Serving::start(gateway("memory", "", &http)).await;
    assert_eq!(
        serving.wait_for_readiness(503).await,
        "pager: the receiver panicked\n"
    );
    assert_eq!(first_request(&http, "/send").await, pong());
    serving.wait_for_readiness(200).await;
}

#[tokio::test]
async fn a_standby_takes_over_from_a_receiver_that_has_ended() {
    let folder = tempfile::tempdir().unwrap();
    // The long wait keeps the receiver down, however slow the machine is.
    let refusal = Reply::json(401, json!({})).with_header("retry-after", "60");
    let refused = servers([refusal]);
    let leader = Serving::start(gateway(&sqlite(&folder), "", &refused)).await;
    first_request(&refused, "/poll").await;

    let working = servers([Reply::json(200, page(1, "ann", "ping"))]);
    let standby = Serving::start(gateway(&sqlite(&folder), "", &working)).await;
    let answer = eventually("an answer from either replica", async || {
        let sent = [&working, &refused].map(|http| http.requests_to("/send"));
        Some(sent.concat().first()?.json())
    });
    assert_eq!(answer.await, pong());
    standby.wait_for_readiness(200).await;
    assert!(leader.wait_for_readiness(503).await.contains("401"));
    assert_eq!(refused.requests_to("/poll").len(), 1);
}
