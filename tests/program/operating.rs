//! What an operator sees of the gateway: metrics, logs and connection limits.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::support::{Answer, FakeTelegram, Model, Program, Serving, eventually, says, update};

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
        let counted = |line: &&str| line.contains("messages_total{") && !line.ends_with(" 0");
        assert_eq!(
            text.lines().filter(counted).count(),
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
async fn slow_headers_time_out() {
    let program = Program::new();
    let gateway = program.serve("server.header_timeout_ms = 500\n").await;
    let started = Instant::now();
    let mut slow = TcpStream::connect(gateway.url.trim_start_matches("http://"))
        .await
        .unwrap();
    slow.write_all(b"GET /healthz HTTP/1.1\r\n").await.unwrap();

    let closed = timeout(Duration::from_secs(60), slow.read_to_end(&mut Vec::new())).await;
    assert!(closed.is_ok());
    assert!(started.elapsed() >= Duration::from_millis(500));
}

#[tokio::test]
async fn a_client_that_never_reads_times_out() {
    let program = Program::new();
    let config = "store.url = 'memory'\nserver.header_timeout_ms = 500\n";
    let gateway = program.serve(config).await;
    let mut deaf = TcpStream::connect(gateway.url.trim_start_matches("http://"))
        .await
        .unwrap();
    let requests = "GET /metrics HTTP/1.1\r\nhost: bot\r\n\r\n".repeat(1_000);
    let until_closed = async { while deaf.write_all(requests.as_bytes()).await.is_ok() {} };
    assert!(timeout(Duration::from_secs(60), until_closed).await.is_ok());
}

async fn wait_for_metrics(gateway: &Serving, lines: &[&str]) {
    for line in lines {
        let wanted = format!("\ntower_reply_{line}\n");
        let has_it = async || {
            gateway
                .get("/metrics")
                .await
                .1
                .contains(&wanted)
                .then_some(())
        };
        eventually(line, has_it).await;
    }
}

#[tokio::test]
async fn metrics_count_a_turn_that_no_model_answered() {
    let model = Model::start(|_| Answer::json(503, json!({}))).await;
    let telegram = FakeTelegram::start().await;
    let llm =
        (model.config()).replace("[llm]", "[llm]\nretry = { attempts = 2, min_delay_ms = 1 }");
    let program = Program::new();
    let config = format!("store.url = 'memory'\n{llm}{}", telegram.config());
    let gateway = program.serve(&config).await;
    let failed = r#"messages_total{channel="telegram",outcome="failed"}"#;
    wait_for_metrics(&gateway, &[&format!("{failed} 0")]).await;

    gateway.telegram(&update(1, 7, 7, "hi")).await;
    let counted = [
        &format!("{failed} 1"),
        r#"retries_total{target="model"} 1"#,
        r#"failovers_total{class="overloaded"} 1"#,
        "first_piece_seconds_count 0",
    ];
    wait_for_metrics(&gateway, &counted).await;
}

#[tokio::test]
async fn metrics_count_each_attempt_once_when_a_reply_starts_over() {
    let broken = "data: {\"choices\":[{\"delta\":{\"content\":\"Hal\"}}]}\n\n\
                  data: {\"error\":{\"type\":\"overloaded_error\",\"message\":\"Overloaded\"}}\n\n";
    let mut answers = [
        Answer::json(401, json!({})),
        Answer::new(([("content-type", "text/event-stream")], broken)),
        says("Whole."),
    ]
    .into_iter();
    let model = Model::start(move |_| answers.next().unwrap()).await;
    let telegram = FakeTelegram::start().await;
    let llm = (model.config()).replace(
        "[{",
        "[{ id = 'x', api_key = 'x' }, { id = 'y', api_key = 'y' }, {",
    );
    let program = Program::new();
    let gateway = program.serve(&(llm + &telegram.config())).await;
    gateway.telegram(&update(1, 7, 7, "hi")).await;

    assert_eq!(telegram.wait_for_texts(1).await, ["Whole."]);
    let counted = [
        r#"failovers_total{class="auth"} 1"#,
        r#"failovers_total{class="overloaded"} 1"#,
        "profiles_cooling 2",
    ];
    wait_for_metrics(&gateway, &counted).await;
}

#[tokio::test]
async fn metrics_show_what_runs_what_waits_and_what_was_given_up() {
    let mut delay = Some(Duration::from_secs(600));
    let model =
        Model::start(move |_| says("Answer.").after(delay.take().unwrap_or_default())).await;
    let refusal = json!({ "ok": false, "error_code": 403, "description": "Forbidden: bot was blocked by the user" });
    let telegram = FakeTelegram::scripted(move |request| {
        (request.path.ends_with("/sendMessage")).then(|| Answer::json(403, refusal.clone()))
    })
    .await;
    let program = Program::new();
    let config = format!(
        "inbound.debounce_ms = 0\n{}{}",
        model.config(),
        telegram.config()
    );
    let gateway = program.serve(&config).await;

    gateway.telegram(&update(1, 7, 7, "slow")).await;
    model.0.wait_for("", 1).await;
    gateway.telegram(&update(2, 7, 7, "behind it")).await;
    gateway.telegram(&update(3, 8, 8, "blocked")).await;
    let levels = [
        "dead_letters 1",
        "turns_running 1",
        "queue_depth 1",
        "inbox_backlog 2",
    ];
    wait_for_metrics(&gateway, &levels).await;
}

#[tokio::test]
async fn a_turn_is_one_span_with_a_child_for_each_attempt_and_send_and_no_text() {
    for (store, level) in [("memory", "trace"), ("sqlite://state.db", "debug")] {
        let reply = format!("{}\n\nPrivate answer.", "Private words. ".repeat(60));
        let mut answers = [Answer::json(401, json!({})), says(&reply)].into_iter();
        let model = Model::start(move |_| answers.next().unwrap()).await;
        let telegram = FakeTelegram::start().await;
        let llm = model
            .config()
            .replace("[{", "[{ id = 'old', api_key = 'sk-old-key' }, {");
        let program = Program::new().with_env("RUST_LOG", level);
        let config = format!("store.url = '{store}'\n{llm}{}", telegram.config());
        let mut gateway = program.serve_with(&["--log-json"], &config).await;
        gateway.telegram(&update(5, 7, 7, "Private question")).await;
        telegram.wait_for_texts(2).await;
        gateway.stop().await;

        let log = gateway.log();
        for hidden in ["Private", "sk-old-key", "sk-model-key", "do-not-log"] {
            assert!(!log.contains(hidden), "`{hidden}` is in the log");
        }
        let entries: Vec<Value> =
            (log.lines().map(|line| serde_json::from_str(line).unwrap())).collect();
        let closed = |name: &str| -> Vec<&Value> {
            let is_its_end = |entry: &&Value| {
                entry["fields"]["message"] == "close" && entry["span"]["name"] == name
            };
            entries.iter().filter(is_its_end).collect()
        };
        let [turn] = closed("turn")[..] else {
            panic!("not one turn");
        };
        assert_eq!(
            (&turn["span"]["id"], &turn["level"]),
            (&json!("5"), &json!("INFO"))
        );
        for (name, field, values) in [
            ("attempt", "profile", json!(["old", "a"])),
            ("send", "index", json!([0, 1])),
        ] {
            let children = closed(name);
            let seen = children.iter().map(|child| child["span"][field].clone());
            assert_eq!(seen.collect::<Value>(), values);
            for child in children {
                assert_eq!(
                    child["spans"].as_array().unwrap().last(),
                    Some(&turn["span"])
                );
                assert_eq!(child["level"], "INFO");
            }
        }
    }
}

#[tokio::test]
async fn a_poller_is_not_ready_until_its_platform_has_answered() {
    for answers in [false, true] {
        let hang = || Answer::json(500, json!({})).after(Duration::from_secs(600));
        // A poll is held open while there is nothing to tell.
        let telegram = FakeTelegram::scripted(move |request| {
            (!answers || request.path.ends_with("/getUpdates")).then(hang)
        })
        .await;
        let program = Program::new();
        let gateway = program.serve(&telegram.polling_config()).await;
        telegram
            .0
            .wait_for(if answers { "/setMyCommands" } else { "" }, 1)
            .await;
        let expected = match answers {
            true => (200, "ready\n".into()),
            false => (503, "telegram: connecting to Telegram\n".into()),
        };
        let is_so = async || (gateway.get("/readyz").await == expected).then_some(());
        eventually(&expected.1, is_so).await;
    }
}

#[tokio::test]
async fn an_empty_or_wrong_log_filter_leaves_the_usual_log() {
    for (filter, is_wrong) in [("", false), ("tower_reply=loud", true)] {
        let program = Program::new().with_env("RUST_LOG", filter);
        // This waits for a line at the info level.
        let log = program.serve("").await.log();
        assert_eq!(log.contains("ignoring RUST_LOG"), is_wrong, "{log}");
    }
}

#[tokio::test]
async fn a_json_log_stays_json_when_the_start_fails() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = format!("server.listen = '{}'", taken.local_addr().unwrap());
    let model = Model::saying("ok").await;
    let busy = format!("{busy}\n{}", model.config());
    for (config, code, cause) in [("sever = 1", 2, "unknown key"), (&busy, 1, "cannot listen")] {
        let program = Program::with_config(config).with_env("RUST_LOG", "off");
        let ended = program.run(&["serve", "--log-json"], "").await;
        let line: Value = serde_json::from_str(&ended.stderr).expect(&ended.stderr);
        assert_eq!((ended.code, &line["level"]), (Some(code), &json!("ERROR")));
        let message = line["fields"]["message"].as_str().unwrap();
        assert!(message.contains(cause), "{message}");
    }
}
