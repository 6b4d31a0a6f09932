use std::{collections::HashSet, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::{
    durability_load::{kill, wait_for_empty_backlog},
    support::{Answer, Model, Program, Seen, Server, Serving, eventually},
};

pub const TOKEN: &str = "line-access-do-not-log";
const SECRET: &str = "line-secret-do-not-log";

/// A stand-in for LINE, which takes each reply token and each retry key once.
#[derive(Default)]
struct FakeLine {
    used: HashSet<String>,
    /// Takes the next push, and still answers 500.
    fumbles_a_push: bool,
}

impl FakeLine {
    async fn start(mut self) -> Server {
        Server::start(move |request| self.answer(request)).await
    }

    fn answer(&mut self, request: &Seen) -> Answer {
        let refusal = |status, message| Answer::json(status, json!({ "message": message }));
        if request.headers["authorization"] != format!("Bearer {TOKEN}") {
            return refusal(
                401,
                "Authentication failed. Confirm that the access token in the authorization header is valid.",
            );
        }
        let (body, key) = (request.json(), request.headers.get("x-line-retry-key"));
        let texts = texts(request);
        let fits = |text: &String| (1..=5_000).contains(&text.encode_utf16().count());
        match (request.path.trim_start_matches("/v2/bot/"), key) {
            ("info", _) => Answer::json(200, json!({ "userId": "Ubot", "basicId": "@testbot" })),
            ("chat/loading/start", None) => Answer::json(202, json!({})),
            ("message/7/content", _) => Answer::new(crate::support::PNG),
            _ if !(1..=5).contains(&texts.len()) || !texts.iter().all(fits) => {
                refusal(400, "The request body has 1 error(s)")
            }
            ("message/reply", None) if !self.used.insert(body["replyToken"].to_string()) => {
                refusal(400, "Invalid reply token")
            }
            ("message/push", Some(key)) if !self.used.insert(format!("{key:?}")) => {
                refusal(409, "The retry key is already accepted")
            }
            ("message/push", _) if std::mem::take(&mut self.fumbles_a_push) => {
                refusal(500, "Internal server error")
            }
            ("message/reply", None) | ("message/push", _) => {
                Answer::json(200, json!({ "sentMessages": [{ "id": "900" }] }))
            }
            _ => refusal(400, "Bad request"),
        }
    }
}

fn texts(request: &Seen) -> Vec<String> {
    let body = request.json();
    let messages = body["messages"].as_array().into_iter().flatten();
    messages
        .map(|message| message["text"].as_str().unwrap().into())
        .collect()
}

pub fn config(line: &Server, token: &str) -> String {
    format!(
        "[channels.line]\naccess_token = '{token}'\nchannel_secret = '{SECRET}'\nbase_url = '{}'\nallow_from = ['*']\n",
        line.url
    )
}

async fn post(gateway: &Serving, messages: &[Value]) {
    let event = |message: &Value| {
        json!({
            "type": "message", "mode": "active", "webhookEventId": message["id"], "replyToken": message["id"],
            "source": { "type": "user", "userId": "U1" }, "message": message,
        })
    };
    post_events(gateway, messages.iter().map(event).collect()).await;
}

pub async fn post_events(gateway: &Serving, events: Value) {
    let body = json!({ "destination": "Ubot", "events": events }).to_string();
    let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
    let signature = BASE64_STANDARD.encode(mac.chain_update(&body).finalize().into_bytes());
    let (status, _) = gateway
        .post("/webhooks/line", &[("x-line-signature", &signature)], body)
        .await;
    assert_eq!(status, 200);
}

#[tokio::test]
async fn a_new_follower_is_welcomed_once_with_the_events_reply_token() {
    let (model, line) = (Model::saying("ok").await, FakeLine::default().start().await);
    let config = format!(
        "{}{}welcome = 'ยินดีต้อนรับ'\n",
        model.config(),
        config(&line, TOKEN)
    );
    let program = Program::new();
    let mut gateway = program.serve(&config).await;
    let follow = json!([{
        "type": "follow", "mode": "active", "webhookEventId": "e1", "replyToken": "t1",
        "source": { "type": "user", "userId": "U1" }, "follow": { "isUnblocked": false },
    }]);
    post_events(&gateway, follow.clone()).await;
    let welcome = line.wait_for("/reply", 1).await.remove(0);
    post_events(&gateway, follow).await;
    post(
        &gateway,
        &[json!({ "type": "text", "id": "1", "text": "hello" })],
    )
    .await;
    let replies = line.wait_for("/reply", 2).await;
    gateway.stop().await;

    assert_eq!(welcome.json()["replyToken"], "t1");
    assert_eq!(
        Vec::from_iter(replies.iter().flat_map(texts)),
        ["ยินดีต้อนรับ", "ok"]
    );
    assert!(line.requests("/push").is_empty());
    assert_eq!(model.calls().len(), 1);
}

#[tokio::test]
async fn a_long_answer_is_one_reply_of_five_and_a_push_that_arrives_once() {
    let paragraphs = ["ก", "ข", "ค", "ง", "จ", "ฉ", "ช"].map(|letter| letter.repeat(4_000));
    let model = Model::saying(&paragraphs.join("\n\n")).await;
    let line = FakeLine {
        fumbles_a_push: true,
        ..FakeLine::default()
    }
    .start()
    .await;
    let program = Program::new().with_env("RUST_LOG", "trace");
    let config = format!(
        "{}{}streaming = 'off'\n",
        model.config(),
        config(&line, TOKEN)
    );
    let mut gateway = program.serve(&config).await;

    let hello = json!({ "type": "text", "id": "1", "text": "hello" });
    post(&gateway, &[]).await;
    post(&gateway, &[hello.clone(), hello]).await;
    line.wait_for("/push", 2).await;
    gateway.stop().await;

    let [reply] = line.requests("/reply").try_into().unwrap();
    let [push, repeat] = line.requests("/push").try_into().unwrap();
    assert_eq!(
        [texts(&reply), texts(&push)],
        [&paragraphs[..5], &paragraphs[5..]]
    );
    assert_eq!((&push.headers, &push.body), (&repeat.headers, &repeat.body));
    assert_eq!(line.requests("/loading/start")[0].json()["chatId"], "U1");
    assert_eq!(model.calls().len(), 1);
    assert!(!gateway.log().contains("do-not-log"));
}

#[tokio::test]
async fn an_album_reaches_the_model_as_one_turn_of_images() {
    let (model, line) = (
        Model::saying("**Nice**").await,
        FakeLine::default().start().await,
    );
    let program = Program::new();
    let config = format!(
        "{}{}debounce_ms = 0\n",
        model.config(),
        config(&line, TOKEN)
    );
    let mut gateway = program.serve(&config).await;
    let image = |id| json!({ "type": "image", "id": id, "imageSet": { "id": "set", "total": 2 } });
    post(&gateway, &[image("7"), image("8")]).await;
    assert_eq!(
        texts(&line.wait_for("/reply", 1).await[0]),
        [
            "I could not download that file. Please send it again.",
            "Nice"
        ]
    );
    gateway.stop().await;

    let [call] = model.calls().try_into().unwrap();
    let pixels = BASE64_STANDARD.encode(crate::support::PNG);
    assert!(
        call.to_string()
            .contains(&format!("data:image/png;base64,{pixels}")),
        "{call}"
    );
    assert!(call.to_string().contains("[Attached image]"), "{call}");
}

#[tokio::test]
async fn a_refused_token_shows_in_readyz_for_its_account_alone() {
    let (program, line) = (Program::new(), FakeLine::default().start().await);
    let account = |name, token| {
        config(&line, token).replace(
            "[channels.line]",
            &format!("[[channels.line]]\nname = '{name}'"),
        )
    };
    let gateway = program
        .serve(&(account("good", TOKEN) + &account("bad", "expired")))
        .await;
    let down = async || Some(gateway.get("/readyz").await).filter(|(status, _)| *status == 503);
    let (_, problems) = eventually("the refusal", down).await;
    assert!(
        problems.starts_with("line/bad: LINE gave 401") && problems.lines().count() == 1,
        "{problems}"
    );
}

#[tokio::test]
async fn it_does_not_start_without_its_secret() {
    let line = FakeLine::default().start().await;
    let config = config(&line, TOKEN).replace("channel_secret", "# ");
    let ended = Program::with_config(&config).run(&["serve"], "").await;
    assert!(
        ended.code != Some(0) && ended.stderr.contains("channel_secret"),
        "{ended:?}"
    );
}

#[tokio::test]
async fn without_resend_unknown_a_reply_in_flight_at_a_kill_is_not_pushed_too() {
    let (model, mut fake) = (Model::saying("hi").await, FakeLine::default());
    let line = Server::start(move |request| match fake.answer(request) {
        answer if request.path.ends_with("/reply") => answer.after(Duration::from_secs(20)),
        answer => answer,
    })
    .await;
    let config = format!(
        "{}{}retry.resend_unknown = false\n",
        model.config(),
        config(&line, TOKEN)
    );
    let program = Program::with_config(&config);
    let mut gateway = program.serve(&config).await;
    let message = json!({ "type": "text", "id": "1", "text": "a" });
    post(&gateway, &[message]).await;
    line.wait_for("/reply", 1).await;
    kill(&mut gateway).await;

    let _next = program.serve(&config).await;
    wait_for_empty_backlog(&program).await;
    let pushes = line.requests("/push");
    assert!(!pushes.iter().flat_map(texts).any(|text| text == "hi"));
}

#[tokio::test]
async fn with_the_pushes_used_up_a_long_answer_arrives_whole_on_the_reply_token() {
    let answer = ["a", "b", "c"]
        .map(|letter| letter.repeat(855))
        .join("\n\n")
        + ".";
    let (model, mut fake) = (Model::saying(&answer).await, FakeLine::default());
    let line = Server::start(move |request| match request.path.ends_with("/push") {
        true => Answer::json(
            429,
            json!({ "message": "You have reached your monthly limit." }),
        ),
        false => fake.answer(request),
    })
    .await;
    let program = Program::new();
    let config = model.config() + &config(&line, TOKEN);
    let mut gateway = program.serve(&config).await;
    let hello = json!({ "type": "text", "id": "1", "text": "hello" });
    post(&gateway, &[hello]).await;
    gateway.stop().await;

    let [reply] = line.requests("/reply").try_into().unwrap();
    assert_eq!(answer.len(), 2_570);
    assert_eq!(texts(&reply), [answer]);
    assert!(line.requests("/push").is_empty());
}
