//! The server under idle connections, endless bodies, a blocked log and few descriptors.

use std::{process::Stdio, time::Duration};

use axum::{body::Body, routing::post};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{StreamExt, future::join_all, stream};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines},
    net::{TcpListener, TcpStream},
    process::{Child, ChildStderr, Command},
    sync::watch,
    time::{sleep, timeout},
};
use tower_reply::{
    gateway::{Gateway, GatewayBuilder, Loader},
    testing::ScriptedModel,
};

use crate::support::{
    Answer, BOT_TOKEN, FakeTelegram, Model, Program, Server, WEBHOOK_SECRET, eventually, says,
    update,
};

/// Shorter than any timeout that would otherwise free a connection or a body.
const PROMPTLY: Duration = Duration::from_secs(20);

const SERVER: &str = "store.url = 'memory'\nserver.listen = '127.0.0.1:0'\n\
    server.header_timeout_ms = 600000\nserver.request_timeout_ms = 600000\n";

const WEBHOOK: &str = "POST /webhooks/line HTTP/1.1\r\nhost: bot\r\n";

/// `serve` with a LINE webhook, whose signature covers the body. Its log is a pipe.
struct Running {
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
    address: String,
    _kept: (Program, Model, Server),
}

impl Running {
    /// `setup` runs first, in the shell that becomes the program.
    async fn start(setup: &str) -> Self {
        rlimit::increase_nofile_limit(u64::MAX).unwrap();
        let model = Model::saying("ok").await;
        let line = Server::start(|_| Answer::json(200, json!({ "userId": "Ubot" }))).await;
        let program = Program::with_config(&format!(
            "{SERVER}{}[channels.line]\naccess_token = 't'\nchannel_secret = 'secret'\nbase_url = '{}'\n",
            model.config(),
            line.url
        ));
        let script = format!("{setup}\nexec \"$0\" serve --log-json 1>&2");
        let mut child = Command::new("/bin/sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_tower-reply")])
            .current_dir(program.path(""))
            .env_clear()
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut running = Self {
            log: BufReader::new(child.stderr.take().unwrap()).lines(),
            child,
            address: String::new(),
            _kept: (program, model, line),
        };
        let listening = running.read_log_to("listening").await.pop().unwrap();
        running.address = listening["address"].as_str().unwrap().into();
        running
    }

    /// The fields of each line, up to the one whose message starts with `words`.
    async fn read_log_to(&mut self, words: &str) -> Vec<Value> {
        let mut lines = Vec::new();
        loop {
            let line = timeout(PROMPTLY, self.log.next_line()).await.expect(words);
            let line: Value = serde_json::from_str(&line.unwrap().expect(words)).unwrap();
            lines.push(line["fields"].clone());
            let message = line["fields"]["message"].as_str();
            if message.is_some_and(|message| message.starts_with(words)) {
                return lines;
            }
        }
    }

    /// Posts a signed webhook with this much padding.
    async fn webhook(&self, padding: usize) -> u16 {
        let body = format!("{{\"events\":[]}}{}", " ".repeat(padding));
        let mac = Hmac::<sha2::Sha256>::new_from_slice(b"secret").unwrap();
        let signature = BASE64_STANDARD.encode(mac.chain_update(&body).finalize().into_bytes());
        let head = format!("{WEBHOOK}x-line-signature: {signature}\r\n");
        let request = format!("{head}content-length: {}\r\n\r\n{body}", body.len());
        status(&mut open(&self.address, request).await).await
    }

    /// Has at least this many lines logged, if the filter is `debug`.
    async fn log_lines(&self, lines: usize) {
        let requests = "GET /healthz HTTP/1.1\r\nhost: bot\r\n\r\n".repeat(100);
        for _ in 0..lines.div_ceil(200) {
            let last = "GET /healthz HTTP/1.1\r\nhost: bot\r\nconnection: close\r\n\r\n";
            rest(&mut open(&self.address, format!("{requests}{last}")).await).await;
        }
    }

    async fn terminate(&self) {
        let kill = format!("kill -TERM {}", self.child.id().unwrap());
        let status = Command::new("sh").args(["-c", &kill]).status().await;
        assert!(status.unwrap().success());
    }

    /// The words of a line in a file under `/proc/PID`, after `name`.
    #[cfg(target_os = "linux")]
    fn proc(&self, file: &str, name: &str) -> Vec<String> {
        let path = format!("/proc/{}/{file}", self.child.id().unwrap());
        let text = std::fs::read_to_string(path).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix(name));
        line.unwrap().split_whitespace().map(Into::into).collect()
    }
}

