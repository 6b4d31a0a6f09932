//! `Gateway::builder`, as a program of a user's own would call it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, Request},
    routing::{get, post},
};
use http_body_util::{BodyExt, Full};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::oneshot,
    task::JoinHandle,
};
use tower::{ServiceBuilder, ServiceExt, layer::util::Identity, util::MapRequestLayer};
use tower_reply::{
    BoxError, Inbound, Outbound, Prompt, Reply, Stage,
    channel::terminal::Terminal,
    command::Command,
    gateway::{Gateway, GatewayBuilder, Loader},
    message::{ErrorClass, LlmError},
    store::{RecordStore, sqlite::SqliteStore},
    testing::{Script, ScriptedModel},
    transport::Client,
};

use crate::support::*;

const CUSTOM: &str =
    "inbound.debounce_ms = 0\nstore.url = 'memory'\nproviders.own.api = 'custom'\n";

fn builder(config: &str) -> GatewayBuilder {
    let loader = Loader::new().with_environment(|_| None);
    Gateway::builder(loader.parse_toml(config).unwrap())
}

/// With the model `own`, which says "Hi".
fn answering(config: &str) -> GatewayBuilder {
    builder(&format!("{CUSTOM}{config}")).with_provider("own", ScriptedModel::always("Hi"))
}

fn says_back(name: &str, text: &'static str) -> Command {
    let handler = move |_| async move { Ok::<_, BoxError>(Reply::text(text)) };
    Command::new(name, handler).with_help("A command of my own")
}

struct Running {
    address: String,
    shutdown: oneshot::Sender<()>,
    served: JoinHandle<std::io::Result<()>>,
}

impl Running {
    async fn start(builder: GatewayBuilder) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (shutdown, signal) = oneshot::channel();
        let serve = builder
            .build()
            .unwrap()
            .serve(listener, async { signal.await.unwrap_or_default() });
        Self {
            address,
            shutdown,
            served: tokio::spawn(serve),
        }
    }

    async fn request(&self, method: &str, path: &str, body: impl Into<Bytes>) -> (u16, String) {
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address))
            .header("authorization", "Bearer s3cret")
            .header("x-telegram-bot-api-secret-token", WEBHOOK_SECRET)
            .body(Full::new(body.into()));
        let response = Client::new()
            .unwrap()
            .oneshot(request.unwrap())
            .await
            .unwrap();
        let status = response.status().as_u16();
        let body = response.into_body().collect().await.unwrap().to_bytes();
        (status, String::from_utf8_lossy(&body).into_owned())
    }

    async fn get(&self, path: &str) -> (u16, String) {
        self.request("GET", path, "").await
    }

    /// Sends a message as `user`, in that user's direct chat.
    async fn send(&self, path: &str, id: u64, user: u64, text: &str) {
        let update = update(id, user as i64, user, text).to_string();
        assert_eq!(self.request("POST", path, update).await.0, 200);
    }

    async fn stop(self) {
        drop(self.shutdown);
        self.served.await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn layers_run_at_their_stages_on_both_sides_of_the_inbox() {
    let (telegram, folder) = (FakeTelegram::start().await, Program::new());
    let log = Arc::new(Mutex::new(Vec::new()));
    let outcome = |stage: &'static str| {
        let log = log.clone();
        ServiceBuilder::new().map_response(move |outcome: tower_reply::Outcome| {
            log.lock().unwrap().push(format!("{stage} {outcome:?}"));
            outcome
        })
    };
    let prompts = log.clone();
    let pieces = log.clone();
    let gateway = answering(&telegram.config())
        .with_store(SqliteStore::new(folder.path("own.db")))
        .with_layer(Stage::ADMIT, outcome("above"))
        .with_layer(Stage::STORED, outcome("below"))
        .with_layer(
            Stage::MODEL_ATTEMPT,
            MapRequestLayer::new(move |prompt: Prompt| {
                let provider = prompt.target().unwrap().model().provider().to_owned();
                prompts.lock().unwrap().push(format!("asks {provider}"));
                prompt
            }),
        )
        .with_layer(
            Stage::SEND,
            MapRequestLayer::new(move |piece: Outbound| {
                let text = piece.text().map(|text| format!("sends {text}"));
                pieces.lock().unwrap().extend(text);
                piece
            }),
        );
    let gateway = Running::start(gateway).await;
    gateway.send("/webhooks/telegram", 1, 7, "hello").await;
    assert_eq!(telegram.wait_for_texts(1).await, ["Hi"]);
    gateway.stop().await;

    let mut log = log.lock().unwrap().clone();
    log.sort();
    assert_eq!(
        log,
        ["above Stored", "asks own", "below Answered", "sends Hi"]
    );
}

