//! `serve` on its default store.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http_body_util::Full;
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, BoxError, Inbound, InboxLayer, store::sqlite::SqliteStore, transport::Client,
};

use crate::{
    durability_load::{
        self as load, Issuer, SETTINGS, kill, pieces, status, wait_for_empty_backlog,
    },
    support::{
        Answer, FakeTelegram, Model, Program, Server, WEBHOOK_SECRET, eventually, says, update,
    },
};

#[tokio::test]
async fn nothing_acknowledged_is_lost_to_sigkill_under_load() {
    let (model, telegram) = (load::model().await, load::slow_telegram().await);
    let config = format!("{SETTINGS}{}{}", model.config(), telegram.config());
    let program = Program::with_config(&config);
    for life in 0..3 {
        let mut gateway = program.serve(&config).await;
        let sent = telegram.texts().len();
        load::post_round(life * 2, &[&gateway]).await;
        load::post_round(life * 2 + 1, &[&gateway]).await;
        telegram.wait_for_texts(sent + 25).await;
        kill(&mut gateway).await;
    }
    let files =
        || ["state.db", "state.db-wal"].map(|name| std::fs::read(program.path(name)).unwrap());
    let before = files();
    assert_eq!(status(&program).await["store_exists"], true);
    assert!(before == files(), "`status` changed the store");

    let mut gateway = program.serve(&config).await;
    load::post_round(0, &[&gateway]).await;
    assert_eq!(wait_for_empty_backlog(&program).await["dead_letters"], 0);
    gateway.stop().await;
    load::judge(&telegram, 6, 3);
}

#[tokio::test]
async fn a_full_store_answers_503_and_a_second_signal_loses_nothing() {
    let is_slow = Arc::new(AtomicBool::new(true));
    let slow = is_slow.clone();
    let model = Model::start(move |_| {
        let seconds = if slow.load(Ordering::SeqCst) {
            3_600
        } else {
            0
        };
        says("hi").after(Duration::from_secs(seconds))
    })
    .await;
    let telegram = FakeTelegram::start().await;
    let config = format!(
        "server.max_in_flight = 2\n{SETTINGS}{}{}",
        model.config(),
        telegram.config()
    );
    let program = Program::with_config(&config);
    let mut gateway = program.serve(&config).await;
    for (id, expected) in [(1, 200), (2, 200), (3, 503), (2, 200)] {
        assert_eq!(
            gateway.telegram(&update(id, 7, 7, &format!("m{id}"))).await,
            expected
        );
    }
    assert_eq!(
        status(&program).await["backlog_by_inbox"],
        json!({ "telegram@4242": 2 })
    );
    gateway.signal("TERM").await;
    gateway.wait_for_log("shutting down").await;
    gateway.stop().await;
    assert_eq!(status(&program).await["backlog"], 2);

    is_slow.store(false, Ordering::SeqCst);
    let mut gateway = program.serve(&config).await;
    wait_for_empty_backlog(&program).await;
    gateway.stop().await;
    let mut gateway = program.serve(&config).await;
    assert_eq!(gateway.telegram(&update(3, 7, 7, "m3")).await, 200);
    gateway.stop().await;
    assert_eq!(telegram.texts(), ["hi"; 3]);
    let history = Model::messages(model.calls().last().unwrap());
    assert!(
        history.len() == 5 && history[0].ends_with("m1"),
        "{history:?}"
    );
}

#[tokio::test]
async fn a_poller_confirms_no_update_that_is_not_stored() {
    let model = Model::start(|_| says("late").after(Duration::from_secs(3_600))).await;
    let telegram = FakeTelegram::scripted(|request| {
        let from = request.json()["offset"].as_u64().unwrap_or(1);
        let updates: Value = (from..=2).map(|id| update(id, 7, 7, "hi")).collect();
        let updates = Answer::json(200, json!({ "ok": true, "result": updates }));
        request.path.ends_with("/getUpdates").then_some(updates)
    })
    .await;
    let program = Program::new();
    let config = format!(
        "server.max_in_flight = 1\n{}{}",
        model.config(),
        telegram.polling_config()
    );
    let _gateway = program.serve(&config).await;
    let polls = telegram.0.wait_for("/getUpdates", 3).await;
    assert!(polls[1..].iter().all(|poll| poll.json()["offset"] == 2));
}

