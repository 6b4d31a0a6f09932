//! A guest on Telegram, with the staff on each platform.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::{
    durability_load::{kill, wait_for_empty_backlog},
    support::{
        Answer, FakeTelegram, Model, PNG, Program, Server, Serving, SocketServer, eventually,
        update,
    },
    tools_support, whatsapp,
};

const GUEST: u64 = 7;
const SECRET: &str = "secret-do-not-log";

fn config(model: &Model, telegram: &FakeTelegram, (channel, chat): (&str, &str)) -> String {
    format!(
        "inbound.debounce_ms = 0\nhandoff.staff = {{ channel = '{channel}', chat = {chat} }}\n{}{}",
        model.config(),
        telegram.config()
    )
}

async fn guest_says(gateway: &Serving, id: u64, text: &str) {
    let update = update(id, GUEST as i64, GUEST, text);
    assert_eq!(gateway.telegram(&update).await, 200);
}

/// The texts that `chat` was sent, once one of them has `words`.
async fn hears(telegram: &FakeTelegram, chat: &str, words: &str) -> Vec<String> {
    eventually(words, async || {
        let sent = telegram.0.requests("/sendMessage");
        let sent = sent.iter().map(|request| request.json());
        let sent = sent.filter(|body| body["chat_id"].to_string().trim_matches('"') == chat);
        let texts = Vec::from_iter(sent.map(|body| body["text"].as_str().unwrap().to_owned()));
        texts.iter().any(|it| it.contains(words)).then_some(texts)
    })
    .await
}

/// Starts the program, and has the guest ask for a person.
async fn handed_over(program: &Program, telegram: &FakeTelegram, config: &str) -> Serving {
    let gateway = program.serve(config).await;
    guest_says(&gateway, 1, "/human").await;
    hears(telegram, "7", "A person will answer").await;
    gateway
}

/// The guest got the answer and was handed back, and no model was asked.
async fn assert_answered(mut gateway: Serving, telegram: &FakeTelegram, model: &Model) {
    let heard = hears(telegram, "7", "the assistant again").await;
    assert_eq!((heard.len(), &*heard[1]), (3, "On my way"), "{heard:?}");
    gateway.stop().await;
    assert_eq!(model.calls().len(), 0);
}

