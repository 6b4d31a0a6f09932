use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use tower_reply::message::{MediaKind, MediaSource};

use super::*;

fn offline() -> WhatsApp {
    whatsapp(&FakeHttp::new(success))
}

async fn read(message: Value) -> Inbound {
    let [message] = receive(&offline(), [change("messages", [message])])
        .await
        .try_into()
        .unwrap();
    message
}

#[tokio::test(start_paused = true)]
async fn the_handshake_echoes_the_challenge_only_for_the_verify_token() {
    let webhook = offline().webhook(Recorder::default().intake());
    for (mode, token, expected) in [
        ("subscribe", "the+verify%26token", (200, "11 58")),
        ("subscribe", "the+verify", (401, "Unauthorized")),
        ("subscribe", SECRET, (401, "Unauthorized")),
        ("unsubscribe", "the+verify%26token", (400, "Bad Request")),
    ] {
        let head = Request::get(format!(
            "/?hub.mode={mode}&hub.verify_token={token}&hub.challenge=11%2058"
        ));
        let (status, body) = deliver(&webhook, head, "").await;
        assert_eq!((status, str::from_utf8(&body).unwrap()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_app_secrets_signature_of_the_very_bytes_passes() {
    let (bot, body) = (
        Recorder::default(),
        notification([change("messages", [text_message("a", "é")])]),
    );
    let webhook = offline().webhook(bot.intake());
    for (head, body, status) in [
        (signed_with(VERIFY_TOKEN, &body), &*body, 401),
        (
            signed_with(SECRET, &body),
            &body.replace('é', "\\u00e9"),
            401,
        ),
        (
            Request::post("/").header("x-hub-signature-256", "sha256="),
            &body,
            401,
        ),
        (Request::post("/"), &body, 401),
        (Request::put("/"), &body, 405),
        (signed_with(SECRET, "{"), "{", 400),
        (signed_with(SECRET, "{}"), "{}", 200),
    ] {
        assert_eq!(deliver(&webhook, head, body.to_owned()).await.0, status);
    }
    assert!(bot.take().is_empty());
}

#[tokio::test(start_paused = true)]
async fn without_secrets_everything_is_refused() {
    let bare = WhatsApp::new(FakeHttp::new(success), "2002", TOKEN).unwrap();
    let webhook = bare.webhook(Recorder::default().intake());
    let handshake = Request::get("/?hub.mode=subscribe&hub.verify_token=&hub.challenge=1");
    assert_eq!(deliver(&webhook, handshake, "").await.0, 401);
    assert_eq!(deliver(&webhook, signed_with("", "{}"), "{}").await.0, 401);
}

#[tokio::test(start_paused = true)]
async fn every_entry_is_walked_and_what_starts_no_turn_is_ignored() {
    let ignored = ["reaction", "system", "request_welcome"]
        .map(|kind| message("x", kind, json!({ "body": "no" })));
    let mut other_number = change("messages", [text_message("x", "no")]);
    let mut other_field = other_number.clone();
    other_number["value"]["metadata"]["phone_number_id"] = "9".into();
    other_field["field"] = "history".into();
    let changes = [
        change(
            "messages",
            [text_message("a", "one"), json!(7), text_message("b", "two")],
        ),
        change("messages", ignored),
        other_number,
        other_field,
        change("messages", [text_message("c", "three")]),
    ];
    let messages = receive(&offline(), changes).await;
    assert_eq!(
        Vec::from_iter(messages.iter().map(Inbound::text)),
        ["one", "two", "three"]
    );
    let first = &messages[0];
    assert_eq!(first.address().to_string(), "whatsapp@2002:15550002");
    assert_eq!(
        (first.id(), first.sender().name(), first.is_group()),
        (Some("a"), Some("Ann"), false)
    );
    assert_eq!(
        first.sent_at(),
        Some(UNIX_EPOCH + Duration::from_secs(1_700_000_000))
    );
}

#[tokio::test(start_paused = true)]
async fn receipts_start_no_turn_and_a_failed_one_is_counted() {
    let whatsapp = offline();
    let receipts = ["sent", "delivered", "failed", "read"]
        .map(|status| json!({ "id": "wamid.out", "status": status }));
    let changes = [
        change("statuses", receipts),
        change("errors", [json!({ "code": 130_429 })]),
    ];
    assert!(receive(&whatsapp, changes).await.is_empty());
    assert_eq!(whatsapp.failed_receipts(), 1);
}

#[tokio::test(start_paused = true)]
async fn in_a_group_a_mention_or_a_quote_of_the_bot_is_noticed() {
    for (text, quoted, expected) in [
        ("hi @15550001!", "15550009", true),
        ("why", "15550001", true),
        ("hi @155500012", "15550009", false),
    ] {
        let mut message = text_message("a", text);
        message["group_id"] = "Y2FwaV9ncm91cA".into();
        message["context"] = json!({ "id": "wamid.old", "from": quoted });
        let message = read(message).await;
        assert_eq!(
            (message.address().chat(), message.sender().id()),
            ("Y2FwaV9ncm91cA", "15550002")
        );
        assert_eq!(
            (message.is_group(), message.mentions_bot()),
            (true, expected),
            "{text}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn someone_without_a_number_goes_by_their_user_id() {
    let message =
        json!({ "id": "a", "from_user_id": "US.1349", "type": "text", "text": { "body": "hi" } });
    assert_eq!(read(message).await.address().chat(), "US.1349");
}

#[tokio::test(start_paused = true)]
async fn buttons_places_and_contacts_are_words() {
    let contact = json!({ "name": { "formatted_name": "Bob" }, "phones": [{ "phone": "+1 555" }] });
    for (kind, content, expected) in [
        (
            "button",
            json!({ "text": "Yes", "payload": "y" }),
            "[Tapped a button: Yes; data: y]",
        ),
        (
            "interactive",
            json!({ "type": "list_reply", "list_reply": { "title": "Tea" } }),
            "[Tapped a button: Tea]",
        ),
        (
            "location",
            json!({ "name": "Pier", "latitude": 1.5, "longitude": 2 }),
            "[Location: Pier; 1.5, 2]",
        ),
        ("contacts", json!([contact]), "[Contact: Bob; +1 555]"),
    ] {
        assert_eq!(read(message("a", kind, content)).await.text(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn media_are_references_with_their_captions() {
    for (kind, media_type, expected) in [
        ("image", "image/jpeg", MediaKind::Image),
        ("document", "image/png", MediaKind::Image),
        ("document", "application/pdf", MediaKind::File),
        ("audio", "audio/ogg", MediaKind::Audio),
        ("sticker", "image/webp", MediaKind::Sticker),
    ] {
        let content = json!({ "id": "3003", "mime_type": media_type, "caption": "look" });
        let message = read(message("a", kind, content)).await;
        assert_eq!(message.is_in_album(), kind == "image");
        let file = &message.attachments()[0];
        assert_eq!(
            (message.text(), file.kind(), file.media_type()),
            ("look", expected, Some(media_type))
        );
        assert_eq!(*file.source(), MediaSource::Platform("3003".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_bot_cannot_take_is_not_acknowledged() {
    let webhook = offline().webhook(Recorder::default().intake().with_max_in_flight(0));
    let body = notification([change("messages", [text_message("a", "hi")])]);
    assert_eq!(
        deliver(&webhook, signed_with(SECRET, &body), body).await.0,
        503
    );
}

#[tokio::test(start_paused = true)]
async fn a_time_that_cannot_be_right_is_left_out() {
    let whatsapp = whatsapp(&FakeHttp::new(success));
    for seconds in ["-1", "0", "200000000000"] {
        let mut message = text_message("wamid.A", "hi");
        message["timestamp"] = seconds.into();
        let received = receive(&whatsapp, [change("messages", [message])]).await;
        assert_eq!(received[0].sent_at(), None, "{seconds}");
    }
}
