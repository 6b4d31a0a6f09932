//! Answering slash commands.

use std::{io, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;
use tower::ServiceExt;
use tower_reply::{
    BoxError, Delivery, Inbound,
    channel::{Intake, discord::Discord},
    message::{Action, OutboundBuilder, Text},
    testing::{Script, ScriptedModel},
};

use super::{
    discord, refusal,
    session::{dispatch, keep_alive},
    stack::{Bot, assert_in_order, stack},
    success,
};
use crate::{
    buttons::{approval, question},
    support::{FakeHttp, Recorded, Reply, spec},
};

const SECRET: &str = "aW50ZXJhY3Rpb24-secret";
const EVENT: &str = "INTERACTION_CREATE";

fn used(name: &str, arguments: &str) -> Value {
    let option = json!({ "name": "arguments", "type": 3, "value": arguments });
    let options = Vec::from_iter((!arguments.is_empty()).then_some(option));
    json!({
        "id": "700", "application_id": "98", "type": 2, "token": SECRET,
        "guild_id": "100", "channel_id": "200", "channel": { "id": "200", "type": 0 },
        "member": { "nick": "Annie", "user": { "id": "11", "username": "ann" } },
        "data": { "id": "1", "type": 1, "name": name, "options": options },
    })
}

fn callbacks(bot: &Bot) -> Vec<Recorded> {
    (bot.http).requests_to(&format!("/interactions/700/{SECRET}/callback"))
}

fn responses(bot: &Bot) -> Vec<Recorded> {
    (bot.http).requests_to(&format!("/webhooks/98/{SECRET}/messages/@original"))
}

async fn with_model(script: impl Into<Script>) -> Bot {
    let build = |discord: &Discord, model: &_| stack(discord, model).build().into();
    Bot::with(|_| None, ScriptedModel::always(script), build).await
}

#[tokio::test(start_paused = true)]
async fn a_command_is_acknowledged_at_once_and_answered_once_in_its_response() {
    let mut bot = Bot::start().await;
    let start = Instant::now();
    for _ in 0..2 {
        bot.hear(EVENT, used("status", "")).await;
    }
    let [callback] = callbacks(&bot).try_into().unwrap();
    let [response] = responses(&bot).try_into().unwrap();
    assert_eq!(callback.at, start);
    assert_eq!(response.method, "PATCH");
    assert_in_order(
        response.json()["content"].as_str().unwrap(),
        &["tower-reply"],
    );
    assert_eq!(response.json()["allowed_mentions"], json!({ "parse": [] }));
    for request in [callback, response] {
        assert!(!request.headers.contains_key("authorization"));
    }
    assert!(bot.posts().is_empty() && bot.model.calls() == 0);
}

#[tokio::test(start_paused = true)]
async fn arguments_reach_the_model_and_a_long_answer_goes_on_in_the_channel() {
    let mut bot = with_model("word ".repeat(500).as_str()).await;
    let mut event = used("think", "high ask <@12>");
    event["data"]["resolved"] = json!({ "users": { "12": { "id": "12", "username": "bob" } } });
    bot.hear(EVENT, event).await;
    let [prompt] = bot.model.prompts().try_into().unwrap();
    assert_in_order(&prompt.last_user_text(), &["Annie", "ask @bob"]);
    assert!(prompt.think().is_some());
    let [first] = responses(&bot).try_into().unwrap();
    let whole = first.json()["content"].to_string() + &bot.posts().concat();
    assert_eq!(whole.matches("word").count(), 500);
    assert!(!bot.posts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_command_in_a_direct_message_has_its_sender() {
    let mut bot = Bot::start().await;
    let mut event = used("status", "");
    event["user"] = event["member"].take()["user"].take();
    event["guild_id"].take();
    bot.hear(EVENT, event).await;
    assert_eq!(responses(&bot).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_refused_sender_and_a_silent_answer_leave_only_the_commands_name() {
    for (sender, calls) in [("13", 0), ("11", 1)] {
        let mut bot = with_model("NO_REPLY").await;
        let mut event = used("think", "high say something rude");
        event["member"]["user"]["id"] = sender.into();
        bot.hear(EVENT, event).await;
        let [callback] = callbacks(&bot).try_into().unwrap();
        // Type 5 would show "thinking…".
        assert_eq!(callback.json()["type"], 4);
        assert_eq!(callback.json()["data"]["content"], "`/think`");
        assert!(responses(&bot).is_empty() && bot.posts().is_empty());
        assert_eq!(bot.model.calls(), calls);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_takes_no_messages_does_not_delay_the_acknowledgement() {
    let full = |_: &Discord, _: &_| {
        let bot = tower::service_fn(|_: Inbound| async { Ok::<_, BoxError>(()) });
        Intake::new(bot).with_max_in_flight(0)
    };
    let mut bot = Bot::with(|_| None, ScriptedModel::always(""), full).await;
    bot.prompt(json!({})).await;
    let start = Instant::now();
    bot.hear(EVENT, used("status", "")).await;
    assert_eq!(callbacks(&bot)[0].at, start);
}

#[tokio::test(start_paused = true)]
async fn a_process_without_the_token_answers_in_the_channel() {
    let other = FakeHttp::new(success);
    let elsewhere = |_: &Discord, model: &_| stack(&discord(other.clone()), model).build().into();
    let mut bot = Bot::with(|_| None, ScriptedModel::always(""), elsewhere).await;
    bot.hear(EVENT, used("status", "")).await;
    assert_eq!(callbacks(&bot)[0].json()["type"], 4);
    let [post] = other.requests_to("/200/messages").try_into().unwrap();
    assert_eq!(post.json().get("message_reference"), None);
}

#[tokio::test(start_paused = true)]
async fn a_refused_token_sends_the_answer_to_the_channel_and_is_not_the_bots() {
    for refused in [
        refusal(401, 50027, "Invalid Webhook Token"),
        refusal(404, 10015, "Unknown Webhook"),
    ] {
        let mut bot = Bot::answering(move |it| it.is("/@original").then(|| refused.clone())).await;
        bot.hear(EVENT, used("status", "")).await;
        let [response] = responses(&bot).try_into().unwrap();
        let [post] = bot.http.requests_to("/messages").try_into().unwrap();
        assert_eq!(post.json()["content"], response.json()["content"]);
        assert_eq!(post.at, response.at);
    }
}

/// A bot that has acknowledged a command, and the client with which to answer it.
async fn acknowledged(answer: fn(&Recorded) -> Option<Reply>) -> (Bot, Discord) {
    let mut client = None;
    let idle = |discord: &Discord, _: &_| {
        client = Some(discord.clone());
        Intake::new(tower::service_fn(|_| async { Ok::<_, BoxError>(()) }))
    };
    let mut bot = Bot::with(answer, ScriptedModel::always(""), idle).await;
    dispatch(&mut bot.peer, 2, EVENT, used("status", "")).await;
    (bot, client.unwrap())
}

fn reply(discord: &Discord) -> OutboundBuilder {
    OutboundBuilder::new(&Delivery::markdown(discord.address(200), "").with_id("700"))
}

#[tokio::test(start_paused = true)]
async fn an_edit_goes_through_the_token_until_that_expires() {
    let (mut bot, discord) = acknowledged(|_| None).await;
    for _ in 0..3 {
        let edit = reply(&discord).edit("301".into(), 0, Text::new("more"));
        discord.sink().oneshot(edit).await.unwrap();
        keep_alive(&mut bot.peer, Duration::from_secs(460)).await;
    }
    assert_eq!(responses(&bot).len(), 2);
    assert_eq!(bot.http.requests_to("/200/messages/301").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_starts_with_buttons_has_them_in_the_response() {
    let (bot, discord) = acknowledged(|_| None).await;
    let piece = reply(&discord).only(question(approval()));
    discord.sink().oneshot(piece).await.unwrap();
    let body = responses(&bot)[0].json();
    assert_eq!(
        body["components"][0]["components"][1]["custom_id"],
        "deny:7"
    );
    assert_eq!(body["allowed_mentions"], json!({ "parse": [] }));
    assert!(bot.posts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn no_error_has_the_token() {
    let failures: [fn(&Recorded) -> Option<Reply>; 2] = [
        |it| (it.method == "PATCH").then_some(Reply::Fail(io::ErrorKind::ConnectionReset)),
        |it| (it.method == "PATCH").then(|| refusal(502, 0, &format!("No route to {}", it.uri))),
    ];
    for failure in failures {
        let (_bot, discord) = acknowledged(failure).await;
        let piece = reply(&discord).only(Action::Text(Text::new("hi")));
        let error = discord.sink().oneshot(piece).await.unwrap_err();
        assert!(!format!("{error} {error:?} {discord:?}").contains(SECRET));
    }
}

#[tokio::test(start_paused = true)]
async fn the_operators_commands_and_other_interactions_are_left_alone() {
    let theirs = json!([{ "id": "1", "type": 1, "name": "think", "description": "Theirs" }]);
    let lists = move |it: &Recorded| {
        (it.method == "GET" && it.is("/commands")).then(|| Reply::json(200, theirs.clone()))
    };
    let mut bot = Bot::answering(lists).await;
    let changed = |pointer: &str, value: Value| {
        let mut event = used("status", "");
        event["data"]["guild_id"] = Value::Null;
        *event.pointer_mut(pointer).unwrap() = value;
        event
    };
    for event in [
        used("roll", ""),
        used("think", ""),
        changed("/data/guild_id", "100".into()),
        changed("/type", 4.into()),
        changed("/token", "../other".into()),
    ] {
        bot.hear(EVENT, event).await;
    }
    assert!(bot.http.requests_to("/callback").is_empty() && bot.posts().is_empty());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs TOWER_REPLY_SPECS"]
async fn the_acknowledgement_and_the_response_fit_the_spec() {
    let mut bot = Bot::start().await;
    bot.hear(EVENT, used("status", "")).await;
    let document = spec::load("discord.openapi.json");
    let callback = "/interactions/{interaction_id}/{interaction_token}/callback";
    let original = "/webhooks/{webhook_id}/{webhook_token}/messages/@original";
    for (path, requests) in [(callback, callbacks(&bot)), (original, responses(&bot))] {
        let operation = &document["paths"][path][requests[0].method.as_str().to_lowercase()];
        let schema = &operation["requestBody"]["content"]["application/json"]["schema"];
        spec::assert_fits(&document, schema, &requests[0].json());
    }
}
