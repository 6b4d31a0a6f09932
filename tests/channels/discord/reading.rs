//! What the model reads of each kind of message.

use std::time::Duration;

use serde_json::{Value, json};
use tower_reply::message::MediaKind;

use super::{
    messages::inbound,
    stack::{Bot, asking, assert_in_order, images, picture},
};
use crate::support::Reply;

fn forward(message: Value) -> Value {
    let snapshots = [json!({ "message": message })];
    json!({ "guild_id": null, "content": "", "message_snapshots": snapshots })
}

fn replying(text: &str, mut quoted: Value) -> Value {
    quoted["author"] = json!({ "id": "12", "username": "quentin", "global_name": "Quentin" });
    asking(text, json!({ "type": 19, "referenced_message": quoted }))
}

#[tokio::test(start_paused = true)]
async fn a_forward_is_read_with_its_files_and_embeds_and_is_not_the_senders() {
    let message = json!({
        "content": "I quit on Friday. Tell <@12>.", "mentions": [{ "id": "12", "username": "bob" }],
        "attachments": [picture("a.png")], "embeds": [{ "title": "My notice" }],
    });
    let prompt = Bot::start().await.prompt(forward(message)).await.unwrap();
    let parts = ["Forwarded", "I quit on Friday. Tell @bob.", "My notice"];
    assert_in_order(&prompt.last_user_text(), &parts);
    assert_eq!(images(&prompt), 1);
}

