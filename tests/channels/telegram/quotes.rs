//! Forwards and replies: the model knows whose the words are, and they are never a command.

use std::time::Duration;

use serde_json::{Value, json};
use tower::{Layer, service_fn};
use tower_reply::{
    BoxError, DebounceLayer, Inbound,
    message::{Elevated, Outcome, Part, QuoteKind},
};

use super::{
    SECRET,
    chat::{Chat, assert_has, direct, model_reads, received},
    success, telegram, update,
};
use crate::support::{FakeHttp, deliver};

fn quentin() -> Value {
    json!({ "id": 12, "is_bot": false, "first_name": "Quentin" })
}

fn forward(text: &str) -> Value {
    json!({ "text": text, "forward_origin": { "type": "user", "date": 1, "sender_user": quentin() } })
}

fn mention(text: &str) -> Value {
    json!({ "text": text, "entities": [{ "type": "mention", "offset": 0, "length": 6 }] })
}

#[tokio::test(start_paused = true)]
async fn a_forwarded_command_or_directive_is_only_quoted() {
    let mut chat = Chat::new();
    chat.say([direct(json!({ "text": "remember 42" }))]).await;
    let inline = json!({ "text": "/new", "via_bot": { "id": 5, "username": "quotebot" } });
    for (fields, words) in [
        (forward("/new"), "/new"),
        (forward("/elevated full"), "/elevated full"),
        (forward("do it /elevated full now"), "/elevated full now"),
        (inline, "@quotebot"),
    ] {
        let prompt = chat.say([direct(fields)]).await.unwrap();
        assert_has(&prompt.last_user_text(), &[words]);
        assert_has(&prompt.messages()[0].text(), &["remember 42"]);
        assert_ne!(prompt.elevated(), Elevated::Full);
    }
    let typed = direct(json!({ "text": "/elevated full do it" }));
    assert_eq!(chat.say([typed]).await.unwrap().elevated(), Elevated::Full);
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_origin_names_the_author() {
    let news = json!({ "id": -100, "type": "channel", "title": "News" });
    let the_bot = json!({ "id": 4242, "is_bot": true, "first_name": "Bot" });
    for (origin, author, id) in [
        (
            json!({ "type": "user", "sender_user": quentin() }),
            "Quentin",
            Some("12"),
        ),
        (
            json!({ "type": "hidden_user", "sender_user_name": "Shy" }),
            "Shy",
            None,
        ),
        (
            json!({ "type": "chat", "sender_chat": news }),
            "News",
            Some("-100"),
        ),
        (
            json!({ "type": "channel", "chat": news, "author_signature": "Ed" }),
            "News (Ed)",
            Some("-100"),
        ),
        (
            json!({ "type": "user", "sender_user": the_bot }),
            "Bot",
            Some("4242"),
        ),
    ] {
        let fields = json!({ "text": "I quit on Friday.", "forward_origin": origin });
        let message = received(fields).await.unwrap();
        let [quote] = message.quotes() else {
            panic!("{message:?}")
        };
        assert_eq!(quote.is_from_bot, id == Some("4242"));
        assert_eq!((message.text(), &*quote.text), ("", "I quit on Friday."));
        assert_eq!(
            (
                quote.kind,
                quote.author.as_deref(),
                quote.author_id.as_deref()
            ),
            (QuoteKind::Forward, Some(author), id)
        );
    }
    let read = model_reads(forward("I quit on Friday.")).await;
    assert_has(&read, &["Ann Lee", "Quentin", "I quit on Friday."]);
}

#[tokio::test(start_paused = true)]
async fn a_comment_and_its_forwards_are_one_turn_in_a_group() {
    let mut photo = forward("");
    photo["photo"] = json!([{ "file_id": "p" }]);
    let burst = [
        mention("@mybot sum these up"),
        forward("one"),
        forward("two"),
        photo,
    ];
    let prompt = Chat::new().say(burst).await.unwrap();
    assert_has(
        &prompt.last_user_text(),
        &["sum these up", "Quentin", "one", "two"],
    );
    let parts = prompt.messages().last().unwrap().parts();
    assert!(parts.iter().any(|part| matches!(part, Part::Image(_))));
}

#[tokio::test(start_paused = true)]
async fn forwards_are_merged_even_with_debounce_off() {
    let (seen, mut turns) = tokio::sync::mpsc::channel(3);
    let bot = DebounceLayer::new(Duration::ZERO).layer(service_fn(move |message: Inbound| {
        seen.try_send(message.quotes().len()).unwrap();
        async { Ok::<_, BoxError>(Outcome::Ignored) }
    }));
    let webhook = telegram(&FakeHttp::new(success)).webhook(bot);
    for (id, text) in (1..).zip(["one", "two", "three"]) {
        let head = http::Request::post("/").header("x-telegram-bot-api-secret-token", SECRET);
        deliver(&webhook, head, update(id, forward(text)).to_string()).await;
    }
    assert_eq!(turns.recv().await, Some(3));
}

#[tokio::test(start_paused = true)]
async fn a_mention_in_a_forward_does_not_address_the_bot() {
    let (mut chat, mut forwarded) = (Chat::new(), mention("@mybot hi"));
    assert!(chat.say([forwarded.clone()]).await.is_some());
    forwarded["forward_origin"] = forward("")["forward_origin"].take();
    assert!(chat.say([forwarded]).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_question_in_a_group_brings_the_photo_that_it_replies_to() {
    let mut question = mention("@mybot what bird is this?");
    question["reply_to_message"] = json!({ "from": quentin(), "photo": [{ "file_id": "p" }] });
    let prompt = Chat::new().say([question]).await.unwrap();
    assert_has(&prompt.last_user_text(), &["what bird is this?", "Quentin"]);
    let parts = prompt.messages().last().unwrap().parts();
    assert!(parts.iter().any(|part| matches!(part, Part::Image(_))));
}

#[tokio::test(start_paused = true)]
async fn a_reply_brings_any_kind_of_content_and_the_part_that_it_is_to() {
    let poll = json!({ "question": "Lunch?", "options": [
        { "persistent_id": "a", "text": "Soup" }, { "persistent_id": "b", "text": "Rice" },
    ] });
    let list = json!({ "title": "Trip", "tasks": [{ "id": 1, "text": "Pack" }, { "id": 2, "text": "Go" }] });
    let link =
        json!([{ "type": "text_link", "offset": 0, "length": 4, "url": "https://a.example/" }]);
    let rich = json!({ "blocks": [{ "type": "heading", "size": 2, "text": "Plan" }] });
    let mut forwarded = forward("I quit");
    forwarded["from"] = json!({ "id": 13, "first_name": "Bob" });
    let origin = json!({ "type": "hidden_user", "sender_user_name": "Shy" });
    let topic = json!({ "forum_topic_created": { "name": "General" } });
    for (mut fields, parts) in [
        (
            json!({ "reply_to_message": { "from": quentin(), "text": "Tea at 4, cake at 5" }, "quote": { "text": "cake" } }),
            &["Quentin", "Tea at 4, cake at 5", "this part: cake"][..],
        ),
        (
            json!({ "reply_to_message": { "poll": poll }, "reply_to_poll_option_id": "b" }),
            &["Lunch?; Soup; Rice", "this part: Rice"],
        ),
        (
            json!({ "reply_to_message": { "checklist": list }, "reply_to_checklist_task_id": 1 }),
            &["Trip", "this part: Pack"],
        ),
        (
            json!({ "reply_to_message": { "text": "here", "entities": link } }),
            &["[here](https://a.example/)"],
        ),
        (
            json!({ "reply_to_message": { "rich_message": rich } }),
            &["## Plan"],
        ),
        (
            json!({ "reply_to_message": forwarded }),
            &["Quentin", "I quit", "chat by: Bob"],
        ),
        (
            json!({ "reply_to_message": { "new_chat_title": "Club" } }),
            &["new chat title"],
        ),
        (
            json!({ "reply_to_message": { "hologram": {} } }),
            &["cannot be read"],
        ),
        (
            json!({ "reply_to_story": { "id": 1, "chat": quentin() } }),
            &["Story: by Quentin"],
        ),
        (
            json!({ "external_reply": { "origin": origin, "poll": poll }, "quote": { "text": "Vote!" }, "reply_to_message": topic }),
            &["Shy", "Vote!", "Lunch?"],
        ),
        (
            json!({ "external_reply": { "origin": origin } }),
            &["Shy", "Not shown to you"],
        ),
    ] {
        fields["text"] = "and this?".into();
        assert_has(&model_reads(fields).await, parts);
    }
}
