//! Each field of a message in Discord's spec is either read, or listed as carrying no content.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::stack::{Bot, asking, assert_in_order};
use crate::support::spec;

/// By the spec's schemas: the fields that a person does not read, or that only say where a message is.
const NO_CONTENT: [(&str, &str); 5] = [
    (
        "MessageResponse",
        // `mention_roles` addresses the bot, and each mention is also in the text.
        "id channel_id timestamp edited_timestamp flags pinned mention_everyone mention_roles tts \
         application_id nonce webhook_id message_reference position lobby_member",
    ),
    (
        "MinimalContentMessageResponse",
        "timestamp edited_timestamp flags mention_roles",
    ),
    (
        "MessageAttachmentResponse",
        "id ephemeral flags placeholder placeholder_version application clip_created_at \
         clip_participants",
    ),
    ("MessageEmbedResponse", "color flags"),
    ("PollResponse", "layout_type"),
];

/// The tests of files and of replies show that these are read.
const READ_ELSEWHERE: [(&str, &str); 2] = [
    ("MessageResponse", "referenced_message"),
    (
        "MessageAttachmentResponse",
        "size proxy_url width height duration_secs waveform content_type",
    ),
];

/// Messages, each with words that the model must get from it, in their order.
fn samples() -> Vec<(Value, Vec<&'static str>)> {
    let user = |name: &str| json!({ "id": "12", "username": name });
    let file =
        json!({ "url": "a", "filename": "a.zip", "title": "Plans", "description": "Floors" });
    let embed = json!({
        "type": "rich", "provider": { "name": "Gazette" }, "author": { "name": "Jo" },
        "title": "Storm", "url": "https://a.example", "description": "Wind",
        "fields": [{ "name": "Speed", "value": "90" }], "image": { "description": "Clouds" },
        "thumbnail": { "description": "Logo" }, "video": { "url": "https://v.example" },
        "components": [{ "type": 17, "components": [{ "type": 10, "content": "More" }] }],
        "footer": { "text": "Page 1" }, "timestamp": "2026-01-02",
    });
    let embed_words = "Gazette|Jo|[Storm](https://a.example)|Wind|Speed: 90|Clouds|Logo|v.example|More|Page 1|2026-01-02";
    let poll = json!({
        "question": { "text": "Lunch?" }, "allow_multiselect": true, "expiry": "2026-01-02",
        "answers": [{ "answer_id": 1, "poll_media": { "text": "Rice", "emoji": { "name": "🍚" } } }],
        "results": { "answer_counts": [{ "id": 1, "count": 3 }] },
    });
    let components = json!([{ "type": 17, "components": [
        { "type": 9, "components": [{ "type": 10, "content": "Heading" }],
          "accessory": { "type": 11, "description": "Icon" } },
        { "type": 14 },
        { "type": 1, "components": [
            { "type": 2, "label": "Open", "url": "https://b.example" },
            { "type": 3, "placeholder": "Size", "options": [{ "label": "S", "description": "Small" }] },
            { "type": 4, "label": "Name", "value": "Al" },
            { "type": 5, "placeholder": "Who" },
        ] },
        { "type": 12, "items": [{ "media": {}, "description": "A cat" }] },
        { "type": 13, "name": "log.zip", "file": {} },
    ] }]);
    let component_words = "Heading|Icon|Open|b.example|Size|S (Small)|Name|Al|Who|A cat|log.zip";
    let purchase = json!({ "guild_product_purchase": { "product_name": "Mug" } });
    let samples = [
        (
            json!({ "author": user("quentin"), "content": "Hello" }),
            "quentin|Hello",
        ),
        (json!({ "type": 6 }), "pinned a message"),
        (
            json!({ "content": "<@12>", "mentions": [user("bob")] }),
            "@bob",
        ),
        (json!({ "attachments": [file] }), "Plans.zip|Floors"),
        (json!({ "embeds": [embed] }), embed_words),
        (json!({ "components": components }), component_words),
        (
            json!({ "stickers": [{ "id": "1", "name": "Wave" }] }),
            "Wave",
        ),
        (
            json!({ "sticker_items": [{ "id": "1", "name": "Wink" }] }),
            "Wink",
        ),
        (
            json!({ "poll": poll }),
            "Lunch?|🍚 Rice (votes: 3)|several|2026-01-02",
        ),
        (json!({ "call": {} }), "Call"),
        (
            json!({ "activity": {}, "application": { "name": "Chess" } }),
            "Invitation: Chess",
        ),
        (json!({ "interaction": { "name": "roll" } }), "roll"),
        (
            json!({ "interaction_metadata": { "user": user("dee") } }),
            "used by dee",
        ),
        (json!({ "thread": { "name": "Ideas" } }), "Ideas"),
        (
            json!({ "content": "<#5>", "mention_channels": [{ "id": "5", "name": "news" }] }),
            "#news",
        ),
        (
            json!({ "content": "<@&5>", "resolved": { "roles": { "5": { "name": "Mods" } } } }),
            "@Mods",
        ),
        (
            json!({ "role_subscription_data": { "tier_name": "Gold" } }),
            "Gold",
        ),
        (json!({ "purchase_notification": purchase }), "Mug"),
        (json!({ "shared_client_theme": {} }), "theme"),
        (
            json!({ "message_snapshots": [{ "message": { "content": "Psst" } }] }),
            "Psst",
        ),
        (
            json!({ "reactions": [{ "emoji": { "name": "👍" }, "count": 4 }] }),
            "👍 4",
        ),
    ];
    let split = |(message, words): (Value, &'static str)| (message, words.split('|').collect());
    samples.map(split).into()
}

#[tokio::test(start_paused = true)]
async fn the_model_reads_each_field_of_a_quoted_message() {
    for (message, words) in samples() {
        let fields = asking("?", json!({ "type": 19, "referenced_message": message }));
        assert_in_order(&Bot::start().await.reads(fields).await, &words);
    }
}

#[tokio::test(start_paused = true)]
async fn the_model_reads_each_field_of_the_senders_own_message_and_of_a_forward() {
    let around = "author type interaction interaction_metadata thread reactions";
    for (mut message, words) in samples() {
        if around.split(' ').any(|field| message.get(field).is_some()) {
            continue;
        }
        let forward = json!({ "guild_id": null, "message_snapshots": [{ "message": message }] });
        message["guild_id"] = Value::Null;
        for fields in [message, forward] {
            assert_in_order(&Bot::start().await.reads(fields).await, &words);
        }
    }
}

#[test]
#[ignore = "needs TOWER_REPLY_SPECS"]
fn each_field_in_the_spec_is_read_or_carries_no_content() {
    let (document, samples) = (spec::load("discord.openapi.json"), samples());
    for (schema, no_content) in NO_CONTENT {
        let pointer = match schema {
            "MessageAttachmentResponse" => "/attachments/0",
            "MessageEmbedResponse" => "/embeds/0",
            "PollResponse" => "/poll",
            _ => "",
        };
        let objects = (samples.iter()).filter_map(|(it, _)| it.pointer(pointer)?.as_object());
        let mut known: BTreeSet<_> = objects.flatten().map(|(name, _)| name.as_str()).collect();
        let elsewhere = READ_ELSEWHERE.iter().filter(|(name, _)| *name == schema);
        known.extend(elsewhere.flat_map(|(_, fields)| fields.split_whitespace()));
        known.extend(no_content.split_whitespace());
        let fields = &document["components"]["schemas"][schema]["properties"];
        let fields = fields.as_object().unwrap().keys();
        let unread: Vec<_> = fields.filter(|it| !known.contains(it.as_str())).collect();
        assert!(unread.is_empty(), "{schema} has {unread:?}");
    }
}