#[tokio::test]
async fn a_layer_for_one_channel_leaves_the_others_alone() {
    let telegram = FakeTelegram::start().await;
    let account = |name| {
        let table = telegram
            .config()
            .replace("[channels.telegram]", "[[channels.telegram]]");
        format!("{table}name = '{name}'\n")
    };
    let append = |suffix: &'static str| {
        MapRequestLayer::new(move |mut message: Inbound| {
            message.text_mut().push_str(suffix);
            message
        })
    };
    let echo = ScriptedModel::from_fn(|prompt| {
        Script::new().text(prompt.last_user_text().rsplit(' ').next().unwrap())
    });
    let gateway = || {
        builder(&format!("{CUSTOM}{}{}", account("home"), account("work")))
            .with_provider("own", echo.clone())
            .with_layer(Stage::ANSWER, append("+all"))
            .with_channel_layer("telegram", Stage::ANSWER, append("+telegram"))
            .with_channel_layer("telegram/work", Stage::ANSWER, append("+work"))
            .with_channel_layer("terminal", Stage::ANSWER, append("+terminal"))
    };
    let running = Running::start(gateway()).await;
    running.send("/webhooks/telegram/home", 1, 7, "a").await;
    telegram.wait_for_texts(1).await;
    running.send("/webhooks/telegram/work", 2, 8, "b").await;
    assert_eq!(
        telegram.wait_for_texts(2).await,
        ["a+all+telegram", "b+all+telegram+work"]
    );
    running.stop().await;

    let (printed, pieces) = std::sync::mpsc::channel();
    let terminal = Terminal::new(move |piece| {
        printed
            .send(piece.to_owned())
            .map_err(std::io::Error::other)
    });
    let bot = gateway()
        .build()
        .unwrap()
        .terminal_bot(&terminal, false)
        .unwrap();
    bot.oneshot(terminal.message("c")).await.unwrap();
    assert_eq!(pieces.try_recv().unwrap(), "c+all+terminal");
}

#[tokio::test]
async fn commands_obey_the_config_and_show_in_the_menu() {
    let telegram = FakeTelegram::start().await;
    let rules = "commands = { owners_only = ['payroll'], disabled = ['unused'] }\n";
    let gateway = answering(&format!("{rules}{}", telegram.config()))
        .with_command(says_back("hours", "Nine to five."))
        .with_command(says_back("payroll", "A lot."))
        .with_command(says_back("unused", "Never."))
        .with_command_override(says_back("start", "Welcome."));
    let gateway = Running::start(gateway).await;
    let messages = [
        (7, "/hours"),
        (7, "/start"),
        (1, "/payroll"),
        (7, "/payroll"),
    ];
    for (sent, (user, text)) in (1..).zip(messages) {
        gateway.send("/webhooks/telegram", sent, user, text).await;
        telegram.wait_for_texts(sent as usize).await;
    }
    let texts = telegram.texts();
    assert_eq!(texts[..3], ["Nine to five.", "Welcome.", "A lot."]);
    assert!(texts[3].contains("owner"), "{texts:?}");

    let menus = async || {
        let menus = telegram.0.requests("/setMyCommands");
        let menus: String = menus.iter().map(|seen| seen.json().to_string()).collect();
        (menus.contains("hours") && menus.contains("payroll")).then_some(menus)
    };
    assert!(!eventually("the menus", menus).await.contains("unused"));
    gateway.stop().await;
}

