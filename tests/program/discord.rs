use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::{Answer, Model, Program, Seen, Server, Socket, SocketServer, eventually};

const TOKEN: &str = "OTk.discord-token.do-not-log";

/// Discord's REST API and gateway, for the bot `testbot` with the id 99.
struct FakeDiscord {
    api: Server,
    gateway: SocketServer,
}

/// Enforces the token, the length of a message, its nonce, and two posts a second in a channel.
#[derive(Default)]
struct Rules {
    posts: HashMap<String, Vec<Instant>>,
}

impl Rules {
    fn post(&mut self, request: &Seen) -> Answer {
        let body = request.json();
        let length = |field: &str| body[field].as_str().unwrap_or_default().chars().count();
        if length("content") == 0 {
            return refusal(400, 50006, "Cannot send an empty message");
        }
        if length("content") > 2_000 || length("nonce") > 25 {
            return refusal(400, 50035, "Invalid Form Body");
        }
        let recent = self.posts.entry(request.path.clone()).or_default();
        recent.retain(|at| at.elapsed() < Duration::from_secs(1));
        if recent.len() == 2 {
            let message = "You are being rate limited.";
            let body = json!({ "message": message, "retry_after": 1.25, "global": false });
            return Answer::json(429, body);
        }
        recent.push(request.at);
        Answer::json(200, json!({ "id": fastrand::u64(1..).to_string() }))
    }
}

fn refusal(status: u16, code: u32, message: &str) -> Answer {
    Answer::json(status, json!({ "message": message, "code": code }))
}

impl FakeDiscord {
    async fn start() -> Self {
        let gateway = SocketServer::start().await;
        let (url, mut rules) = (gateway.url.clone(), Rules::default());
        let api = Server::start(move |request| {
            let authorization = request.headers.get("authorization");
            match request.path.rsplit('/').next().unwrap() {
                "a.png" => Answer::new(crate::support::PNG),
                "callback" => refusal(404, 10062, &format!("Unknown {}", request.path)),
                "@original" => Answer::json(200, json!({ "id": "301" })),
                _ if authorization.is_none_or(|given| *given != format!("Bot {TOKEN}")) => {
                    refusal(401, 0, "401: Unauthorized")
                }
                "bot" => Answer::json(200, json!({ "url": url, "shards": 1 })),
                "@me" => Answer::json(
                    200,
                    json!({ "id": "99", "username": "testbot", "flags": 0 }),
                ),
                "commands" if request.body.is_empty() => Answer::json(200, json!([])),
                "commands" => Answer::json(201, request.json()),
                "typing" => Answer::new(http::StatusCode::NO_CONTENT),
                "messages" => rules.post(request),
                _ => refusal(404, 0, "404: Not Found"),
            }
        });
        let api = api.await;
        Self { api, gateway }
    }

    fn config(&self, model: &Model, keys: &str) -> String {
        format!(
            "inbound.debounce_ms = 0\nreply.streaming = 'off'\n{}\
             [channels.discord]\nbot_token = '{TOKEN}'\nbase_url = '{}'\nallow_from = ['*']\n{keys}\n",
            model.config(),
            self.api.url
        )
    }

    /// The next connection, and its identify or resume.
    async fn greet(&self) -> (Socket, Value) {
        let mut socket = self.gateway.accept().await;
        let hello = json!({ "op": 10, "d": { "heartbeat_interval": 300_000 } });
        socket.send(hello).await;
        let introduction = socket.next().await;
        assert_eq!(introduction["d"]["token"], TOKEN);
        (socket, introduction)
    }

    async fn ready(&self) -> Socket {
        let (mut socket, _) = self.greet().await;
        let user = json!({ "id": "99", "username": "testbot", "bot": true });
        let ready =
            json!({ "session_id": "s1", "resume_gateway_url": self.gateway.url, "user": user });
        socket.send(event(1, "READY", ready)).await;
        socket
    }
}

fn event(sequence: u64, name: &str, data: Value) -> Value {
    json!({ "op": 0, "s": sequence, "t": name, "d": data })
}

/// A message in channel 200 of a server.
fn message(sequence: u64, author: &str, content: &str) -> Value {
    let mentions = Vec::from_iter(content.contains("<@99>").then(|| json!({ "id": "99" })));
    let message = json!({
        "id": format!("30{sequence}"), "channel_id": "200", "guild_id": "100", "type": 0,
        "author": { "id": author, "username": "ann" }, "content": content, "mentions": mentions,
    });
    event(sequence, "MESSAGE_CREATE", message)
}