#[tokio::test]
async fn a_reply_outlasts_an_outage_of_the_platform() {
    let (model, mut sends) = (load::model().await, 0);
    let telegram = FakeTelegram::scripted(move |request| {
        let is_send = request.path.ends_with("/sendMessage");
        sends += usize::from(is_send);
        (is_send && (2..=3).contains(&sends)).then(|| Answer::json(502, json!({})))
    })
    .await;
    let config = format!(
        "store.min_delay_ms = 100\n{SETTINGS}{}{}retry.attempts = 1\n",
        model.config(),
        telegram.config()
    );
    let program = Program::new();
    let gateway = program.serve(&config).await;
    gateway.telegram(&update(1, 7, 7, "a")).await;
    let [one, two, three] = pieces("a");
    assert_eq!(
        telegram.wait_for_texts(5).await,
        [one, two.clone(), two.clone(), two, three]
    );
    assert_eq!(model.calls().len(), 1);
}

#[tokio::test]
async fn status_shows_health_and_dead_letters_which_are_replayed_and_dropped() {
    let refusal = json!({ "error": { "message": "Incorrect API key: sk-model-key" } });
    let refusing = Model::start(move |_| Answer::json(401, refusal.clone())).await;
    let telegram = FakeTelegram::start().await;
    let (llm, channel) = (refusing.config(), telegram.config());
    let config = format!("store.model_outage_ms = 0\n{SETTINGS}{llm}{channel}");
    let program = Program::with_config(&config);
    assert_eq!(status(&program).await["store_exists"], false);
    assert!(!program.path("state.db").exists());

    let mut gateway = program.serve(&config).await;
    for (id, text) in [(1, "first"), (2, "second\n\u{1b}[2J")] {
        gateway.telegram(&update(id, id as i64, id, text)).await;
        telegram.wait_for_texts(id as usize).await;
    }
    wait_for_empty_backlog(&program).await;
    gateway.stop().await;
    let report = status(&program).await;
    assert_eq!(
        (&report["dead_letters"], &report["profiles"][0]["reason"]),
        (&json!(2), &json!("auth"))
    );
    let shown = program.run(&["status"], "").await.stdout;
    assert!(
        shown.contains("main@a: cooling") && shown.contains("Dead letters: 2"),
        "{shown}"
    );
    let listed = program.run(&["dead-letters"], "").await.stdout;
    assert!(listed.contains(r"2: second\n\u{1b}[2J"), "{listed}");
    assert!(!format!("{report}{shown}{listed}").contains("sk-model-key"));

    let listed = program
        .run(&["dead-letters", "list", "--json"], "")
        .await
        .stdout;
    let second: Value = serde_json::from_str(listed.lines().nth(1).unwrap()).unwrap();
    assert_eq!(second["text"], "second\n\u{1b}[2J");
    let id = second["id"].to_string();
    for (code, stdout) in [(0, "Dropped: 1\n"), (1, "Dropped: 0\n")] {
        let ended = program.run(&["dead-letters", "drop", &id], "").await;
        assert_eq!((ended.code, &*ended.stdout), (Some(code), stdout));
    }
    assert_eq!(
        program.run(&["dead-letters", "drop"], "").await.code,
        Some(2)
    );

    let model = load::model().await;
    let mended = model.config().replace("sk-model-key", "sk-new-key");
    let _gateway = program
        .serve(&format!("{SETTINGS}{mended}{}", telegram.config()))
        .await;
    let replayed = program.run(&["dead-letters", "replay", "--all"], "").await;
    assert_eq!(replayed.stdout, "Replayed: 1\n");
    assert_eq!(telegram.wait_for_texts(5).await[2..], pieces("first"));
}

#[tokio::test]
async fn a_bad_store_is_named_and_left_alone() {
    let damaged = "not a database. ".repeat(99);
    let model = Model::saying("ok").await;
    let config = format!("server.listen = '127.0.0.1:0'\n{}", model.config());
    let program = Program::with_config(&config).with_file("state.db", &damaged);
    for command in ["serve", "status"] {
        let ended = program.run(&[command], "").await;
        assert_eq!(ended.code, Some(1));
        assert!(
            ended
                .stderr
                .contains("the store at state.db: it is damaged"),
            "{ended:?}"
        );
    }
    assert_eq!(
        std::fs::read_to_string(program.path("state.db")).unwrap(),
        damaged
    );

    for (setting, code, words) in [
        ("url = 'postgres://me:hunter2@db'", 2, "store.url"),
        ("url = 'redis://:hunter2@host:port'", 2, "store.url"),
        ("url = 'sqlite://'", 2, "store.url"),
        ("lease_ms = 10", 2, "store.lease_ms"),
        ("url = 'rediss://:hunter2@127.0.0.1:1'", 0, "[redacted]"),
    ] {
        let ended = Program::with_config(&format!("store.{setting}"))
            .run(&["check"], "")
            .await;
        let output = format!("{}{}", ended.stdout, ended.stderr);
        assert_eq!(ended.code, Some(code), "{output}");
        assert!(
            output.contains(words) && !output.contains("hunter2"),
            "{output}"
        );
    }
}