#[tokio::test(start_paused = true)]
async fn only_what_the_sender_typed_is_a_command_or_a_directive() {
    let mut bot = Bot::start().await;
    for line in ["/new", "/think high"] {
        let named = json!([{ "id": "12", "username": "bob", "global_name": format!("x {line}") }]);
        let direct =
            |field: &str, value: Value| json!({ "guild_id": null, "content": "", field: value });
        for fields in [
            forward(json!({ "content": line })),
            direct("embeds", json!([{ "description": line }])),
            direct("components", json!([{ "type": 10, "content": line }])),
            direct("poll", json!({ "question": { "text": line } })),
            json!({ "guild_id": null, "content": "<@12> hi", "mentions": named }),
            json!({ "guild_id": null, "content": format!("<{line}:123>") }),
        ] {
            let prompt = bot.prompt(fields.clone()).await;
            let prompt = prompt.unwrap_or_else(|| panic!("{fields} was run"));
            assert!(prompt.last_user_text().contains(line), "{fields}");
            assert_eq!(prompt.think(), None, "{fields}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_mention_inside_a_forward_does_not_address_the_bot() {
    let mut fields = forward(json!({ "content": "<@99> hi", "mentions": [{ "id": "99" }] }));
    fields["guild_id"] = "100".into();
    assert!(Bot::start().await.prompt(fields).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_reply_to_a_photo_brings_the_photo() {
    let fields = replying("what bird?", json!({ "attachments": [picture("a.png")] }));
    let prompt = Bot::start().await.prompt(fields).await.unwrap();
    assert_in_order(&prompt.last_user_text(), &["what bird?", "Quentin"]);
    assert_eq!(images(&prompt), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reply_to_a_notice_a_forward_or_a_deleted_message_says_so() {
    let mut bot = Bot::start().await;
    let text = bot.reads(replying("who?", json!({ "type": 7 }))).await;
    assert_in_order(&text, &["Quentin", "joined the server"]);
    let forwarded = forward(json!({ "content": "I quit." }));
    let text = bot.reads(replying("who?", forwarded)).await;
    assert_in_order(&text, &["Quentin", "Forwarded", "I quit."]);
    let text = bot.reads(asking("who?", json!({ "type": 19 }))).await;
    assert_in_order(&text, &["deleted"]);
}

#[tokio::test(start_paused = true)]
async fn without_the_intent_the_model_is_told_what_is_withheld() {
    let mut bot = Bot::start().await;
    let text = bot.reads(replying("true?", json!({ "content": "" }))).await;
    assert_in_order(
        &text,
        &["true?", "Quentin", "Not shown to you", "withholds"],
    );
    assert!(bot.posts().concat().contains("could not see"));

    let own = json!({ "content": "It is red.", "author": { "id": "99" } });
    let unpinged = json!({ "type": 19, "content": "", "referenced_message": own });
    assert_in_order(&bot.reads(unpinged).await, &["withholds", "It is red."]);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_cannot_be_read_is_described() {
    let mut bot = Bot::start().await;
    for (field, value) in [
        ("hologram", json!({})),
        ("components", json!([{ "type": 99 }])),
        ("embeds", json!([{ "type": "new" }])),
    ] {
        let fields = json!({ "guild_id": null, "content": "", field: value });
        assert_in_order(&bot.reads(fields).await, &["cannot be read"]);
    }
}

#[tokio::test(start_paused = true)]
async fn tags_are_read_as_the_client_shows_them_but_not_in_code() {
    let typed =
        "<:yay:5><a:spin:6> <t:1618953630:R> <t:x> `<:raw:5>` 1 < 2 `` [safe](https://a.example)";
    let text = Bot::start().await.reads(asking(typed, json!({}))).await;
    let shown =
        ":yay::spin: Tue 2021-04-20 21:20 UTC <t:x> `<:raw:5>` 1 < 2 `` [safe](https://a.example)";
    assert_in_order(&text, &[shown]);
}

#[tokio::test(start_paused = true)]
async fn two_mentioned_people_with_one_name_can_be_told_apart() {
    let mentions = json!([
        { "id": "99" },
        { "id": "12", "username": "bob1", "global_name": "Bob" },
        { "id": "13", "username": "bob2", "member": { "nick": "Bob" } },
    ]);
    let fields = asking("<@12> or <@13>?", json!({ "mentions": mentions }));
    let text = Bot::start().await.reads(fields).await;
    assert_in_order(&text, &["@Bob (bob1) or @Bob (bob2)?"]);
}

#[tokio::test(start_paused = true)]
async fn a_file_has_its_name_type_size_and_duration() {
    let voice = json!({
        "url": "a", "filename": "voice-message.ogg", "content_type": "video/ogg",
        "size": 9_000, "duration_secs": 2.5, "waveform": "AAAA",
    });
    let pasted = json!({
        "url": "b", "filename": "b1.txt", "title": "จดหมาย", "content_type": "text/plain; charset=utf-8",
    });
    let message = inbound(json!({ "content": "", "attachments": [voice, pasted] })).await;
    let [voice, pasted] = message.attachments() else {
        panic!("{message:?}");
    };
    assert_eq!(voice.kind(), MediaKind::Audio);
    assert_eq!(voice.stated_size(), Some(9_000));
    assert_eq!(voice.duration(), Some(Duration::from_millis(2_500)));
    assert_eq!(pasted.name(), Some("จดหมาย.txt"));
    assert_eq!(pasted.media_type(), Some("text/plain; charset=utf-8"));
}

#[tokio::test(start_paused = true)]
async fn an_embeds_picture_comes_from_discords_copy() {
    let copy = "https://images-ext-1.discordapp.net/external/a.png";
    let image = json!({ "url": "https://a.example/a.png", "proxy_url": copy });
    let fields = asking("this?", json!({ "embeds": [{ "image": image }] }));
    let mut bot = Bot::start().await;
    assert_eq!(images(&bot.prompt(fields).await.unwrap()), 1);
    let [fetch] = bot.http.requests_to("a.png").try_into().unwrap();
    assert_eq!(fetch.uri, copy);
}

#[tokio::test(start_paused = true)]
async fn a_preview_that_discord_adds_after_the_event_is_read() {
    let unfurled = json!({ "embeds": [{ "title": "Ten cats", "url": "https://a.example" }] });
    let answer = Reply::json(200, unfurled);
    let mut bot = Bot::answering(move |it| it.is("/messages/1001").then(|| answer.clone())).await;
    let text = bot.reads(asking("https://a.example", json!({}))).await;
    assert_in_order(&text, &["[Ten cats](https://a.example)"]);
}

#[tokio::test(start_paused = true)]
async fn an_expired_url_is_renewed_and_a_good_one_costs_no_request() {
    let fresh = || json!({ "attachments": [picture("a.png?ex=ffffffff&hm=new")] });
    let mut bot = Bot::answering(move |request| {
        let is_old = request.uri.query().is_some_and(|it| it.contains("hm=old"));
        (is_old.then(|| Reply::bytes(404, "This content is no longer available.")))
            .or(request.is("/1002").then(|| Reply::json(200, fresh())))
    })
    .await;
    assert_eq!(images(&bot.prompt(asking("a?", fresh())).await.unwrap()), 1);
    assert!(bot.lookups().is_empty());
    let old = json!({ "attachments": [picture("a.png?ex=65d98d0a&hm=old")] });
    assert_eq!(images(&bot.prompt(asking("b?", old)).await.unwrap()), 1);
    assert_eq!(bot.lookups(), ["/channels/200/messages/1002"]);
}
