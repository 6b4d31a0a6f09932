use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{Request, request::Builder};
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_reply::{
    Inbound,
    channel::telegram::Telegram,
    message::{MediaKind, MediaSource, Quote},
};

use super::{SECRET, TOKEN, success, telegram, update};
use crate::support::{FakeHttp, Recorder, Reply, deliver};

fn signed(secret: &str) -> Builder {
    Request::post("/").header("x-telegram-bot-api-secret-token", secret)
}

async fn receive(fields: Value) -> Inbound {
    let bot = Recorder::default();
    let webhook = telegram(&FakeHttp::new(success)).webhook(bot.intake());
    assert_eq!(
        deliver(&webhook, signed(SECRET), update(7, fields).to_string())
            .await
            .0,
        200
    );
    bot.take_one()
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_request_gets_its_status() {
    let (http, bot) = (FakeHttp::new(success), Recorder::default());
    let webhook = telegram(&http).webhook(bot.intake());
    let good = update(1, json!({ "text": "hi" })).to_string();
    let huge = update(1, json!({ "text": "x".repeat(4 << 20) })).to_string();
    let edit = good.replace("\"message\"", "\"edited_message\"");
    for (head, body, status) in [
        (signed("wrong"), good.clone(), 401),
        (signed(&SECRET[1..]), huge.clone(), 401),
        (Request::post("/"), good.clone(), 401),
        (signed(SECRET).method("GET"), String::new(), 405),
        (
            signed(SECRET).header("content-length", huge.len()),
            huge.clone(),
            413,
        ),
        (signed(SECRET), huge, 413),
        (signed(SECRET), good[1..].into(), 400),
        (signed(SECRET), "[".repeat(100_000), 400),
        (signed(SECRET), "[]".into(), 400),
        (
            signed(SECRET),
            json!({ "update_id": 2, "something_new": {} }).to_string(),
            200,
        ),
        (
            signed(SECRET),
            json!({ "update_id": 3, "message": { "chat": 5 } }).to_string(),
            200,
        ),
        (
            signed(SECRET),
            update(4, json!({ "new_chat_title": "service message" })).to_string(),
            200,
        ),
        (signed(SECRET), edit.clone(), 200),
    ] {
        assert_eq!(
            deliver(&webhook, head, body.clone()).await.0,
            status,
            "{}",
            &body[..body.len().min(80)]
        );
    }
    assert!(bot.take().is_empty());

    deliver(
        &telegram(&http)
            .with_answer_edits(true)
            .webhook(bot.intake()),
        signed(SECRET),
        edit,
    )
    .await;
    assert_eq!(bot.take_one().text(), "hi");
    let full = telegram(&http).webhook(bot.intake().with_max_in_flight(0));
    assert_eq!(deliver(&full, signed(SECRET), good.clone()).await.0, 503);
    let without_secret = Telegram::new(http, TOKEN)
        .unwrap()
        .with_base_url("http://127.0.0.1:1")
        .unwrap()
        .webhook(bot.intake());
    assert_eq!(deliver(&without_secret, signed(""), good).await.0, 401);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_never_ends_times_out() {
    let webhook = telegram(&FakeHttp::new(success)).webhook(Recorder::default().intake());
    let body = axum::body::Body::from_stream(futures::stream::pending::<std::io::Result<Bytes>>());
    assert_eq!(
        webhook
            .oneshot(signed(SECRET).body(body).unwrap())
            .await
            .unwrap()
            .status(),
        408
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_keeps_its_ids_sender_time_and_topic() {
    let message = receive(
        json!({ "text": "hi", "message_thread_id": 5, "is_topic_message": true, "new_field": [] }),
    )
    .await;
    assert_eq!(
        message.address().to_string(),
        "telegram@4242:-1001234567890#5"
    );
    assert_eq!(
        (message.id(), message.event_id(), message.is_group()),
        (Some("42"), Some("7"), true)
    );
    assert_eq!(
        (message.sender().id(), message.sender().name()),
        ("11", Some("Ann Lee"))
    );
    assert_eq!(
        message.sent_at(),
        Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000))
    );

    let reply_thread =
        receive(json!({ "text": "hi", "message_thread_id": 5, "date": 1_700_000_000_000_u64 }))
            .await;
    assert_eq!(
        (reply_thread.address().thread(), reply_thread.sent_at()),
        (None, None)
    );
    let anonymous = json!({ "text": "hi", "from": { "id": 1, "is_bot": true }, "sender_chat": { "id": -100, "type": "supergroup", "title": "Club" } });
    let admin = receive(anonymous).await;
    assert_eq!(
        (admin.sender().id(), admin.sender().is_bot()),
        ("-100", false)
    );
}

#[tokio::test(start_paused = true)]
async fn mentions_are_found_by_utf16_offsets() {
    let entity = |kind, offset: u64, length: u64| json!([{ "type": kind, "offset": offset, "length": length, "user": { "id": 4242 } }]);
    let from_bot = json!({ "id": 4242, "is_bot": true, "first_name": "Bot" });
    for (fields, is_mention) in [
        (
            json!({ "text": "😀😀 @mybot hi", "entities": entity("mention", 5, 6) }),
            true,
        ),
        (
            json!({ "caption": "@MYBOT", "caption_entities": entity("mention", 0, 6), "photo": [{ "file_id": "p" }] }),
            true,
        ),
        (
            json!({ "text": "/new@mybot", "entities": entity("bot_command", 0, 10) }),
            true,
        ),
        (
            json!({ "text": "Bot, hi", "entities": entity("text_mention", 0, 3) }),
            true,
        ),
        (
            json!({ "text": "yes", "reply_to_message": { "from": from_bot, "text": "Tea?" } }),
            true,
        ),
        (
            json!({ "text": "yes", "reply_to_message": { "from": from_bot, "forum_topic_created": {} } }),
            false,
        ),
        (
            json!({ "text": "@mybot2", "entities": entity("mention", 0, 7) }),
            false,
        ),
        (
            json!({ "text": "@mybot", "entities": entity("code", 0, 6) }),
            false,
        ),
        (
            json!({ "text": "@mybot", "entities": entity("mention", 3, u64::MAX) }),
            false,
        ),
    ] {
        assert_eq!(
            receive(fields.clone()).await.mentions_bot(),
            is_mention,
            "{fields}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn media_and_quotes_come_along() {
    let quoted = json!({ "from": { "id": 12, "first_name": "Bob" }, "text": "earlier" });
    let message = receive(json!({ "caption": "look", "photo": [{ "file_id": "small" }, { "file_id": "large" }], "reply_to_message": quoted })).await;
    assert_eq!(
        (message.text(), message.quotes()),
        (
            "look",
            &[Quote::new(Some("Bob".into()), "earlier").with_author_id("12")][..]
        )
    );
    assert_eq!(
        message.attachments()[0].source(),
        &MediaSource::Platform("large".into())
    );

    let voice = receive(json!({ "voice": { "file_id": "v", "mime_type": "audio/ogg" } })).await;
    assert_eq!(
        (voice.text(), voice.attachments()[0].kind()),
        ("", MediaKind::Audio)
    );
}

#[tokio::test(start_paused = true)]
async fn a_possible_mention_is_redelivered_while_the_bots_name_is_unknown() {
    let mut outage = Some(Reply::Hang);
    let (http, bot) = (
        FakeHttp::new(move |request| outage.take().unwrap_or_else(|| success(request))),
        Recorder::default(),
    );
    let webhook = telegram(&http).webhook(bot.intake());
    let body = update(1, json!({ "text": "@mybot hi" })).to_string();
    for status in [503, 200, 200] {
        assert_eq!(
            deliver(&webhook, signed(SECRET), body.clone()).await.0,
            status
        );
    }
    assert_eq!(
        (http.requests().len(), bot.take()[0].bot_name()),
        (2, Some("MyBot"))
    );
}

#[tokio::test(start_paused = true)]
async fn code_gets_back_the_backticks_that_telegram_took() {
    let code =
        |offset: u64, length: u64| json!({ "type": "code", "offset": offset, "length": length });
    let pre = |offset: u64, length: u64, language: &str| json!({ "type": "pre", "offset": offset, "length": length, "language": language });
    for (text, entities, expected) in [
        (
            "/new is what?",
            json!([code(0, 4)]),
            "`\u{2060}/new` is what?",
        ),
        (
            "😀 cmd /v on or x",
            json!([code(3, 9), code(16, 1)]),
            "😀 `cmd \u{2060}/v on` or `x`",
        ),
        ("`a`", json!([code(0, 3)]), "`` `a` ``"),
        (
            "run cmd /v on now",
            json!([pre(4, 9, "bat")]),
            "run \n```bat\ncmd \u{2060}/v on\n```\n now",
        ),
        ("a\n```\n", json!([pre(0, 6, "`\n")]), "````\na\n```\n````"),
        // Half of a character, past the end, empty, and inside the one before.
        (
            "😀 ab",
            json!([
                code(1, 2),
                code(3, u64::MAX),
                code(3, 0),
                code(3, 2),
                code(4, 1)
            ]),
            "😀 `ab`",
        ),
    ] {
        let message = receive(json!({ "text": text, "entities": entities })).await;
        assert_eq!(message.text(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_location_and_a_contact_are_described() {
    let location = json!({ "latitude": 13.5, "longitude": 100.25 });
    let venue = json!({ "location": location, "title": "Cafe", "address": "1 Road" });
    let contact = json!({ "phone_number": "+1555", "first_name": "Bob", "last_name": "Ray" });
    for (fields, text) in [
        (json!({ "location": location }), "[Location: 13.5, 100.25]"),
        (
            json!({ "location": location, "venue": venue }),
            "[Location: Cafe; 1 Road; 13.5, 100.25]",
        ),
        (json!({ "contact": contact }), "[Contact: Bob Ray; +1555]"),
    ] {
        assert_eq!(receive(fields).await.text(), text);
    }
}

#[tokio::test(start_paused = true)]
async fn a_live_location_that_moves_starts_no_turn() {
    let bot = Recorder::default();
    let telegram = telegram(&FakeHttp::new(success)).with_answer_edits(true);
    let moved =
        json!({ "edit_date": 1_700_000_060, "location": { "latitude": 1, "longitude": 2 } });
    let body = update(1, moved).to_string();
    let body = body.replace("\"message\"", "\"edited_message\"");
    let (status, _) = deliver(&telegram.webhook(bot.intake()), signed(SECRET), body).await;
    assert_eq!((status, bot.take().len()), (200, 0));
}

#[tokio::test(start_paused = true)]
async fn a_file_path_cannot_climb_in_any_spelling() {
    for path in ["../x", "%2e%2e/x", "a/..%2fx"] {
        let http = FakeHttp::new(move |_| super::ok(json!({ "file_path": path })));
        let downloader = telegram(&http).downloader();
        downloader.fetch("id", 100).await.unwrap_err();
        assert_eq!(http.requests().len(), 1, "{path}");
    }
}