fn sign(text: &str) -> Vec<u8> {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

/// A Telegram that has a photo, and gives the id 500 to a photo and 600 to any text about the cold.
async fn telegram_with_photo() -> FakeTelegram {
    let ok = |result| Some(Answer::json(200, json!({ "ok": true, "result": result })));
    FakeTelegram::scripted(move |request| match request.path.rsplit('/').next() {
        Some("getFile") => ok(json!({ "file_id": "f1", "file_path": "a.png" })),
        Some("a.png") => Some(Answer::new(PNG)),
        Some("sendPhoto") => ok(json!({ "message_id": 500 })),
        Some("sendMessage") if request.json()["text"].to_string().contains("cold") => {
            ok(json!({ "message_id": 600 }))
        }
        _ => None,
    })
    .await
}

#[tokio::test]
async fn the_model_hands_over_and_staff_answer_in_a_topic_after_a_kill() {
    let (model, telegram) = (tools_support::model().await, telegram_with_photo().await);
    let config = config(&model, &telegram, ("telegram", "-100, thread = 5"));
    let config = format!("tools.chat = ['hand_off']\nstore.lease_ms = 5000\n{config}");
    let program = Program::new().with_env("RUST_LOG", "trace");
    let mut gateway = program.serve(&config).await;
    guest_says(&gateway, 1, r#"call hand_off {"reason": "heating"}"#).await;
    let opening = hears(&telegram, "-100", "needs a person").await.remove(0);
    assert!(
        opening.contains("reason:\n&gt; heating\nGuest User7:\n&gt; call hand_off"),
        "{opening}"
    );

    let photo = json!([{ "file_id": "f1", "width": 1, "height": 1 }]);
    let mut message = update(2, 7, GUEST, "");
    message["message"].as_object_mut().unwrap().remove("text");
    message["message"]["caption"] = "It is cold".into();
    message["message"]["photo"] = photo.clone();
    assert_eq!(gateway.telegram(&message).await, 200);
    let upload = telegram.0.wait_for("/sendPhoto", 1).await.remove(0);
    assert!(upload.body.windows(PNG.len()).any(|bytes| bytes == PNG));
    wait_for_empty_backlog(&program).await;
    assert!(!gateway.log().contains("It is cold") && !gateway.log().contains("heating"));
    assert!(gateway.get("/metrics").await.1.contains("\"hand_off\""));
    kill(&mut gateway).await;

    let mut gateway = program.serve(&config).await;
    for (id, to, text) in [(3, 500, "On my way"), (4, 600, "/resume")] {
        let mut reply = update(id, -100, 1, text);
        reply["message"]["is_topic_message"] = true.into();
        reply["message"]["message_thread_id"] = 5.into();
        reply["message"]["reply_to_message"] = json!({
            "message_id": to, "date": 1, "photo": photo, "chat": reply["message"]["chat"],
            "from": { "id": 4242, "is_bot": true, "first_name": "Test" },
        });
        assert_eq!(gateway.telegram(&reply).await, 200);
    }
    hears(&telegram, "7", "the assistant again").await;
    guest_says(&gateway, 5, "Thanks").await;
    let heard = hears(&telegram, "7", "Hello.").await;
    gateway.stop().await;
    assert!(heard.contains(&"On my way".into()), "{heard:?}");
    // The photo that the reply quotes is the guest's own.
    let uploads = telegram.0.requests("/sendPhoto");
    assert!(
        uploads
            .iter()
            .all(|it| it.body.windows(4).any(|bytes| bytes == b"-100"))
    );
    let for_staff = telegram
        .0
        .requests("/sendMessage")
        .into_iter()
        .map(|it| it.json());
    let in_topic = for_staff.filter(|it| it["message_thread_id"].to_string().contains('5'));
    assert!(in_topic.count() >= 3);
    let prompt = Model::messages(&model.calls().pop().unwrap()).join("\n");
    assert!(
        prompt.contains("It is cold") && prompt.contains("On my way"),
        "{prompt}"
    );
}

#[tokio::test]
async fn a_relay_that_a_kill_cut_off_is_posted_after_the_restart() {
    let mut hangs = true;
    let telegram = FakeTelegram::scripted(move |request| {
        let is_relay = request.json()["text"].to_string().contains("cold");
        (is_relay && std::mem::take(&mut hangs))
            .then(|| Answer::new("").after(Duration::from_secs(600)))
    });
    let (model, telegram) = (Model::saying("ok").await, telegram.await);
    let config = config(&model, &telegram, ("telegram", "-100"));
    let (program, config) = (Program::new(), format!("store.lease_ms = 5000\n{config}"));
    let mut gateway = handed_over(&program, &telegram, &config).await;
    guest_says(&gateway, 2, "It is cold").await;
    hears(&telegram, "-100", "cold").await;
    kill(&mut gateway).await;

    let mut gateway = program.serve(&config).await;
    wait_for_empty_backlog(&program).await;
    gateway.stop().await;
    assert!(hears(&telegram, "-100", "cold").await.len() >= 3);
    assert_eq!(model.calls().len(), 0);
}

#[tokio::test]
async fn staff_answer_in_a_thread_on_slack() {
    let slack = Server::start(|request| {
        let fields = match &*request.path {
            "/api/auth.test" => json!({ "ok": true, "user": "testbot", "user_id": "UBOT" }),
            _ => json!({ "ok": true, "ts": "1770103900.000100" }),
        };
        Answer::json(200, fields)
    });
    let (model, telegram) = (Model::saying("ok").await, FakeTelegram::start().await);
    let (program, slack) = (Program::new(), slack.await);
    let config = format!(
        "{}[channels.slack]\nbot_token = 'xoxb-1'\nsigning_secret = '{SECRET}'\nbase_url = '{}'\nallow_from = ['U1']\n",
        config(&model, &telegram, ("slack", "'C1'")),
        slack.url
    );
    let gateway = handed_over(&program, &telegram, &config).await;
    let opening = slack.requests("/chat.postMessage").remove(0).json();
    assert!(
        opening["channel"] == "C1" && opening["thread_ts"].is_null(),
        "{opening}"
    );
    for (id, text) in ["On my way", "<@UBOT> /resume"].into_iter().enumerate() {
        let body = json!({ "type": "event_callback", "event": {
            "type": "message", "channel": "C1", "user": "U1", "text": text, "parent_user_id": "UBOT",
            "ts": format!("1770103901.00000{id}"), "thread_ts": "1770103900.000100",
        } });
        let time = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap()
            .as_secs()
            .to_string();
        let signature = format!("v0={}", hex::encode(sign(&format!("v0:{time}:{body}"))));
        let headers = [
            ("content-type", "application/json"),
            ("x-slack-request-timestamp", &time),
            ("x-slack-signature", &signature),
        ];
        let posted = gateway.post("/webhooks/slack", &headers, body.to_string());
        assert_eq!(posted.await.0, 200);
    }
    assert_answered(gateway, &telegram, &model).await;
}

#[tokio::test]
async fn staff_answer_with_a_quote_on_line() {
    let line = Server::start(|request| match &*request.path {
        "/v2/bot/info" => Answer::json(200, json!({ "userId": "Ubot", "basicId": "@testbot" })),
        _ => Answer::json(200, json!({ "sentMessages": [{ "id": "900" }] })),
    });
    let (model, telegram) = (Model::saying("ok").await, FakeTelegram::start().await);
    let (program, line) = (Program::new(), line.await);
    let config = format!(
        "{}[channels.line]\naccess_token = 'token'\nchannel_secret = '{SECRET}'\nbase_url = '{}'\nallow_from = ['U1']\n",
        config(&model, &telegram, ("line", "'C1'")),
        line.url
    );
    let gateway = handed_over(&program, &telegram, &config).await;
    let events = [("1", "On my way"), ("2", "/resume")].map(|(id, text)| {
        json!({
            "type": "message", "mode": "active", "webhookEventId": id, "replyToken": id,
            "source": { "type": "group", "groupId": "C1", "userId": "U1" },
            "message": { "type": "text", "id": id, "text": text, "quotedMessageId": "900" },
        })
    });
    let body = json!({ "destination": "Ubot", "events": events }).to_string();
    let signature = BASE64_STANDARD.encode(sign(&body));
    let headers = [("x-line-signature", &*signature)];
    assert_eq!(gateway.post("/webhooks/line", &headers, body).await.0, 200);
    assert_answered(gateway, &telegram, &model).await;
}

#[tokio::test]
async fn staff_answer_with_a_quote_on_whatsapp() {
    let (model, telegram) = (Model::saying("ok").await, FakeTelegram::start().await);
    let (program, server) = (Program::new(), whatsapp::fake_whatsapp(0).await);
    let config = config(&model, &telegram, ("whatsapp", "15550002"));
    let config = format!(
        "{config}{}owners = ['15550002']\n",
        whatsapp::config(&server)
    );
    let gateway = handed_over(&program, &telegram, &config).await;
    for (id, text) in [("wamid.a", "On my way"), ("wamid.b", "/resume")] {
        let message = json!({
            "id": id, "from": "15550002", "type": "text", "text": { "body": text },
            "context": { "id": "wamid.1", "from": "15550001" },
        });
        whatsapp::post(&gateway, "messages", message).await;
    }
    assert_answered(gateway, &telegram, &model).await;
}

#[tokio::test]
async fn staff_answer_with_a_reply_on_discord() {
    let sockets = SocketServer::start().await;
    let (url, bot) = (
        sockets.url.clone(),
        json!({ "id": "99", "username": "testbot", "bot": true }),
    );
    let me = bot.clone();
    let discord = Server::start(move |request| match request.path.rsplit('/').next() {
        Some("bot") => Answer::json(200, json!({ "url": url, "shards": 1 })),
        Some("@me") => Answer::json(200, me.clone()),
        Some("commands") if request.body.is_empty() => Answer::json(200, json!([])),
        _ => Answer::json(200, json!({ "id": "900" })),
    });
    let (model, telegram) = (Model::saying("ok").await, FakeTelegram::start().await);
    let (program, discord) = (Program::new(), discord.await);
    let config = format!(
        "{}[channels.discord]\nbot_token = 'OTk.discord.token'\nbase_url = '{}'\nallow_from = [5]\n",
        config(&model, &telegram, ("discord", "200")),
        discord.url
    );
    let gateway = handed_over(&program, &telegram, &config).await;
    let event =
        |sequence, name, data: Value| json!({ "op": 0, "s": sequence, "t": name, "d": data });
    let mut socket = sockets.accept().await;
    socket
        .send(json!({ "op": 10, "d": { "heartbeat_interval": 300_000 } }))
        .await;
    socket.next().await;
    let ready = json!({ "session_id": "s1", "resume_gateway_url": sockets.url, "user": bot });
    socket.send(event(1, "READY", ready)).await;
    for (sequence, text) in [(2, "On my way"), (3, "/resume")] {
        let message = json!({
            "id": format!("90{sequence}"), "channel_id": "200", "guild_id": "100", "type": 19,
            "author": { "id": "5", "username": "mia" }, "content": text, "mentions": [],
            "message_reference": { "message_id": "900", "channel_id": "200" },
            "referenced_message": { "id": "900", "type": 0, "author": bot, "content": "telegram 7" },
        });
        socket
            .send(event(sequence, "MESSAGE_CREATE", message))
            .await;
    }
    assert_answered(gateway, &telegram, &model).await;
}

#[tokio::test]
async fn without_the_section_the_commands_are_ordinary_words() {
    let (model, telegram) = (Model::saying("ok").await, FakeTelegram::start().await);
    let program = Program::new();
    let mut gateway = program.serve(&(model.config() + &telegram.config())).await;
    guest_says(&gateway, 1, "/human").await;
    assert_eq!(hears(&telegram, "7", "ok").await, ["ok"]);
    gateway.stop().await;
}

#[tokio::test]
async fn check_refuses_a_staff_chat_where_nobody_could_answer() {
    let (model, telegram) = (Model::saying("ok").await, FakeTelegram::start().await);
    let url = &telegram.0.url;
    let channels = format!(
        "{}{}[channels.slack]\nbot_token = 'xoxb-1'\nsigning_secret = '{SECRET}'\nbase_url = '{url}'\nallow_from = ['*']\n\
         [channels.sms]\naccount_sid = 'AC{}'\nauth_token = '{SECRET}'\npublic_url = 'https://example.org/webhooks/sms'\nbase_url = '{url}'\nowners = ['+15550002']\n",
        model.config(),
        telegram.config(),
        "0".repeat(32),
    );
    let staff = |keys| format!("handoff.staff = {{ {keys} }}");
    for (keys, words) in [
        (staff("channel = 'telegarm', chat = 1"), "`telegram`"),
        (staff("channel = 'telegram', chat = ' '"), "staff.chat"),
        (staff("channel = 'sms', chat = '+15550002'"), "SMS cannot"),
        (
            staff("channel = 'slack', chat = 'C1'"),
            "nobody could answer",
        ),
        (
            staff("channel = 'slack', chat = 'C1', thread = '1.2'"),
            "remove this key",
        ),
        ("handoff = {}".into(), "handoff.staff"),
        ("handoff.recent_messages = 21".into(), "from 0 to 20"),
        ("tools.chat = ['hand_off']".into(), "needs a staff chat"),
    ] {
        let program = Program::with_config(&format!("{keys}\n{channels}"));
        let ended = program.run(&["check"], "").await;
        assert_ne!(ended.code, Some(0), "{keys}");
        assert!(ended.stderr.contains(words), "{keys}: {}", ended.stderr);
    }
    let good = format!("{}\n{channels}", staff("channel = 'telegram', chat = -100"));
    let ended = Program::with_config(&good).run(&["check"], "").await;
    assert!(
        ended.stdout.contains("resume_after_ms = 86400000"),
        "{}",
        ended.stderr
    );
}