#[tokio::test]
async fn a_provider_gets_retry_failover_and_metrics() {
    let telegram = FakeTelegram::start().await;
    let model = ScriptedModel::from_fn(|prompt| {
        let target = prompt.target().unwrap();
        match (target.model().model(), target.credential().expose()) {
            ("busy", _) => Script::new().fail(LlmError::new(ErrorClass::Overloaded, "busy")),
            ("blank", _) => Script::new().text("<think>Hm.</think>"),
            (_, key) => Script::new().text(format!("With {key}")),
        }
    });
    let config = format!(
        "{CUSTOM}providers.own.api_key = 'my-key'
        [llm]
        model = 'own/busy'
        fallbacks = ['own/blank', 'own/good']
        patient = true
        retry = {{ attempts = 2, min_delay_ms = 1 }}
        {}",
        telegram.config()
    );
    let gateway = Running::start(builder(&config).with_provider("own", model)).await;
    gateway.send("/webhooks/telegram", 1, 7, "hello").await;
    assert_eq!(telegram.wait_for_texts(1).await, ["With my-key"]);
    let (_, metrics) = gateway.get("/metrics").await;
    for series in [
        "failovers_total{class=\"overloaded\"} 1",
        "failovers_total{class=\"empty_reply\"} 1",
    ] {
        assert!(metrics.contains(series), "{series} in {metrics}");
    }
    assert!(
        !metrics.contains("retries_total{target=\"model\"} 0"),
        "{metrics}"
    );
    assert_eq!(gateway.get("/readyz").await.0, 200);
    gateway.stop().await;
}

#[tokio::test]
async fn the_records_are_those_of_the_gateways_store() {
    let folder = Program::new();
    let file = folder.path("state.db");
    let config = format!("store.url = 'sqlite://{}'", file.display());
    let records = builder(&config).records().unwrap();
    assert_eq!(records.add("quota", "ann", 2, None).await.unwrap(), 2);

    let given = builder("store.url = 'memory'").with_store(SqliteStore::new(file));
    let sum = given.records().unwrap().add("quota", "ann", 3, None).await;
    assert_eq!(sum.unwrap(), 5);

    let in_memory = builder("store.url = 'memory'");
    for expected in [1, 2] {
        let sum = in_memory
            .records()
            .unwrap()
            .add("quota", "ann", 1, None)
            .await;
        assert_eq!(sum.unwrap(), expected);
    }
}

#[tokio::test]
async fn the_http_client_is_the_one_that_was_given() {
    let model = Model::saying("Hi").await;
    let http = Client::new()
        .unwrap()
        .map_request(|mut request: Request<Full<Bytes>>| {
            request.headers_mut().insert("x-own", 1.into());
            request
        });
    let config = format!("store.url = 'memory'\n{}", model.config());
    let probes = builder(&config)
        .with_http(http)
        .build()
        .unwrap()
        .probe()
        .await;
    assert!(probes[0].result.is_ok(), "{probes:?}");
    assert_eq!(
        model.0.requests("/chat/completions")[0].headers["x-own"],
        "1"
    );
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn routes_are_served_within_the_limits_and_leave_no_secret_in_the_log() {
    let (log, telegram) = (Log::default(), FakeTelegram::start().await);
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter("tower_reply=trace,tower_http=trace")
        .with_ansi(false)
        .with_writer(move || writer.clone());
    // With only one subscriber, tracing lets another test's thread turn a callsite off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _guard = tracing::subscriber::set_default(subscriber.finish());

    async fn panics() {
        panic!("s3cret");
    }
    let api = Router::new()
        .route("/length", post(async |body: Bytes| body.len().to_string()))
        .route(
            "/headers/{any}",
            get(async |headers: HeaderMap| format!("{headers:?}")),
        )
        .route("/panic", get(panics))
        .route(
            "/slow",
            get(async || tokio::time::sleep(Duration::from_secs(60)).await),
        );
    let limits = "server = { max_body_bytes = 1000, request_timeout_ms = 1000 }\n";
    let gateway = answering(&format!("{limits}{}", telegram.config()))
        .with_route("/api", api)
        .with_route("/webhooks/payments", post(async || "paid"))
        .with_route("/", get(async || "home"));
    let gateway = Running::start(gateway).await;

    assert_eq!(gateway.get("/").await, (200, "home".into()));
    assert_eq!(
        gateway.request("POST", "/webhooks/payments", "").await.1,
        "paid"
    );
    assert_eq!(gateway.get("/s3cret").await.0, 404);
    assert_eq!(gateway.get("/api/panic").await.0, 500);
    assert_eq!(gateway.get("/api/slow").await.0, 503);
    assert_eq!(gateway.get("/healthz?token=s3cret").await.0, 200);
    let (_, headers) = gateway.get("/api/headers/s3cret").await;
    assert!(headers.contains("authorization"), "{headers}");
    assert!(!headers.contains("s3cret") && !headers.contains(WEBHOOK_SECRET));
    assert_eq!(
        gateway
            .request("POST", "/api/length", vec![0; 1000])
            .await
            .1,
        "1000"
    );
    for path in ["/api/length", "/webhooks/telegram"] {
        assert_eq!(gateway.request("POST", path, vec![0; 1001]).await.0, 413);
        // The same without a declared length.
        let mut socket = TcpStream::connect(&gateway.address).await.unwrap();
        let request = format!(
            "POST {path} HTTP/1.1\r\nhost: bot\r\ntransfer-encoding: chunked\r\n\
             x-telegram-bot-api-secret-token: {WEBHOOK_SECRET}\r\n\r\n3e9\r\n{}\r\n0\r\n\r\n",
            "a".repeat(1001)
        );
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut status = [0; 12];
        socket.read_exact(&mut status).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&status), "HTTP/1.1 413", "{path}");
    }
    gateway.stop().await;

    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    for line in [
        "a route panicked",
        "route=\"/healthz\"",
        "route=\"other\"",
        "status=404",
    ] {
        assert!(log.contains(line), "no {line} in {log}");
    }
    assert!(
        !log.contains("s3cret") && !log.contains(WEBHOOK_SECRET),
        "{log}"
    );
}

