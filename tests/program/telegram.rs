use std::time::Duration;

use serde_json::json;

use crate::support::{
    Answer, BOT_TOKEN, FakeTelegram, Model, Program, Server, WEBHOOK_SECRET, eventually, says,
    update,
};

const NO_DEBOUNCE: &str = "inbound.debounce_ms = 0\n";

#[tokio::test]
async fn a_burst_with_a_duplicate_makes_one_call_and_a_429_repeats_only_its_piece() {
    let paragraphs = ["a", "b", "c"].map(|letter| {
        format!(
            "{} end.",
            format!("{letter}{letter}{letter} ").repeat(15).trim()
        )
    });
    let model = Model::saying(&paragraphs.join("\n\n")).await;
    let mut sends = 0;
    let telegram = FakeTelegram::scripted(move |request| {
        sends += usize::from(request.path.ends_with("/sendMessage"));
        let refusal = json!({ "ok": false, "error_code": 429, "description": "Too Many Requests: retry after 2", "parameters": { "retry_after": 2 } });
        (sends == 2 && request.path.ends_with("/sendMessage")).then(|| Answer::json(429, refusal))
    })
    .await;
    let settings = "inbound.debounce_ms = 1500\nreply = { min_chars = 40, max_chars = 100 }\n";
    let program = Program::new();
    let mut gateway = program
        .serve(&format!(
            "{settings}{}{}",
            model.config(),
            telegram.config()
        ))
        .await;

    for (id, text) in [
        (1, "hello"),
        (2, "how are you"),
        (2, "how are you"),
        (3, "?"),
    ] {
        assert_eq!(gateway.telegram(&update(id, 7, 7, text)).await, 200);
    }
    telegram.wait_for_texts(4).await;
    gateway.stop().await;

    let [a, b, c] = paragraphs;
    assert_eq!(telegram.texts(), [a, b.clone(), b, c]);
    let sends = telegram.0.requests("/sendMessage");
    assert!(sends[2].at - sends[1].at >= Duration::from_secs(2));
    let [call] = &model.calls()[..] else {
        panic!("expected one model call, got {:?}", model.calls())
    };
    assert_eq!(
        Model::messages(call),
        ["[TELEGRAM User7 Tue 2026-02-03 07:30 UTC] hello\nhow are you\n?"]
    );
}

#[tokio::test]
async fn the_webhook_is_acknowledged_and_typing_shown_before_the_model_answers() {
    let model = Model::start(|_| says("late").after(Duration::from_secs(3_600))).await;
    let (program, telegram) = (Program::new(), FakeTelegram::start().await);
    let mut gateway = program
        .serve(&format!(
            "{NO_DEBOUNCE}{}{}",
            model.config(),
            telegram.config()
        ))
        .await;

    assert_eq!(gateway.get("/healthz").await.0, 200);
    assert_eq!(gateway.telegram(&update(1, 7, 7, "hi")).await, 200);
    assert_eq!(
        telegram.0.wait_for("/sendChatAction", 1).await[0].json(),
        json!({ "chat_id": 7, "action": "typing" })
    );
    assert!(telegram.texts().is_empty());

    gateway.signal("TERM").await;
    gateway.wait_for_log("shutting down").await;
    gateway.signal("INT").await;
    assert_eq!(gateway.exit_code().await, Some(0));
}

#[tokio::test]
async fn a_running_turn_is_finished_at_shutdown() {
    let model = Model::start(|_| says("done").after(Duration::from_millis(500))).await;
    let (program, telegram) = (Program::new(), FakeTelegram::start().await);
    let mut gateway = program
        .serve(&format!("{}{}", model.config(), telegram.config()))
        .await;
    gateway.telegram(&update(1, 7, 7, "hi")).await;
    gateway.stop().await;
    assert_eq!(telegram.texts(), ["done"]);
}

#[tokio::test]
async fn polling_answers_and_moves_the_offset() {
    let model = Model::saying("**bold** & <b>").await;
    let mut pending = Some(json!([update(5, 7, 7, "hi"), { "update_id": 6, "poll_answer": {} }]));
    let telegram = FakeTelegram::scripted(move |request| {
        let updates = pending.take_if(|_| request.path.ends_with("/getUpdates"))?;
        Some(Answer::json(200, json!({ "ok": true, "result": updates })))
    })
    .await;
    let program = Program::new();
    let gateway = program
        .serve(&format!("{}{}", model.config(), telegram.polling_config()))
        .await;

    assert_eq!(
        telegram.wait_for_texts(1).await,
        ["<b>bold</b> &amp; &lt;b&gt;"]
    );
    assert_eq!(
        telegram.0.wait_for("/getUpdates", 2).await[1].json()["offset"],
        7
    );
    assert_eq!(gateway.telegram(&update(9, 7, 7, "hi")).await, 404);
    assert_eq!(gateway.get("/readyz").await.0, 200);
}