async fn open(address: &str, sent: impl AsRef<[u8]>) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(sent.as_ref()).await.unwrap();
    socket
}

async fn status(socket: &mut TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    let read = timeout(PROMPTLY, socket.read_exact(&mut start)).await;
    read.expect("no answer").unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

/// What comes until the server closes.
async fn rest(socket: &mut TcpStream) -> String {
    let mut text = String::new();
    let read = timeout(PROMPTLY, socket.read_to_string(&mut text)).await;
    read.expect("the connection stayed open").unwrap();
    text
}

async fn get(address: &str, path: &str) -> String {
    rest(&mut open(address, format!("GET {path} HTTP/1.0\r\n\r\n")).await).await
}

async fn counter(address: &str, name: &str) -> u64 {
    let (metrics, name) = (
        get(address, "/metrics").await,
        format!("tower_reply_{name}_total "),
    );
    assert!(metrics.ends_with("# EOF\n"));
    let value = metrics.lines().find_map(|line| line.strip_prefix(&name));
    value.expect(&metrics).parse().unwrap()
}

#[tokio::test]
async fn a_thousand_idle_connections_yield_to_working_ones() {
    for sent in [
        "",
        WEBHOOK,
        "GET /healthz HTTP/1.1\r\nhost: bot\r\n\r\n",
        &format!("{WEBHOOK}content-length: 100\r\n\r\n{{"),
    ] {
        let gateway = Running::start("").await;
        let mut idle = Vec::new();
        for _ in 0..1_000 {
            idle.push(open(&gateway.address, sent).await);
        }
        assert_eq!(gateway.webhook(0).await, 200, "{sent}");
        assert!(get(&gateway.address, "/healthz").await.ends_with("ok\n"));
        let displaced = counter(&gateway.address, "connections_displaced").await;
        assert!((1..10).contains(&displaced), "{displaced} after {sent}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn endless_bodies_take_bounded_memory_and_give_it_back() {
    let gateway = Running::start("").await;
    let megabytes = |name| gateway.proc("status", name)[0].parse::<usize>().unwrap() >> 10;
    assert_eq!(gateway.webhook(0).await, 200);
    let before = megabytes("VmRSS:");

    let request = format!(
        "{WEBHOOK}content-length: 4000001\r\n\r\n{}",
        " ".repeat(4_000_000)
    );
    let endless = (0..100).map(async |_| {
        let mut socket = open(&gateway.address, "").await;
        // One that is refused may be closed before all is sent.
        let _ = socket.write_all(request.as_bytes()).await;
        socket
    });
    let endless = join_all(endless).await;
    assert_eq!(gateway.webhook(0).await, 200);
    eventually("a large webhook to be taken", async || {
        let status = gateway.webhook(3_000_000).await;
        assert!([200, 503].contains(&status), "{status}");
        (status == 200).then_some(())
    })
    .await;
    assert!(counter(&gateway.address, "bodies_refused").await >= 80);
    let peak = megabytes("VmHWM:");
    assert!(peak < before + 128, "from {before} MB to {peak} MB");

    drop(endless);
    let is_back = async || (megabytes("VmRSS:") < before + 24).then_some(());
    eventually("the memory to be given back", is_back).await;
}

#[tokio::test]
async fn a_client_that_is_still_sending_gets_its_refusal() {
    let gateway = Running::start("").await;
    let request = format!(
        "{WEBHOOK}content-length: 8000000\r\n\r\n{}",
        " ".repeat(8_000_000)
    );
    assert_eq!(
        status(&mut open(&gateway.address, request).await).await,
        413
    );
}

#[tokio::test]
async fn a_server_that_is_out_of_descriptors_serves_on() {
    let mut gateway = Running::start("ulimit -n 64").await;
    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(open(&gateway.address, WEBHOOK).await);
    }
    assert_eq!(gateway.webhook(0).await, 200);
    gateway.read_log_to("cannot accept a connection").await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn serve_raises_its_soft_limit_on_descriptors() {
    let gateway = Running::start("ulimit -S -n 256; ulimit -H -n 900").await;
    assert_eq!(
        gateway.proc("limits", "Max open files")[..2],
        ["900", "900"]
    );
}

/// More than the pipe and the queue hold.
const TOO_MANY_LINES: usize = 20_000;

#[tokio::test]
async fn a_log_that_nobody_reads_stops_nothing_and_its_lost_lines_are_counted() {
    let mut gateway = Running::start("export RUST_LOG=tower_reply=debug").await;
    gateway.log_lines(TOO_MANY_LINES).await;
    assert_eq!(gateway.webhook(0).await, 200);
    let counted = counter(&gateway.address, "log_lines_dropped").await;
    assert!(counted > 0);

    let report = gateway.read_log_to("dropped ").await.pop().unwrap();
    let reported = report["message"].as_str().unwrap().split(' ').nth(1);
    assert!(reported.unwrap().parse::<u64>().unwrap() >= counted);

    // It ends, though the log is blocked and full again.
    gateway.log_lines(TOO_MANY_LINES).await;
    gateway.terminate().await;
    let ended = timeout(PROMPTLY, gateway.child.wait()).await;
    assert!(ended.unwrap().unwrap().success());
}

#[tokio::test]
async fn a_log_that_is_behind_at_exit_loses_nothing() {
    let mut gateway = Running::start("export RUST_LOG=tower_reply=debug").await;
    gateway.log_lines(2_000).await;
    gateway.terminate().await;
    sleep(Duration::from_millis(300)).await;
    let lines = gateway.read_log_to("shutting down").await;
    let answers = lines
        .iter()
        .filter(|it| it["message"] == "answered a request");
    assert_eq!(answers.count(), 1_010);
}

#[tokio::test]
async fn the_channels_share_the_memory_for_images() {
    let model = Model::start(|_| says("A cat.").after(Duration::from_millis(500))).await;
    let telegram = FakeTelegram::scripted(|request| match &request.path {
        path if path.ends_with("/getFile") => {
            let file = json!({ "ok": true, "result": { "file_path": "photo" } });
            Some(Answer::json(200, file))
        }
        path if path.ends_with("/photo") => {
            Some(Answer::new([crate::support::PNG, &[0; 1_900]].concat()))
        }
        path if path.starts_with("/bot77:other/") => {
            let result = json!({ "id": 77, "username": "otherbot", "message_id": 1 });
            Some(Answer::json(200, json!({ "ok": true, "result": result })))
        }
        _ => None,
    })
    .await;
    let account = |name: &str| {
        let table = format!("[[channels.telegram]]\nname = '{name}'");
        telegram.config().replace("[channels.telegram]", &table)
    };
    let config = format!(
        "store.url = 'memory'\ninbound = {{ debounce_ms = 0, max_total_image_bytes = 2048 }}\n{}{}{}",
        model.config(),
        account("a"),
        account("b").replace(BOT_TOKEN, "77:other")
    );
    let program = Program::new();
    let gateway = program.serve(&config).await;
    let secret = [("x-telegram-bot-api-secret-token", WEBHOOK_SECRET)];
    for (user, name) in [(7, "a"), (8, "b")] {
        let mut photo = update(user, user as i64, user, "What is this?");
        photo["message"]["photo"] = json!([{ "file_id": "photo" }]);
        let path = format!("/webhooks/telegram/{name}");
        assert_eq!(gateway.post(&path, &secret, photo.to_string()).await.0, 200);
    }
    assert_eq!(telegram.wait_for_texts(2).await, ["A cat.", "A cat."]);
    let first_answer = telegram.0.requests("/sendMessage")[0].at;
    assert!(telegram.0.requests("/photo")[1].at > first_answer);
}

fn own_gateway(config: &str) -> GatewayBuilder {
    let loader = Loader::new().with_environment(|_| None);
    let config = format!("{SERVER}providers.own.api = 'custom'\n{config}");
    Gateway::builder(loader.parse_toml(&config).unwrap())
        .with_provider("own", ScriptedModel::always("Hi"))
}

/// Serves until the test ends, and gives the address.
async fn serve(gateway: GatewayBuilder) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn((gateway.build().unwrap()).serve(listener, std::future::pending()));
    address
}

#[tokio::test]
async fn a_request_that_is_being_handled_or_answered_is_never_cut() {
    let (finish, finished) = watch::channel(false);
    let work = move || {
        let mut finished = finished.clone();
        async move { finished.wait_for(|it| *it).await.map(|_| "done") }
    };
    let streamed = work.clone();
    let gateway = own_gateway("server.max_connections = 2")
        .with_route("/slow", post(async move |_: Bytes| work().await.unwrap()))
        .with_route(
            "/stream",
            post(async move || Body::from_stream(stream::once(streamed()).boxed())),
        );
    let address = serve(gateway).await;
    let mut working = Vec::new();
    for path in ["/slow", "/stream"] {
        let request = format!("POST {path} HTTP/1.0\r\ncontent-length: 2\r\n\r\nhi");
        working.push(open(&address, request).await);
    }

    let mut waiting = open(&address, "GET /healthz HTTP/1.0\r\n\r\n").await;
    assert!(
        timeout(Duration::from_secs(1), status(&mut waiting))
            .await
            .is_err()
    );
    finish.send(true).unwrap();
    for mut socket in working {
        assert!(rest(&mut socket).await.ends_with("done"));
    }
    assert_eq!(status(&mut waiting).await, 200);
}

#[tokio::test]
async fn a_trickle_of_bytes_does_not_keep_a_connection() {
    for head in [
        "GET /",
        "POST /upload HTTP/1.1\r\ncontent-length: 99999\r\n\r\n",
    ] {
        let gateway = own_gateway("server.max_connections = 1");
        let address = serve(gateway.with_route("/upload", post(async |_: Bytes| ()))).await;
        let mut slow = open(&address, head).await;
        tokio::spawn(async move {
            while slow.write_all(b"a").await.is_ok() {
                sleep(Duration::from_millis(20)).await;
            }
        });
        assert!(get(&address, "/healthz").await.ends_with("ok\n"));
    }
}

#[tokio::test]
async fn a_client_that_reads_no_answers_yields() {
    let gateway = own_gateway("server.max_connections = 1");
    let large = post(async || vec![0_u8; 4 << 20]);
    let address = serve(gateway.with_route("/large", large)).await;
    let _deaf = open(
        &address,
        "POST /large HTTP/1.1\r\nhost: bot\r\n\r\n".repeat(20),
    )
    .await;
    assert!(get(&address, "/healthz").await.ends_with("ok\n"));
}

#[tokio::test]
async fn the_bodies_of_a_users_route_count_too() {
    let gateway = own_gateway("server.max_total_body_bytes = 400000");
    let address = serve(gateway.with_route("/upload", post(async |_: Bytes| ()))).await;
    let body = " ".repeat(200_000);
    let request =
        |length| format!("POST /upload HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{body}");
    let mut stalled = open(&address, request(200_001)).await;

    eventually("the stalled body to be refused", async || {
        let status = status(&mut open(&address, request(200_000)).await).await;
        assert!([200, 503].contains(&status), "{status}");
        let mut byte = [0];
        let refusal = timeout(Duration::from_millis(100), stalled.peek(&mut byte));
        refusal.await.ok()
    })
    .await
    .unwrap();
    assert_eq!(status(&mut stalled).await, 503);
}

#[tokio::test]
async fn a_counter_of_ones_own_is_shown_unless_it_would_break_the_metrics() {
    let with_jobs = || own_gateway("").with_counter("jobs", "Jobs done", || 7);
    assert_eq!(counter(&serve(with_jobs()).await, "jobs").await, 7);
    for (name, help) in [("jobs", "Twice"), ("a b", "A space"), ("ok", "Two\nlines")] {
        let mistake = with_jobs().with_counter(name, help, || 0).build();
        assert!(mistake.unwrap_err().to_string().contains(name));
    }
}