#[tokio::test]
async fn a_clash_is_an_error_that_names_it() {
    let telegram = FakeTelegram::start().await;
    let gateway = || answering(&telegram.config());
    let route = |path| {
        gateway()
            .with_route("/api/v1", Router::new())
            .with_route(path, Router::new())
    };
    let (model, command) = (|| ScriptedModel::always("Hi"), |name| says_back(name, ""));
    let asked_for_records = gateway();
    asked_for_records.records().unwrap();
    for (builder, message) in [
        (route("/metrics"), "`/metrics` clashes with `/metrics`"),
        (route("/webhooks"), "clashes with `/webhooks/telegram`"),
        (route("/api"), "`/api` clashes with `/api/v1`"),
        (route("/api/v1/x"), "clashes with `/api/v1`"),
        (route("api"), "the route `api` must be"),
        (route(""), "must be"),
        (route("/a/"), "must be"),
        (route("/{id}"), "must be"),
        (route("/:id"), "must be"),
        (gateway().with_command(command("new")), "`/new` is taken"),
        (
            gateway()
                .with_command(command("a"))
                .with_command(command("A")),
            "`/a` is taken",
        ),
        (
            gateway().with_command(command("a").with_alias("stop")),
            "`/stop` is taken",
        ),
        (
            gateway()
                .with_command(command("a"))
                .with_command_override(command("a")),
            "`/a` is taken",
        ),
        (gateway().with_command(command("a b")), "is no command name"),
        (
            answering("commands.disabled = ['a']"),
            "commands.disabled[0]: unknown command",
        ),
        (
            gateway().with_provider("own", model()),
            "`own` is given twice",
        ),
        (
            builder(CUSTOM),
            "providers.own.api: this program has no custom provider",
        ),
        (
            builder("providers.openai.api_key = 'k'").with_provider("openai", model()),
            "providers.openai.api: this program has a provider of this name",
        ),
        (
            gateway().with_channel_layer("telegran", Stage::TURN, Identity::new()),
            "no such channel; did you mean `telegram`?",
        ),
        (
            asked_for_records.with_store(SqliteStore::new("unused.db")),
            "before `records`",
        ),
    ] {
        let error = builder.build().expect_err(message).to_string();
        assert!(error.contains(message), "{error}");
    }
    let ignored = Loader::new().parse_toml(&format!("{CUSTOM}providers.own.idle_timeout_ms = 5"));
    assert!(
        ignored
            .unwrap_err()
            .to_string()
            .contains("takes no such settings")
    );
}

#[tokio::test]
async fn a_debounce_above_the_inbox_does_not_acknowledge_before_the_write() {
    let (telegram, folder) = (FakeTelegram::start().await, Program::new());
    let outcomes = Arc::new(Mutex::new(Vec::new()));
    let log = outcomes.clone();
    let note = ServiceBuilder::new().map_response(move |outcome: tower_reply::Outcome| {
        log.lock().unwrap().push(outcome);
        outcome
    });
    let gateway = answering(&telegram.config())
        .with_store(SqliteStore::new(folder.path("own.db")))
        .with_layer(Stage::ADMIT, tower_reply::DebounceLayer::default())
        .with_layer(Stage::ADMIT, note);
    let gateway = Running::start(gateway).await;
    gateway.send("/webhooks/telegram", 1, 7, "hello").await;
    assert_eq!(*outcomes.lock().unwrap(), [tower_reply::Outcome::Stored]);
    gateway.stop().await;
}