#[tokio::test]
async fn the_command_menu_comes_from_the_registry() {
    let (program, telegram) = (Program::new(), FakeTelegram::start().await);
    let webhook = "webhook_url = 'https://bot.example/webhooks/telegram'\n";
    let _gateway = program
        .serve(&format!(
            "commands.disabled = ['compact']\n{}{webhook}",
            telegram.config()
        ))
        .await;

    let menu = telegram.0.wait_for("/setMyCommands", 1).await[0].json();
    let names: Vec<_> = menu["commands"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["command"].as_str().unwrap())
        .collect();
    assert_eq!(names, ["new", "stop", "help"]);
    let registered = telegram.0.requests("/setWebhook")[0].json();
    assert_eq!(
        (&registered["url"], &registered["secret_token"]),
        (
            &json!("https://bot.example/webhooks/telegram"),
            &json!(WEBHOOK_SECRET)
        )
    );
}

#[tokio::test]
async fn a_refused_token_shows_in_readyz() {
    let (program, telegram) = (Program::new(), FakeTelegram::start().await);
    let gateway = program
        .serve(&telegram.polling_config().replace(BOT_TOKEN, "1:wrong"))
        .await;
    let down = eventually("readyz to fail", async || {
        Some(gateway.get("/readyz").await)
            .filter(|(status, why)| *status == 503 && !why.contains("connecting"))
    })
    .await;
    assert!(
        down.1.starts_with("telegram: ") && down.1.contains("Unauthorized"),
        "{down:?}"
    );
    assert_eq!(gateway.get("/healthz").await.0, 200);
}

#[tokio::test]
async fn without_allow_from_only_owners_are_answered() {
    let (program, telegram) = (Program::new(), FakeTelegram::start().await);
    let mut gateway = program
        .serve(&telegram.config().replace("allow_from = ['*']\n", ""))
        .await;
    gateway.telegram(&update(1, 555, 555, "stranger")).await;
    gateway.telegram(&update(2, 1, 1, "owner")).await;
    gateway.stop().await;

    assert_eq!(telegram.texts(), ["owner"]);
    let log = gateway.log();
    assert!(
        log.contains("channels.telegram has no `allow_from`, so only owners may talk"),
        "{log}"
    );
    assert!(
        log.lines()
            .any(|line| line.contains("refused") && line.contains("555")),
        "{log}"
    );
}

#[tokio::test]
async fn a_group_sees_a_neutral_line_and_the_log_the_cause_but_no_secret() {
    let broke = json!({ "error": { "type": "insufficient_quota", "message": "No credit left on sk-model-key" } });
    let model = Model::start(move |_| Answer::json(429, broke.clone())).await;
    let telegram = FakeTelegram::scripted(|request| {
        let echo = json!({ "ok": false, "error_code": 500, "description": format!("no route for {}", request.path) });
        request.path.ends_with("/sendChatAction").then(|| Answer::json(500, echo))
    })
    .await;
    let closed = Server::start(|_| Answer::new(())).await.url.clone();
    let unreachable = format!(
        "[[channels.telegram]]\nname = 'away'\nbot_token = '9:other-token-do-not-log'\nbase_url = '{closed}'\n"
    );
    let channels = telegram
        .config()
        .replace("[channels.telegram]", "[[channels.telegram]]")
        + &unreachable;
    let program = Program::new().with_env("RUST_LOG", "trace");
    let mut gateway = program
        .serve(&format!(
            "store.model_outage_ms = 0\n{NO_DEBOUNCE}{}{channels}",
            model.config()
        ))
        .await;

    gateway
        .telegram(&update(1, -5, 7, "@testbot a private question"))
        .await;
    assert_eq!(
        telegram.wait_for_texts(1).await,
        ["Sorry, I couldn't answer that. Please try again."]
    );
    gateway.wait_for_log("polling Telegram failed").await;
    gateway.stop().await;

    let log = gateway.log();
    assert!(
        log.contains("No credit left") && log.contains("billing"),
        "{log}"
    );
    for private in ["do-not-log", "sk-model-key", "a private question"] {
        assert!(!log.contains(private), "`{private}` is in the log");
    }
}

