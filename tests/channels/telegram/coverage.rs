//! Walks the spec, so that a field that Telegram adds is not left unread.

use serde_json::{Map, Value, json};

use super::{
    chat::{Chat, assert_has, direct, received},
    success, telegram,
};
use crate::support::{FakeHttp, spec};

/// The fields of a message that show nothing, or only how it is laid out or was paid for.
const NO_CONTENT: [&str; 15] = [
    "business_connection_id",
    "edit_date",
    "effect_id",
    "guest_bot_caller_chat",
    "guest_bot_caller_user",
    "guest_query_id",
    "has_media_spoiler",
    "has_protected_content",
    "is_automatic_forward",
    "is_from_offline",
    "is_paid_post",
    "paid_star_count",
    "sender_boost_count",
    "sender_business_bot",
    "show_caption_above_media",
];

/// Service messages that the spec does not call so.
const EVENTS: [&str; 7] = [
    "connected_website",
    "left_chat_member",
    "new_chat_members",
    "new_chat_photo",
    "new_chat_title",
    "passport_data",
    "pinned_message",
];

/// They come only in a mode that `check --probe` says to turn off.
const UNSERVED_UPDATES: [&str; 3] = [
    "business_message",
    "edited_business_message",
    "guest_message",
];

struct Types(Value);

impl Types {
    fn load() -> Self {
        Self(spec::load("telegram-bot-api.json")["types"].take())
    }

    fn list(&self, name: &str, key: &str) -> &[Value] {
        self.0[name][key].as_array().map_or(&[], Vec::as_slice)
    }

    /// A value of the type `name`. Below the second level it has only the required fields.
    fn sample(&self, name: &str, depth: usize) -> Value {
        if let Some(item) = name.strip_prefix("Array of ") {
            return json!([self.sample(item, depth)]);
        }
        match (name, self.list(name, "subtypes").first()) {
            ("String", _) => "sample".into(),
            ("Integer" | "Float", _) => 7.into(),
            ("Boolean", _) => true.into(),
            (_, Some(subtype)) => self.sample(subtype.as_str().unwrap(), depth),
            _ => {
                let fields = self.list(name, "fields").iter();
                let fields = fields.filter(|field| depth < 2 || field["required"] == true);
                let fields = fields.map(|it| (name_of(it).into(), self.field(it, depth + 1)));
                fields.collect::<Map<_, _>>().into()
            }
        }
    }

    fn field(&self, field: &Value, depth: usize) -> Value {
        match field["description"]
            .as_str()
            .unwrap()
            .split_once("always \"")
        {
            Some((_, constant)) => constant.split('"').next().into(),
            None => self.sample(field["types"][0].as_str().unwrap(), depth),
        }
    }
}

fn name_of(field: &Value) -> &str {
    field["name"].as_str().unwrap()
}

/// The rest of a message in which the field `name` means something, and a value that fits there.
fn context(name: &str) -> (Value, Option<Value>) {
    let struck = json!([{ "type": "strikethrough", "offset": 0, "length": 2 }]);
    let replied = json!({
        "checklist": { "tasks": [{ "id": 7, "text": "a" }] },
        "poll": { "options": [{ "persistent_id": "sample", "text": "b" }] },
    });
    match name {
        "entities" => (json!({ "text": "hi" }), Some(struck)),
        "caption_entities" => (json!({ "caption": "hi" }), Some(struck)),
        "link_preview_options" => (json!({ "text": "hi" }), Some(json!({ "url": "a" }))),
        "reply_to_message" => (json!({ "text": "hi" }), Some(replied)),
        "message_thread_id" => (json!({ "text": "hi", "is_topic_message": true }), None),
        "is_topic_message" => (json!({ "text": "hi", "message_thread_id": 7 }), None),
        "reply_to_checklist_task_id" | "reply_to_poll_option_id" => {
            (json!({ "text": "hi", "reply_to_message": replied }), None)
        }
        _ => (json!({ "text": "hi" }), None),
    }
}