fn content(post: &Seen) -> String {
    post.json()["content"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_mention_gets_a_long_answer_through_a_429_and_no_log_has_the_token() {
    let answer = format!("Hello{}", " word".repeat(1_000));
    let (model, discord) = (Model::saying(&answer).await, FakeDiscord::start().await);
    let program = Program::new().with_env("RUST_LOG", "trace");
    let config = discord.config(&model, "rate_limit = false");
    let mut gateway = program.serve(&config).await;

    let mut socket = discord.ready().await;
    socket.send(message(2, "99", "<@99> my own")).await;
    socket.send(message(3, "11", "not for the bot")).await;
    socket.send(message(4, "11", "<@99> hello")).await;
    let mut posts = discord.api.wait_for("/channels/200/messages", 4).await;
    assert_eq!(gateway.get("/readyz").await.0, 200);
    gateway.stop().await;

    let refused = posts.remove(2);
    assert_eq!(refused.body, posts[2].body);
    assert!(posts[2].at - refused.at >= Duration::from_millis(1_250));
    assert_eq!(Vec::from_iter(posts.iter().map(content)).join(" "), answer);
    assert_eq!(posts[0].json()["allowed_mentions"], json!({ "parse": [] }));
    assert!(!discord.api.requests("/channels/200/typing").is_empty());
    let [call] = model.calls().try_into().unwrap();
    assert!(Model::messages(&call)[0].ends_with(" hello"), "{call}");
    assert!(gateway.log().contains("TRACE") && !gateway.log().contains("do-not-log"));
}

#[tokio::test]
async fn a_cut_connection_is_resumed_and_a_replayed_message_is_answered_once() {
    let (model, discord) = (Model::saying("pong").await, FakeDiscord::start().await);
    let program = Program::new();
    let mut gateway = program.serve(&discord.config(&model, "")).await;
    let mut socket = discord.ready().await;
    socket.send(message(2, "11", "<@99> ping")).await;
    discord.api.wait_for("/messages", 1).await;
    drop(socket);

    let (mut socket, resume) = discord.greet().await;
    assert_eq!((&resume["op"], &resume["d"]["seq"]), (&json!(6), &json!(2)));
    assert_eq!(gateway.get("/readyz").await.0, 503);
    socket.send(message(2, "11", "<@99> ping")).await;
    socket.send(message(3, "11", "<@99> /help")).await;
    socket.send(event(4, "RESUMED", json!({}))).await;
    let posts = discord.api.wait_for("/messages", 2).await;
    gateway.stop().await;
    assert!(content(&posts[1]).contains("/status"), "{posts:?}");
    assert_eq!(model.calls().len(), 1);
}

#[tokio::test]
async fn an_image_reaches_the_model() {
    let (model, discord) = (Model::saying("a cat").await, FakeDiscord::start().await);
    let program = Program::new();
    let _gateway = program.serve(&discord.config(&model, "")).await;
    let mut with_image = message(2, "11", "<@99> what is this?");
    let url = format!("{}/attachments/a.png", discord.api.url);
    with_image["d"]["attachments"] = json!([{ "url": url, "content_type": "image/png" }]);
    let mut socket = discord.ready().await;
    socket.send(with_image).await;
    discord.api.wait_for("/messages", 1).await;
    let call = model.calls()[0].to_string();
    assert!(call.contains("data:image/png;base64,"), "{call}");
}

#[tokio::test]
async fn a_refused_intent_stops_the_channel_and_says_what_to_do() {
    let (model, discord) = (Model::saying("").await, FakeDiscord::start().await);
    let (program, config) = (
        Program::new(),
        discord.config(&model, "require_mention = false"),
    );
    let gateway = program.serve(&config).await;
    let (socket, identify) = discord.greet().await;
    assert_ne!(identify["d"]["intents"].as_u64().unwrap() & (1 << 15), 0);
    socket.close(4014).await;

    gateway.wait_for_log("channel has stopped").await;
    let problem = eventually("the channel to be down", async || {
        let (status, problem) = gateway.get("/readyz").await;
        (status == 503).then_some(problem)
    });
    assert!(problem.await.contains("Message Content intent"));
    assert_eq!(gateway.get("/healthz").await.0, 200);
    assert_eq!(discord.api.requests("/gateway/bot").len(), 1);
}

#[tokio::test]
async fn the_probe_names_the_bot_and_its_missing_intent() {
    let (model, discord) = (Model::saying("OK").await, FakeDiscord::start().await);
    let program = Program::with_config(&discord.config(&model, ""));
    let ended = program.run(&["check", "--probe"], "").await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    let output = format!("{ended:?}");
    assert!(output.contains("@testbot") && !output.contains("do-not-log"));
    assert!(output.contains("Message Content intent is off"), "{output}");
}

#[tokio::test]
async fn a_slash_command_is_registered_and_answered_and_no_log_has_its_token() {
    let (model, discord) = (Model::saying("").await, FakeDiscord::start().await);
    let program = Program::new().with_env("RUST_LOG", "trace");
    let mut gateway = program.serve(&discord.config(&model, "")).await;
    let mut socket = discord.ready().await;
    let is_registered = async || {
        let requests = discord.api.requests("/applications/99/commands");
        (requests
            .iter()
            .any(|it| it.body.starts_with(b"{") && it.json()["name"] == "help"))
        .then_some(())
    };
    eventually("/help to be registered", is_registered).await;

    let used = json!({
        "id": "700", "application_id": "99", "type": 2, "token": "interaction-do-not-log",
        "channel_id": "200", "user": { "id": "11" }, "data": { "type": 1, "name": "help" },
    });
    socket.send(event(2, "INTERACTION_CREATE", used)).await;
    let responses = discord.api.wait_for("/messages/@original", 1).await;
    gateway.wait_for_log("could not acknowledge").await;
    gateway.stop().await;
    assert!(content(&responses[0]).contains("/status"));
    assert!(!gateway.log().contains("do-not-log"));
}

#[tokio::test]
async fn a_withheld_reply_is_answered_and_its_cause_is_logged_once() {
    let (model, discord) = (Model::saying("pong").await, FakeDiscord::start().await);
    let program = Program::new();
    let mut gateway = program.serve(&discord.config(&model, "")).await;
    let mut socket = discord.ready().await;
    for number in 1..=2 {
        let mut unpinged = message(number + 1, "11", "");
        unpinged["d"]["type"] = 19.into();
        unpinged["d"]["referenced_message"] = json!({ "content": "Hi", "author": { "id": "99" } });
        socket.send(unpinged).await;
        discord.api.wait_for("/messages", number as usize).await;
    }
    gateway.stop().await;
    assert!(model.calls()[0].to_string().contains("withholds"));
    assert_eq!(gateway.log().matches("Discord withheld").count(), 1);
}
