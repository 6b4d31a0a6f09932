use serde_json::{Value, json};
use tokio::time::Instant;
use tower::ServiceExt;
use tower_reply::{Inbound, Outbound, channel::discord::Discord, testing::ScriptedModel};

use super::{
    discord, message,
    session::{Listening, dispatch},
    stack::Bot,
    success,
};
use crate::{
    buttons::{Place, Taps, numbered, question},
    support::{FakeHttp, Recorded, Recorder, Reply, spec, unwilling_bots},
};

const EVENT: &str = "INTERACTION_CREATE";

impl Taps for Discord {
    const PLACES: &[Place] = &[Place::Direct, Place::Group, Place::Thread];
    const LONGEST_LABEL: usize = 80;
    const LONGEST_PAYLOAD: usize = 100;

    fn buttons(sent: &Recorded) -> Vec<(String, Value)> {
        let inside = |it: &Value| it["components"].as_array().cloned().unwrap_or_default();
        let buttons = inside(&sent.json())
            .into_iter()
            .flat_map(|row| inside(&row));
        buttons
            .map(|it| (it["label"].as_str().unwrap().into(), it))
            .collect()
    }

    fn typed(place: Place, text: &str) -> Value {
        let mentions = Vec::from_iter(text.contains("{bot}").then(|| json!({ "id": "99" })));
        let (channel, server) = ids_of(place);
        let content = text.replace("{bot}", "<@99>");
        message(
            json!({ "channel_id": channel, "guild_id": server, "content": content, "mentions": mentions }),
        )
    }

    fn tap(place: Place, sent: &Recorded, button: &Value, serial: u32) -> Value {
        under(
            place,
            &sent.json()["components"],
            &button["custom_id"],
            serial,
        )
    }

    /// This bot has no slash commands.
    async fn receive(event: Value) -> Vec<Inbound> {
        let bot = Recorder::default();
        let mut listening = Listening::start(bot.intake());
        let name = if event["token"].is_string() {
            EVENT
        } else {
            "MESSAGE_CREATE"
        };
        dispatch(&mut listening.ready().await, 2, name, event).await;
        listening.task.abort();
        bot.take()
    }

    fn command(_: Place, line: &str) -> String {
        format!("{{bot}} {line}")
    }
}

button_conformance!(Discord);

fn ids_of(place: Place) -> (&'static str, Option<&'static str>) {
    match place {
        Place::Direct => ("199", None),
        Place::Group => ("200", Some("100")),
        Place::Thread => ("201", Some("100")),
    }
}

fn under(place: Place, components: &Value, payload: &Value, serial: u32) -> Value {
    let ((channel, server), ann) = (ids_of(place), json!({ "id": "11", "username": "ann" }));
    let mut event = json!({
        "id": (700 + serial).to_string(), "application_id": "98", "type": 3, "token": "the-token",
        "channel_id": channel, "data": { "component_type": 2, "custom_id": payload },
        "message": { "id": "301", "author": { "id": "99", "bot": true }, "components": components },
    });
    match server {
        Some(id) => (event["guild_id"], event["member"]) = (id.into(), json!({ "user": ann })),
        None => event["user"] = ann,
    }
    event
}

/// On a button beside a text, as other programs lay them out.
fn tap() -> Value {
    let button = json!({ "type": 2, "label": "Suite", "custom_id": "room:7" });
    let components = json!([{ "type": 17, "components": [{ "type": 9, "accessory": button }] }]);
    under(Place::Group, &components, &"room:7".into(), 0)
}

fn callbacks(bot: &Bot) -> Vec<Recorded> {
    bot.http.requests_to("/interactions/700/the-token/callback")
}

#[tokio::test(start_paused = true)]
async fn a_tap_is_acknowledged_once_and_answered_by_an_ordinary_message() {
    for (sender, replies) in [("11", 1), ("13", 0)] {
        let (mut bot, mut event) = (Bot::start().await, tap());
        event["member"]["user"]["id"] = sender.into();
        for _ in 0..2 {
            bot.hear(EVENT, event.clone()).await;
        }
        let [callback] = callbacks(&bot).try_into().unwrap();
        assert_eq!(callback.json(), json!({ "type": 6 }));
        assert!(!callback.headers.contains_key("authorization"));
        let posts = bot.http.requests_to("/200/messages");
        assert_eq!(posts.len(), replies);
        for post in posts {
            assert!(post.json()["message_reference"].is_null());
            assert!(bot.model.prompts()[0].last_user_text().contains("Suite"));
        }
        assert!(bot.http.requests().iter().all(|it| it.method != "PATCH"));
    }
}

#[tokio::test(start_paused = true)]
async fn neither_the_bot_nor_the_acknowledgement_holds_up_the_other() {
    for intake in unwilling_bots() {
        let mut bot = Bot::with(|_| None, ScriptedModel::always(""), |_, _| intake).await;
        bot.prompt(json!({})).await;
        let start = Instant::now();
        bot.hear(EVENT, tap()).await;
        assert_eq!(callbacks(&bot)[0].at, start);
    }
    let mut bot = Bot::answering(|it| it.is("/callback").then_some(Reply::Hang)).await;
    bot.hear(EVENT, tap()).await;
    let wait = bot.http.requests_to("/messages")[0].at - callbacks(&bot)[0].at;
    assert!(wait.as_secs() < 5, "{wait:?}");
}

#[tokio::test(start_paused = true)]
async fn a_menu_a_form_and_a_token_that_is_no_part_of_a_path_are_left_alone() {
    let mut bot = Bot::start().await;
    for (pointer, value) in [
        ("/data/component_type", json!(3)),
        ("/type", json!(5)),
        ("/token", json!("../other")),
    ] {
        let mut event = tap();
        *event.pointer_mut(pointer).unwrap() = value;
        bot.hear(EVENT, event).await;
    }
    assert!(bot.http.requests_to("/callback").is_empty() && bot.model.calls() == 0);
}

#[tokio::test(start_paused = true)]
#[ignore = "needs TOWER_REPLY_SPECS"]
async fn five_full_rows_and_the_acknowledgement_fit_the_spec() {
    let (mut bot, http) = (Bot::start().await, FakeHttp::new(success));
    bot.hear(EVENT, tap()).await;
    let discord = discord(http.clone());
    let piece = Outbound::new(discord.address(200), question(numbered(25)));
    discord.sink().oneshot(piece).await.unwrap();
    let document = spec::load("discord.openapi.json");
    for (path, requests) in [
        (
            "/interactions/{interaction_id}/{interaction_token}/callback",
            callbacks(&bot),
        ),
        ("/channels/{channel_id}/messages", http.requests()),
    ] {
        let content = &document["paths"][path]["post"]["requestBody"]["content"];
        spec::assert_fits(
            &document,
            &content["application/json"]["schema"],
            &requests[0].json(),
        );
    }
}