/// All that a message with `fields` gives the bot.
async fn outcome(fields: Value) -> Option<String> {
    let it = received(fields).await.filter(|it| it.is_message())?;
    let head = (
        it.address(),
        it.id(),
        it.sender(),
        it.sent_at(),
        it.is_in_album(),
    );
    Some(format!(
        "{:?}",
        (head, it.text(), it.quotes(), it.attachments())
    ))
}

#[tokio::test(start_paused = true)]
#[ignore = "reads Telegram's spec; set TOWER_REPLY_SPECS"]
async fn each_field_of_a_message_is_read_or_has_no_content() {
    let types = Types::load();
    let fields = types.list("Message", "fields");
    assert!(fields.len() > 100);
    for field in fields {
        let (name, description) = (name_of(field), field["description"].to_string());
        let (mut message, value) = context(name);
        let value = value.unwrap_or_else(|| types.field(field, 0));
        let is_service = description.to_lowercase().contains("service message")
            || name.starts_with("migrate_")
            || EVENTS.contains(&name);
        if is_service {
            assert_eq!(outcome(json!({ name: value })).await, None, "{name}");
            continue;
        }
        let without = outcome(message.clone()).await.expect(name);
        message[name] = value;
        let is_read = outcome(message).await.expect(name) != without;
        assert_eq!(is_read, !NO_CONTENT.contains(&name), "{name}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "reads Telegram's spec; set TOWER_REPLY_SPECS"]
async fn each_field_of_an_external_reply_is_read_or_has_no_content() {
    const UNSEEN: [&str; 3] = ["chat", "message_id", "has_media_spoiler"];
    let types = Types::load();
    let replying = |to| outcome(json!({ "text": "hi", "external_reply": to }));
    for field in types.list("ExternalReplyInfo", "fields") {
        let name = name_of(field);
        let value = context(name).1.unwrap_or_else(|| types.field(field, 0));
        let is_read = replying(json!({ name: value })).await != replying(json!({})).await;
        assert_eq!(is_read, !UNSEEN.contains(&name), "{name}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "reads Telegram's spec; set TOWER_REPLY_SPECS"]
async fn each_rich_block_and_text_is_read() {
    let types = Types::load();
    let samples = |name| {
        let subtypes = types.list(name, "subtypes").iter();
        subtypes.map(|subtype| types.sample(subtype.as_str().unwrap(), 0))
    };
    let texts = samples("RichText").map(|text| json!({ "type": "paragraph", "text": text }));
    let blocks: Vec<_> = samples("RichBlock").chain(texts).collect();
    assert!(blocks.len() > 40);
    for block in blocks {
        let kinds = [&block["type"], &block["text"]["type"]];
        if kinds.iter().any(|kind| *kind == "anchor") {
            continue;
        }
        let message = received(json!({ "rich_message": { "blocks": [block] } })).await;
        let text = message.unwrap().text().to_owned();
        assert!(!text.contains("unknown kind"), "{block}");
        let is_divider = block["type"] == "divider";
        assert_has(&text, &[if is_divider { "---" } else { "sample" }]);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "reads Telegram's spec; set TOWER_REPLY_SPECS"]
async fn each_update_that_carries_a_message_is_asked_for_or_is_not_served() {
    let (types, http) = (Types::load(), FakeHttp::new(success));
    let telegram = telegram(&http).with_answer_edits(true);
    telegram.set_webhook("https://bot.example").await.unwrap();
    let asked = http.requests_to("/setWebhook")[0].json()["allowed_updates"].take();
    for field in types.list("Update", "fields") {
        let is_wanted = (field["types"][0] == "Message"
            && !UNSERVED_UPDATES.contains(&name_of(field)))
            || name_of(field) == "callback_query";
        let is_asked = asked.as_array().unwrap().contains(&field["name"]);
        assert_eq!(is_asked, is_wanted, "{}", field["name"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_message_starts_no_turn() {
    let mut chat = Chat::new();
    let pinned = json!({ "pinned_message": { "text": "hi" } });
    let gift = json!({ "gift": { "text": "for you" } });
    assert!(chat.say([pinned, gift].map(direct)).await.is_none());
    assert!(chat.replies().is_empty());
}
