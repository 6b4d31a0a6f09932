//! Names and threads, which the bot has to ask Discord for.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    refusal,
    session::keep_alive,
    stack::{Bot, asking, assert_in_order, images, picture},
};
use crate::support::{Recorded, Reply};

fn server(request: &Recorded) -> Option<Reply> {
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

#[tokio::test(start_paused = true)]
async fn a_mention_of_the_bots_own_role_is_answered_and_leads_a_command() {
    let mut bot = Bot::answering(server).await;
    let of_role = |id: &str, text: &str| json!({ "content": format!("<@&{id}> {text}"), "mention_roles": [id], "channel_type": 0 });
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

fn said(id: u32, text: &str) -> Value {
    let author = json!({ "id": "12", "username": "quentin" });
    json!({ "id": id.to_string(), "type": 0, "author": author, "content": text })
}

/// A bot in a thread that has these messages, the oldest first.
async fn in_thread(messages: Vec<Value>) -> Bot {
    Bot::answering(move |request| {
        let list: Vec<_> = match request.uri.query() {
            Some("after=0&limit=1") => messages.iter().take(1).collect(),
            Some("before=1001&limit=20") => messages.iter().rev().take(20).collect(),
            _ => return server(request),
        };
        Some(Reply::json(200, json!(list)))
    })
    .await
}

fn translate() -> Value {
    let place = json!({ "channel_id": "250", "channel_type": 11 });
    asking("translate the above", place)
}

#[tokio::test(start_paused = true)]
async fn a_mention_in_a_forum_post_brings_its_title_its_start_and_twenty_messages() {
    let mut start = said(250, "It drips.");
    start["attachments"] = json!([picture("tap.png")]);
    let later = (1..=30).map(|number| said(300 + number, &format!("tip {number}.")));
    let mut bot = in_thread([start].into_iter().chain(later).collect()).await;
    let prompt = bot.prompt(translate()).await.unwrap();
    let text = prompt.last_user_text();
    let parts = ["Leaky tap", "quentin", "It drips.", "tip 11.", "tip 30."];
    assert_in_order(&text, &parts);
    assert_eq!((text.matches("tip ").count(), images(&prompt)), (20, 1));
}

#[tokio::test(start_paused = true)]
async fn a_thread_brings_the_message_it_grew_from_but_not_what_the_session_has() {
    let start = json!({ "id": "251", "type": 21, "referenced_message": said(250, "Bonjour") });
    let by_bot = |id, kind: u32| {
        let mut message = said(id, "Mine");
        (message["author"]["id"], message["type"]) = ("99".into(), kind.into());
        message
    };
    let (seen, unseen) = (said(252, "Seen"), said(254, "/new Salut"));
    let mut bot = in_thread(vec![start, seen, by_bot(253, 19), unseen, by_bot(255, 20)]).await;
    let text = bot.reads(translate()).await;
    assert_in_order(&text, &["Bonjour", "/new Salut"]);
    assert!(!text.contains("Seen"), "{text}");
    assert_eq!(bot.lookups().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_long_thread_is_cut_to_16_kb_and_four_files_and_keeps_its_start_and_its_end() {
    let long = |number: u32| {
        let mut message = said(300 + number, &format!("n{number}. {}", "ก".repeat(1_000)));
        message["attachments"] = json!([picture(&format!("{number}.png"))]);
        message
    };
    let mut bot = in_thread((1..=15).map(long).collect()).await;
    let prompt = bot.prompt(translate()).await.unwrap();
    let text = prompt.last_user_text();
    assert_in_order(&text, &["n1.", "the rest", "n12.", "12.png", "n15."]);
    assert!((15_000..=16 << 10).contains(&(text.matches('ก').count() * 3)));
    assert_eq!(images(&prompt), 4);
}

#[tokio::test(start_paused = true)]
async fn a_thread_that_the_bot_may_not_read_is_not_asked_for_again() {
    let mut bot = Bot::answering(|request| match request.uri.query() {
        Some(query) if query.starts_with("before") => Some(refusal(403, 50001, "Missing Access")),
        _ => server(request),
    })
    .await;
    for _ in 0..2 {
        assert_in_order(&bot.reads(translate()).await, &["translate the above"]);
    }
    assert_eq!(bot.lookups().len(), 2);
}
