//! What an operator sees of the gateway: metrics, logs and connection limits.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::support::{Answer, FakeTelegram, Model, Program, eventually, says, update};

#[tokio::test]
async fn metrics_count_each_message_once_with_or_without_an_inbox() {
    for store in ["memory", "sqlite://state.db"] {
        let model = Model::start(|request| {
            match request.headers["authorization"] == "Bearer sk-model-key" {
                true => says("Answer."),
                false => Answer::json(401, json!({ "error": { "message": "wrong key" } })),
            }
        })
        .await;
        let mut busy = Some(Answer::json(429, json!({ "ok": false })));
        let telegram = FakeTelegram::scripted(move |request| {
            busy.take_if(|_| request.path.ends_with("/sendMessage"))
        })
        .await;
        let llm = model
            .config()
            .replace("[{", "[{ id = 'old', token = 'wrong' }, {");
        let channel = telegram.config().replace("['*']", "[7]");
        let program = Program::new();
        let gateway = program
            .serve(&format!(
                "store.url = '{store}'\ninbound.debounce_ms = 1500\n{llm}{channel}"
            ))
            .await;
        for (id, user) in [(1, 7), (2, 7), (2, 7), (3, 8)] {
            gateway.telegram(&update(id, 7, user, "hi")).await;
        }

        let outcomes = ["answered", "merged", "duplicate", "refused"];
        let mut expected = outcomes
            .map(|outcome| format!(r#"messages_total{{channel="telegram",outcome="{outcome}"}} 1"#))
            .to_vec();
        expected.extend(
            [
                r#"retries_total{target="telegram"} 1"#,
                r#"failovers_total{class="auth"} 1"#,
                r#"tokens_total{direction="input"} 100"#,
                r#"tokens_total{direction="output"} 20"#,
                "first_piece_seconds_count 2",
                "profiles_cooling 1",
                "queue_depth 0",
            ]
            .map(String::from),
        );
        let is_settled = |text: &String| {
            expected
                .iter()
                .all(|line| text.contains(&format!("\ntower_reply_{line}\n")))
        };
        let text = eventually("the metrics", async || {
            Some(gateway.get("/metrics").await.1).filter(is_settled)
        })
        .await;
        assert_eq!(
            text.matches("messages_total{").count(),
            outcomes.len(),
            "{text}"
        );
        assert_eq!(
            text.contains("\ntower_reply_dead_letters 0\n"),
            store != "memory",
            "{text}"
        );
    }
}

#[tokio::test]
async fn slow_headers_time_out_and_give_their_place_to_a_waiting_connection() {
    let program = Program::new();
    let gateway = program
        .serve("server.max_connections = 1\nserver.header_timeout_ms = 500\n")
        .await;
    let started = Instant::now();
    let mut slow = TcpStream::connect(gateway.url.trim_start_matches("http://"))
        .await
        .unwrap();
    slow.write_all(b"GET /healthz HTTP/1.1\r\n").await.unwrap();

    assert_eq!(gateway.get("/healthz").await.0, 200);
    assert!(started.elapsed() >= Duration::from_millis(500));
    let closed = timeout(Duration::from_secs(60), slow.read_to_end(&mut Vec::new())).await;
    assert!(closed.is_ok());
}

#[tokio::test]
async fn logs_can_be_json() {
    let program = Program::with_config("server.listen = '127.0.0.1:0'");
    let mut child = program
        .command(&["serve", "--log-json"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let line = timeout(Duration::from_secs(60), lines.next_line())
        .await
        .unwrap()
        .unwrap()
        .unwrap();
    let entry: Value = serde_json::from_str(&line).unwrap();
    assert!(
        entry["level"].is_string() && entry["fields"]["message"].is_string(),
        "{entry}"
    );
}
