//! Names and threads, which the bot has to ask Discord for.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    refusal,
    session::keep_alive,
    stack::{Bot, asking, assert_in_order},
};
use crate::support::{Recorded, Reply};

pub fn server(request: &Recorded) -> Option<Reply> {
    let body = match request.uri.path().strip_prefix("/api/v10")? {
        "/guilds/100/roles" => json!([
            { "id": "5", "name": "Mods" },
            { "id": "6", "name": "Renamed", "tags": { "bot_id": "99" } },
            { "id": "7", "name": "Other Bot", "tags": { "bot_id": "98" } },
        ]),
        "/channels/200" => json!({ "type": 0, "guild_id": "100", "name": "general" }),
        "/channels/201" => json!({ "type": 0, "guild_id": "101", "name": "elsewhere" }),
        "/channels/202" => return Some(refusal(403, 50001, "Missing Access")),
        "/channels/250" => json!({ "type": 11, "guild_id": "100", "name": "Leaky tap" }),
        "/users/12" => json!({ "id": "12", "username": "bob" }),
        _ => return None,
    };
    Some(Reply::json(200, body))
}

#[tokio::test(start_paused = true)]
async fn ids_become_names_which_are_asked_for_once_in_ten_minutes() {
    let mut bot = Bot::answering(server).await;
    let ask = || asking("<@&5> <@&7> <#200> <#201> <#202> <@12>", json!({}));
    for _ in 0..2 {
        let named = "@Mods @Other Bot #general <#201> <#202> @bob";
        assert_in_order(&bot.reads(ask()).await, &[named]);
        assert_eq!(bot.lookups().len(), 5);
    }
    keep_alive(&mut bot.peer, Duration::from_secs(550)).await;
    bot.reads(ask()).await;
    assert_eq!(bot.lookups().len(), 10);
}

fn of_role(id: &str, text: &str) -> Value {
    json!({ "content": format!("<@&{id}> {text}"), "mention_roles": [id], "channel_type": 0 })
}

#[tokio::test(start_paused = true)]
async fn the_bots_role_is_learnt_from_the_gateway() {
    let role = |id: &str, bot: &str| json!({ "id": id, "tags": { "bot_id": bot } });
    let mut bot = Bot::start().await;
    let joined = json!({ "id": "100", "roles": [role("7", "98"), role("6", "99")] });
    bot.hear("GUILD_CREATE", joined).await;
    assert!(bot.prompt(of_role("7", "hello")).await.is_none());
    assert!(bot.prompt(of_role("6", "hello")).await.is_some());
    for role in [role("8", "99"), role("9", "98")] {
        let created = json!({ "guild_id": "100", "role": role });
        bot.hear("GUILD_ROLE_CREATE", created).await;
    }
    bot.hear("GUILD_CREATE", json!({ "id": "100", "unavailable": true }))
        .await;
    assert!(bot.prompt(of_role("8", "hello")).await.is_some());
    assert!(bot.lookups().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_bots_role_is_asked_for_three_times_and_anew_for_the_next_mention() {
    for failure in [Reply::Hang, refusal(500, 0, "Internal Server Error")] {
        let mut asked = 0;
        let mut bot = Bot::answering(move |request| {
            asked += u32::from(request.is("/roles"));
            match request.is("/roles") && asked <= 5 {
                true => Some(failure.clone()),
                false => server(request),
            }
        })
        .await;
        assert!(bot.prompt(of_role("6", "hello")).await.is_none());
        assert_eq!(bot.lookups().len(), 3);
        assert_in_order(&bot.reads(of_role("6", "hello")).await, &["hello"]);
        assert_eq!(bot.lookups().len(), 6);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_to_tell_the_roles_is_not_asked_again() {
    let mut bot = Bot::answering(|it| {
        it.is("/roles")
            .then(|| refusal(403, 50001, "Missing Access"))
    })
    .await;
    for _ in 0..2 {
        assert!(bot.prompt(of_role("6", "hello")).await.is_none());
    }
    assert_eq!(bot.lookups().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_mention_of_the_bots_own_role_is_answered_and_leads_a_command() {
    let mut bot = Bot::answering(server).await;
    for other in ["5", "7"] {
        assert!(bot.prompt(of_role(other, "hello")).await.is_none());
    }
    assert_in_order(&bot.reads(of_role("6", "hello")).await, &["hello"]);
    assert!(bot.prompt(of_role("6", "/help")).await.is_none());
    assert!(bot.posts()[1].contains("/status"));
    assert_eq!(bot.lookups(), ["/guilds/100/roles"]);
}

#[tokio::test(start_paused = true)]
async fn a_lookup_that_hangs_does_not_stop_the_turn() {
    let mut bot = Bot::answering(|it| it.is("/roles").then_some(Reply::Hang)).await;
    let fields = asking("ask <@&5>", json!({ "mention_roles": ["5"] }));
    assert_in_order(&bot.reads(fields).await, &["ask <@&5>"]);
    assert_eq!(bot.lookups().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_mention_in_an_ordinary_channel_brings_nothing() {
    let mut bot = Bot::answering(server).await;
    bot.reads(asking("hi", json!({}))).await;
    assert!(bot.lookups().is_empty());

    // The event need not tell the channel's type.
    let mut bot = Bot::answering(server).await;
    for _ in 0..2 {
        let fields = asking("hi", json!({ "channel_type": null }));
        assert!(!bot.reads(fields).await.contains("general"));
    }
    assert_eq!(bot.lookups(), ["/channels/200"]);
}