#[tokio::test]
async fn edit_mode_grows_one_message_and_a_channel_overrides_the_reply_settings() {
    let chunk = |text: &str| {
        format!(
            "data: {}\n\n",
            json!({ "choices": [{ "delta": { "content": text } }] })
        )
    };
    let end = format!(
        "data: {}\n\ndata: [DONE]\n\n",
        json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] })
    );
    let (release, released) = tokio::sync::mpsc::channel::<String>(4);
    let mut released = Some(released);
    let model = Model::start(move |_| {
        let events = futures::stream::unfold(released.take().unwrap(), async |mut events| {
            Some((Ok::<_, std::io::Error>(events.recv().await?), events))
        });
        Answer::new((
            [("content-type", "text/event-stream")],
            axum::body::Body::from_stream(events),
        ))
    })
    .await;
    let (program, telegram) = (Program::new(), FakeTelegram::start().await);
    let config = format!(
        "reply.streaming = 'off'\n{}{}streaming = 'edit'\ndebounce_ms = 0\n",
        model.config(),
        telegram.config()
    );
    let mut gateway = program.serve(&config).await;

    gateway.telegram(&update(1, 7, 7, "hi")).await;
    release.send(chunk("First part.")).await.unwrap();
    assert_eq!(telegram.wait_for_texts(1).await, ["First part."]);
    release.send(chunk(" Second part.") + &end).await.unwrap();
    drop(release);
    gateway.stop().await;

    assert_eq!(telegram.texts().len(), 1);
    assert_eq!(
        telegram
            .0
            .requests("/editMessageText")
            .last()
            .unwrap()
            .json()["text"],
        "First part. Second part."
    );
}

#[tokio::test]
async fn an_album_is_one_turn_and_its_images_reach_the_model() {
    let model = Model::saying("Two pictures.").await;
    let telegram = FakeTelegram::scripted(|request| match request.path.rsplit('/').next()? {
        "getFile" => Some(Answer::json(
            200,
            json!({ "ok": true, "result": { "file_path": request.json()["file_id"] } }),
        )),
        "first" => Some(Answer::new(&b"\x89PNG"[..])),
        "second" => Some(Answer::new(&b"\xff\xd8\xff"[..])),
        _ => None,
    })
    .await;
    let program = Program::new();
    let mut gateway = program
        .serve(&format!(
            "media.enabled = false\n{NO_DEBOUNCE}{}{}",
            model.config(),
            telegram.config()
        ))
        .await;

    for (id, caption, file) in [(1, "/think low compare these", "first"), (2, "", "second")] {
        let mut part = update(id, 7, 7, caption);
        part["message"]["media_group_id"] = "album".into();
        part["message"]["photo"] = json!([{ "file_id": file }]);
        gateway.telegram(&part).await;
    }
    telegram.wait_for_texts(1).await;
    gateway.stop().await;

    let [call] = &model.calls()[..] else {
        panic!("expected one model call")
    };
    let parts = &call["messages"][0]["content"];
    assert_eq!(call["reasoning_effort"], "low");
    assert!(
        parts[0]["text"]
            .as_str()
            .unwrap()
            .ends_with("] compare these"),
        "{parts}"
    );
    assert_eq!(
        [&parts[1]["image_url"]["url"], &parts[2]["image_url"]["url"]],
        [
            "data:image/png;base64,iVBORw==",
            "data:image/jpeg;base64,/9j/"
        ]
    );
}

#[tokio::test]
async fn a_token_that_is_revoked_after_start_up_shows_in_readyz() {
    let mut is_set_up = false;
    let telegram = FakeTelegram::scripted(move |request| {
        let revoked = is_set_up
            .then(|| Answer::json(401, json!({ "ok": false, "description": "Unauthorized" })));
        is_set_up |= request.path.ends_with("/setMyCommands");
        revoked
    })
    .await;
    let program = Program::new();
    let gateway = program.serve(&telegram.config()).await;
    let is_down = async || {
        gateway
            .get("/readyz")
            .await
            .1
            .contains("Unauthorized")
            .then_some(())
    };
    eventually("readyz to name the refusal", is_down).await;
}
