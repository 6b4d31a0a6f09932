use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use tower_reply::message::{Intent, MediaKind, MediaSource};

use super::*;

fn offline() -> Line {
    line(&FakeHttp::new(success))
}

fn saying(chat: &str, mut message: Value) -> Value {
    let mut event = event(1, chat);
    message["id"] = "1".into();
    event["message"] = message;
    event
}

#[tokio::test(start_paused = true)]
async fn the_official_signature_passes_and_no_other() {
    const BODY: &str = r#"{"destination":"U8e742f61d673b39c7fff3cecb7536ef0","events":[]}"#;
    const SIGNATURE: &str = "GhRKmvmHys4Pi8DxkF4+EayaH0OqtJtaZxgTD9fMDLs=";
    let webhook = offline().webhook(Recorder::default().intake());
    let with = |signature| Request::post("/").header("x-line-signature", signature);
    for (head, body, status) in [
        (with(SIGNATURE), BODY.to_owned(), 200),
        (with(SIGNATURE), format!("{BODY} "), 401),
        (with(&SIGNATURE[..40]), BODY.into(), 401),
        (with(""), BODY.into(), 401),
        (Request::post("/"), "not JSON".into(), 401),
        (signed("not JSON"), "not JSON".into(), 400),
        (signed("[]"), "[]".into(), 400),
        (Request::get("/"), String::new(), 405),
    ] {
        assert_eq!(
            deliver(&webhook, head, body.clone()).await.0,
            status,
            "{body}"
        );
    }

    let without_secret = Line::new(FakeHttp::new(success), TOKEN).unwrap();
    let webhook = without_secret.webhook(Recorder::default().intake());
    assert_eq!(deliver(&webhook, with(SIGNATURE), BODY).await.0, 401);
}

#[tokio::test(start_paused = true)]
async fn the_messages_of_one_body_arrive_in_order_and_other_events_are_ignored() {
    let changed = |field: &str, value: Value| {
        let mut event = event(9, "U1");
        event[field] = value;
        event
    };
    let events = [
        changed("type", "unfollow".into()),
        event(1, "U1"),
        changed("type", "messageEdited".into()),
        changed("mode", "standby".into()),
        changed("source", Value::Null),
        json!(7),
        event(2, "C1"),
    ];
    let [direct, group] = receive(&offline(), events).await.try_into().unwrap();
    assert_eq!(direct.address().to_string(), "line@Ubot:U1");
    assert_eq!(
        (direct.id(), direct.event_id(), direct.text()),
        (Some("1"), Some("e1"), "hi")
    );
    assert_eq!(
        direct.sent_at(),
        Some(UNIX_EPOCH + Duration::from_millis(1_700_000_000_123))
    );
    assert_eq!((group.address().chat(), group.sender().id()), ("C1", "U1"));
    assert_eq!(
        (direct.is_group(), group.is_group(), group.mentions_bot()),
        (false, true, false)
    );
}

#[tokio::test(start_paused = true)]
async fn a_room_member_without_an_id_stands_as_the_room() {
    let mut event = event(1, "U1");
    event["source"] = json!({ "type": "room", "roomId": "R1" });
    event["timestamp"] = i64::MAX.into();
    let message = receive(&offline(), [event]).await.remove(0);
    assert_eq!(
        (message.address().chat(), message.sender().id()),
        ("R1", "R1")
    );
    assert_eq!((message.is_group(), message.sent_at()), (true, None));
}

#[tokio::test(start_paused = true)]
async fn a_mention_or_a_quote_of_the_bot_is_noticed() {
    let line = offline();
    send(&line, text(&line, "C1")).await.unwrap();
    let mentioning = |text: &str, index: u64, is_self: bool| {
        let mentionee = json!({ "type": "user", "index": index, "length": 7, "isSelf": is_self });
        saying(
            "C1",
            json!({ "type": "text", "text": text, "mention": { "mentionees": [mentionee] } }),
        )
    };
    let quoting = |id: &str| {
        saying(
            "C1",
            json!({ "type": "text", "text": "why", "quotedMessageId": id }),
        )
    };
    let events = [
        mentioning("@My Bot /stop", 0, true),
        mentioning("😀 @My Bot", 3, true),
        mentioning("out of range", u64::MAX, true),
        quoting("900"),
        quoting("8"),
        mentioning("@Ann Li hi", 0, false),
    ];
    let messages = receive(&line, events).await;
    let mentions: Vec<_> = messages.iter().map(Inbound::mentions_bot).collect();
    assert_eq!(mentions, [true, true, true, true, false, false]);
    let quotes: Vec<_> = messages.iter().map(|it| it.quotes().len()).collect();
    assert_eq!(quotes, [0, 0, 0, 1, 1, 0]);
    assert!(!messages[3].quotes()[0].is_incomplete && messages[4].quotes()[0].is_incomplete);
    assert_eq!(messages[0].intent(), Intent::Stop);
    assert_eq!(messages[1].bot_name(), Some("My Bot"));
}

#[tokio::test(start_paused = true)]
async fn media_are_references_and_a_location_is_words() {
    use MediaKind::*;
    let sticker = json!({ "type": "sticker", "packageId": "4", "stickerId": "7", "keywords": ["hi", "wave"] });
    for (content, kind, reference, name) in [
        (
            json!({ "type": "image", "contentProvider": { "type": "line" } }),
            Image,
            "1",
            None,
        ),
        (
            json!({ "type": "audio", "duration": 900 }),
            Audio,
            "1",
            None,
        ),
        (json!({ "type": "video" }), Video, "1", None),
        (
            json!({ "type": "file", "fileName": "a.pdf" }),
            File,
            "1",
            Some("a.pdf"),
        ),
        (sticker, Sticker, "4/7", Some("hi, wave")),
    ] {
        let message = receive(&offline(), [saying("U1", content)]).await.remove(0);
        let file = &message.attachments()[0];
        assert_eq!((file.kind(), file.name()), (kind, name));
        assert_eq!(*file.source(), MediaSource::Platform(reference.into()));
    }
    let place = json!({ "type": "location", "title": "Pier", "latitude": 13.5, "longitude": 100 });
    let messages = receive(&offline(), [saying("U1", place)]).await;
    assert_eq!(messages[0].text(), "[Location: Pier; 13.5, 100]");
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_bot_cannot_take_is_not_acknowledged() {
    let webhook = offline().webhook(Recorder::default().intake().with_max_in_flight(0));
    let body = json!({ "events": [event(1, "U1")] }).to_string();
    assert_eq!(deliver(&webhook, signed(&body), body).await.0, 503);
}

#[tokio::test(start_paused = true)]
async fn a_time_that_cannot_be_right_is_left_out() {
    let line = line(&FakeHttp::new(success));
    for millis in [-1, 0, 200_000_000_000_000_i64] {
        let mut event = event(1, "U1");
        event["timestamp"] = millis.into();
        assert_eq!(receive(&line, [event]).await[0].sent_at(), None, "{millis}");
    }
}