#[tokio::test]
async fn after_a_clean_stop_the_file_is_whole_without_its_companions() {
    let (model, telegram) = (Model::saying("hi").await, FakeTelegram::start().await);
    let config = format!("{}{}", model.config(), telegram.config());
    let program = Program::with_config(&config);
    for _ in 0..2 {
        let mut gateway = program.serve(&config).await;
        assert_eq!(gateway.telegram(&update(1, 7, 7, "a")).await, 200);
        gateway.stop().await;
        for companion in ["state.db-wal", "state.db-shm"] {
            drop(std::fs::remove_file(program.path(companion)));
        }
    }
    assert_eq!(telegram.texts(), ["hi"], "the redelivery is recognised");
}

#[tokio::test]
async fn two_processes_on_one_store_get_half_of_the_bots_rate_each() {
    let telegram = FakeTelegram::start().await;
    let paced = "rates.overall.every_ms = 700";
    let channel = telegram.config().replace("rate_limit = false", paced);
    let config = format!("store.lease_ms = 120000\n{channel}");
    let program = Program::new();
    let mut idle = program.serve(&config).await;
    telegram.0.wait_for("/getMe", 1).await;
    let busy = program.serve(&config).await;
    // It keeps its share until its term ends, and takes no chat.
    kill(&mut idle).await;

    let started = tokio::time::Instant::now();
    for chat in [7, 8] {
        let asked = update(chat, chat as i64, chat, "/whoami");
        assert_eq!(busy.telegram(&asked).await, 200);
    }
    telegram.wait_for_texts(2).await;
    assert!(started.elapsed() >= Duration::from_millis(1_400));
}

#[tokio::test]
async fn a_file_that_cannot_grow_answers_503_and_loses_nothing_that_was_acknowledged() {
    let (model, telegram) = (Model::saying("hi").await, FakeTelegram::start().await);
    let config = format!("{SETTINGS}{}{}", model.config(), telegram.config());
    let program = Program::with_config(&format!("server.listen = '127.0.0.1:0'\n{config}"));
    // With the signal ignored, a write past the limit fails, as one to a full disk does.
    let limited = "trap '' XFSZ; ulimit -f 1500; exec \"$0\" serve 2>log";
    let mut full = tokio::process::Command::new("/bin/sh")
        .args(["-c", limited, env!("CARGO_BIN_EXE_tower-reply")])
        .current_dir(program.path(""))
        .env_clear()
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let address = eventually("the gateway to listen", async || {
        let log = std::fs::read_to_string(program.path("log")).ok()?;
        let (_, rest) = log.split_once("listening address=")?;
        Some(rest.split_once('\n')?.0.to_owned())
    });
    let url = format!("http://{}/webhooks/telegram", address.await);
    let http = Client::builder().without_proxy().build().unwrap();
    let message = |chat: u64| update(chat, chat as i64, chat, "a");
    let mut chats = 0;
    let refusal = loop {
        chats += 1;
        assert!(chats < 1_000, "the file never filled up");
        let request = http::Request::post(&url)
            .header("x-telegram-bot-api-secret-token", WEBHOOK_SECRET)
            .body(Full::from(message(chats).to_string()));
        let status = http
            .clone()
            .oneshot(request.unwrap())
            .await
            .unwrap()
            .status();
        if status != 200 {
            break status;
        }
    };
    assert!(refusal == 503 && chats > 2, "{refusal} for message {chats}");
    full.kill().await.unwrap();

    let gateway = program.serve(&config).await;
    assert_eq!(gateway.telegram(&message(chats)).await, 200);
    assert_eq!(wait_for_empty_backlog(&program).await["dead_letters"], 0);
    for chat in 1..=chats {
        let sent = telegram
            .0
            .requests("/sendMessage")
            .into_iter()
            .map(|it| it.json());
        let is_own = |it: &Value| it["chat_id"].to_string().trim_matches('"') == chat.to_string();
        let answers = sent.filter(|it| is_own(it) && it["text"] == "hi").count();
        assert!((1..=2).contains(&answers), "{answers} in chat {chat}");
    }
}

