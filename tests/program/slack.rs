use std::time::{Duration, Instant, SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::support::{Answer, Model, Program, Seen, Server, Serving, SocketServer};

const BOT_TOKEN: &str = "xoxb-bot-do-not-log";
const APP_TOKEN: &str = "xapp-app-do-not-log";
const SECRET: &str = "signing-do-not-log";
const SCOPES: &str =
    "chat:write,app_mentions:read,im:history,channels:history,groups:history,files:read";
const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// Slack's Web API and Socket Mode, for the bot `testbot` with the id UBOT.
struct FakeSlack {
    api: Server,
    sockets: SocketServer,
}

fn ok(mut fields: Value) -> Answer {
    fields["ok"] = true.into();
    Answer::json(200, fields)
}

fn refusal(code: &str) -> Answer {
    Answer::json(200, json!({ "ok": false, "error": code }))
}

/// Enforces the bot's membership, the length of a message, and two posts a second.
fn post_message(request: &Seen, recent: &mut Vec<Instant>) -> Answer {
    recent.retain(|at| at.elapsed() < Duration::from_secs(1));
    match text(request).encode_utf16().count() {
        _ if request.json()["channel"] == "CPRIVATE" => refusal("not_in_channel"),
        0 => refusal("no_text"),
        4_001.. => refusal("msg_too_long"),
        _ if recent.len() == 2 => {
            let body = axum::Json(json!({ "ok": false, "error": "ratelimited" }));
            let status = http::StatusCode::TOO_MANY_REQUESTS;
            Answer::new((status, [("retry-after", "1")], body))
        }
        _ => {
            recent.push(request.at);
            ok(json!({ "ts": format!("1770103900.{:06}", fastrand::u16(..)) }))
        }
    }
}

impl FakeSlack {
    async fn start() -> Self {
        let sockets = SocketServer::start().await;
        let url = format!("{}/link/?ticket=ticket-do-not-log", sockets.url);
        let mut recent = Vec::new();
        let api = Server::start(move |request| {
            let has = |token| request.headers["authorization"] == format!("Bearer {token}");
            match request.path.as_str() {
                "/commands/T1/1/key-do-not-log" => Answer::new("ok"),
                "/api/apps.connections.open" if has(APP_TOKEN) => ok(json!({ "url": url })),
                _ if !has(BOT_TOKEN) => refusal("invalid_auth"),
                "/api/auth.test" => {
                    let bot = json!({ "ok": true, "user": "testbot", "user_id": "UBOT" });
                    Answer::new(([("x-oauth-scopes", SCOPES)], axum::Json(bot)))
                }
                "/api/users.info" => refusal("missing_scope"),
                "/api/assistant.threads.setStatus" => ok(json!({})),
                "/api/chat.postMessage" => post_message(request, &mut recent),
                "/files-pri/T1-F1/a.png" => Answer::new(crate::support::PNG),
                _ => refusal("unknown_method"),
            }
        });
        let api = api.await;
        Self { api, sockets }
    }

    fn config(&self, model: &Model, keys: &str) -> String {
        format!(
            "inbound.debounce_ms = 0\nreply.streaming = 'off'\n{}\
             [channels.slack]\nbot_token = '{BOT_TOKEN}'\nbase_url = '{}'\nallow_from = ['*']\n{keys}\n",
            model.config(),
            self.api.url
        )
    }
}

fn text(post: &Seen) -> String {
    post.json()["text"].as_str().unwrap_or_default().to_owned()
}

fn mention(kind: &str, channel: &str) -> Value {
    json!({ "type": "event_callback", "event_id": format!("Ev-{kind}"), "event": {
        "type": kind, "channel": channel, "user": "U1",
        "text": "<@UBOT> is 1 &lt; 2?", "ts": "1770103800.000200",
    } })
}

async fn post_signed(gateway: &Serving, content_type: &str, body: impl ToString) -> (u16, String) {
    let body = body.to_string();
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
    let signature = mac.chain_update(format!("v0:{time}:{body}")).finalize();
    let signature = format!("v0={}", hex::encode(signature.into_bytes()));
    let headers = [
        ("content-type", content_type),
        ("x-slack-request-timestamp", &time.to_string()),
        ("x-slack-signature", &signature),
    ];
    gateway.post("/webhooks/slack", &headers, body).await
}

#[tokio::test]
async fn over_http_one_mention_gets_one_long_answer_in_its_thread_through_a_429() {
    let words = " word".repeat(2_000);
    let model = Model::saying(&format!("Hi <!channel>{words}")).await;
    let (program, slack) = (Program::new(), FakeSlack::start().await);
    let keys = format!("signing_secret = '{SECRET}'\nrate_limit = false");
    let mut gateway = program.serve(&slack.config(&model, &keys)).await;

    let challenge = json!({ "type": "url_verification", "challenge": "c3" });
    let answer = post_signed(&gateway, JSON, challenge).await;
    assert_eq!(answer, (200, "c3".into()));
    let unsigned = mention("message", "C2").to_string();
    assert_eq!(gateway.post("/webhooks/slack", &[], unsigned).await.0, 401);
    for kind in ["message", "app_mention"] {
        let answer = post_signed(&gateway, JSON, mention(kind, "C1")).await;
        assert_eq!(answer.0, 200);
    }
    let mut posts = slack.api.wait_for("chat.postMessage", 4).await;
    gateway.stop().await;

    let refused = posts.remove(2);
    assert_eq!(refused.body, posts[2].body);
    assert!(posts[2].at - refused.at >= Duration::from_secs(1));
    let whole = Vec::from_iter(posts.iter().map(text)).join(" ");
    assert_eq!(whole, format!("Hi &lt;!channel&gt;{words}"));
    assert!((posts.iter()).all(|post| post.json()["thread_ts"] == "1770103800.000200"));
    let [call] = model.calls().try_into().unwrap();
    assert!(Model::messages(&call)[0].ends_with(" is 1 < 2?"), "{call}");
}

#[tokio::test]
async fn a_slash_command_reaches_the_registry_and_a_refusal_under_200_is_not_repeated() {
    let (model, slack) = (Model::saying("yes").await, FakeSlack::start().await);
    let keys = format!("signing_secret = '{SECRET}'\nslash_command = '/bot'");
    let program = Program::new();
    let mut gateway = program.serve(&slack.config(&model, &keys)).await;

    let command = "command=%2Fbot&text=help&channel_id=C1&user_id=U1&trigger_id=1";
    assert_eq!(post_signed(&gateway, FORM, command).await, (200, "".into()));
    let posts = slack.api.wait_for("chat.postMessage", 1).await;
    assert!(text(&posts[0]).contains("/status") && model.calls().is_empty());

    post_signed(&gateway, JSON, mention("app_mention", "CPRIVATE")).await;
    gateway.wait_for_log("not_in_channel").await;
    gateway.stop().await;
    assert_eq!(slack.api.requests("chat.postMessage").len(), 2);
}

#[tokio::test]
async fn socket_mode_answers_an_image_across_a_refresh_and_no_log_has_a_secret() {
    let (model, slack) = (Model::saying("**yes**").await, FakeSlack::start().await);
    let program = Program::new().with_env("RUST_LOG", "trace");
    let config = slack.config(&model, &format!("app_token = '{APP_TOKEN}'"));
    let mut gateway = program.serve(&config).await;
    let url = format!("{}/files-pri/T1-F1/a.png", slack.api.url);

    for kind in ["message", "app_mention"] {
        let mut socket = slack.sockets.accept().await;
        assert_eq!(gateway.get("/readyz").await.0, 503);
        socket.send(json!({ "type": "hello" })).await;
        let mut payload = mention(kind, "C1");
        payload["event"]["files"] = json!([{ "url_private": url, "mimetype": "image/png" }]);
        let envelope = json!({ "type": "events_api", "envelope_id": kind, "payload": payload });
        socket.send(envelope).await;
        assert_eq!(socket.next().await, json!({ "envelope_id": kind }));
        assert_eq!(gateway.get("/readyz").await.0, 200);
        let refresh = json!({ "type": "disconnect", "reason": "refresh_requested" });
        socket.send(refresh).await;
    }
    assert_eq!(post_signed(&gateway, JSON, "{}").await.0, 404);
    gateway.stop().await;

    let [post] = slack.api.requests("chat.postMessage").try_into().unwrap();
    assert_eq!(text(&post), "*yes*");
    let [call] = model.calls().try_into().unwrap();
    assert!(call.to_string().contains("data:image/png;base64,"));
    assert!(gateway.log().contains("TRACE") && !gateway.log().contains("do-not-log"));
}

#[tokio::test]
async fn a_missing_scope_is_named_by_the_probe_and_logged_once() {
    let (model, slack) = (Model::saying("yes").await, FakeSlack::start().await);
    let config = slack.config(&model, &format!("signing_secret = '{SECRET}'"));
    let ended = Program::with_config(&config)
        .run(&["check", "--probe"], "")
        .await;
    assert!(
        ended.stdout.contains("lacks the scope `users:read`"),
        "{}",
        ended.stdout
    );

    let program = Program::new();
    let mut gateway = program.serve(&config).await;
    for channel in ["C1", "C2"] {
        post_signed(&gateway, JSON, mention("app_mention", channel)).await;
    }
    slack.api.wait_for("chat.postMessage", 2).await;
    slack.api.wait_for("assistant.threads.setStatus", 4).await;
    gateway.stop().await;
    assert_eq!(
        gateway.log().matches("the Slack app lacks a scope").count(),
        1
    );
    let statuses = slack.api.requests("assistant.threads.setStatus");
    let cleared = statuses.iter().filter(|it| it.json()["status"] == "");
    assert_eq!(cleared.count(), 2);
}

#[tokio::test]
async fn a_command_from_a_channel_without_the_bot_is_answered_and_its_url_is_not_logged() {
    let (model, slack) = (Model::saying("yes").await, FakeSlack::start().await);
    let program = Program::new().with_env("RUST_LOG", "trace");
    let config = slack.config(&model, &format!("signing_secret = '{SECRET}'"));
    let mut gateway = program.serve(&config).await;
    let command = format!(
        "command=%2Fhelp&channel_id=CPRIVATE&user_id=U1&trigger_id=1\
         &response_url={}/commands/T1/1/key-do-not-log",
        slack.api.url
    );
    post_signed(&gateway, FORM, command).await;
    let answers = slack.api.wait_for("key-do-not-log", 1).await;
    gateway.stop().await;
    assert!(text(&answers[0]).contains("/status"));
    assert!(!gateway.log().contains("do-not-log"));
}

#[tokio::test]
async fn without_a_way_to_receive_it_refuses_to_start() {
    let (model, slack) = (Model::saying("").await, FakeSlack::start().await);
    let program = Program::with_config(&slack.config(&model, ""));
    let ended = program.run(&["check"], "").await;
    assert_ne!(ended.code, Some(0));
    let names_both = ["channels.slack.signing_secret", "app_token"];
    assert!(names_both.iter().all(|key| ended.stderr.contains(key)));
}