#[tokio::test]
async fn a_poller_goes_on_while_the_file_is_locked() {
    let (telegram, program) = (FakeTelegram::start().await, Program::new());
    let config = format!("store.lease_ms = 1000\n{}", telegram.polling_config());
    let _gateway = program.serve(&config).await;
    telegram.0.wait_for("/getUpdates", 1).await;
    let other = rusqlite::Connection::open(program.path("state.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;
    let polls = telegram.0.requests("/getUpdates").len();
    telegram.0.wait_for("/getUpdates", polls + 2).await;
}

#[tokio::test]
async fn a_login_that_chat_or_a_probe_has_refreshed_still_works_for_serve() {
    for first in [&["chat"][..], &["check", "--probe"]] {
        let (model, telegram) = (Model::saying("hi").await, FakeTelegram::start().await);
        let issuer = Issuer::start().await;
        let config = format!("{}{}", issuer.config(&model), telegram.config());
        let program = Program::with_config(&config);
        let ended = program.run(first, "hello\n").await;
        assert_eq!(ended.code, Some(0), "{ended:?}");
        let gateway = program.serve(&config).await;
        gateway.telegram(&update(1, 7, 7, "a")).await;
        assert_eq!(telegram.wait_for_texts(1).await, ["hi"]);
        issuer.assert_refreshed_once_for(&model);
    }

    let program = Program::with_config(&Model::saying("hi").await.config());
    assert_eq!(program.run(&["chat"], "/status\n").await.code, Some(0));
    assert!(!program.path("state.db").exists(), "a key needs no store");
}

#[tokio::test]
async fn on_line_and_slack_a_backlog_waits_for_its_own_bot() {
    for (label, secret, send) in [
        ("line", "access_token = 'a'\nchannel_secret = 's'", "/push"),
        (
            "slack",
            "bot_token = 'a'\nsigning_secret = 's'",
            "/chat.postMessage",
        ),
    ] {
        let program = Program::with_config("");
        let store = SqliteStore::open(program.path("state.db")).await.unwrap();
        for bot in ["Uold", "Unew"] {
            let inbox = InboxLayer::new(store.clone(), format!("{label}@{bot}"));
            let never = tower::service_fn(|_| std::future::pending::<Result<(), BoxError>>());
            let address = Address::new(label, "U1").with_account(bot);
            let service = inbox.clone().with_lease(Duration::ZERO).layer(never);
            service
                .clone()
                .oneshot(Inbound::new(address, "ann", bot))
                .await
                .unwrap();
            inbox.handle().abort();
        }
        let answer = json!({
            "ok": true, "user": "bot", "user_id": "Unew", "userId": "Unew", "ts": "1",
            "sentMessages": [],
        });
        let api = Server::start(move |_| Answer::json(200, answer.clone())).await;
        let config = format!(
            "[channels.{label}]\nbase_url = '{}'\nallow_from = ['*']\n{secret}",
            api.url
        );
        let mut gateway = program.serve(&config).await;
        api.wait_for(send, 1).await;
        gateway.stop().await;
        let [sent] = api.requests(send).try_into().unwrap();
        assert!(sent.json().to_string().contains("Unew"), "{sent:?}");
        let backlog = &status(&program).await["backlog_by_inbox"];
        assert_eq!(*backlog, json!({ format!("{label}@Uold"): 1 }));
    }
}

#[tokio::test]
async fn a_turn_that_outlasts_the_shutdown_deadline_is_left_to_the_next_start() {
    let slow = Model::start(|_| says("late").after(Duration::from_secs(3_600))).await;
    let (quick, telegram) = (Model::saying("hi").await, FakeTelegram::start().await);
    let config = |model: &Model| {
        let (model, telegram) = (model.config(), telegram.config());
        format!("server.shutdown_timeout_ms = 200\n{SETTINGS}{model}{telegram}")
    };
    let program = Program::new();
    let mut gateway = program.serve(&config(&slow)).await;
    assert_eq!(gateway.telegram(&update(1, 7, 7, "a")).await, 200);
    slow.0.wait_for("/chat/completions", 1).await;
    gateway.stop().await;
    assert!(gateway.log().contains("the shutdown deadline has passed"));

    let _gateway = program.serve(&config(&quick)).await;
    assert_eq!(telegram.wait_for_texts(1).await, ["hi"]);
}
