use std::time::Duration;

use tower::{Layer, ServiceExt};
use tower_reply::{
    ChunkLayer, Delivery, Outbound, Turn,
    message::{Action, Button, Choices, Event, Lines},
};

use super::{sink::WhatsAppPlatform, *};
use crate::buttons::{Place, Taps, approval, numbered, question};

impl Taps for WhatsAppPlatform {
    const PLACES: &[Place] = &[Place::Direct];
    const LONGEST_LABEL: usize = 20;
    const LONGEST_PAYLOAD: usize = 100;

    fn buttons(sent: &Recorded) -> Vec<(String, Value)> {
        let action = sent.json()["interactive"]["action"].take();
        let list = |it: &Value| it.as_array().cloned().unwrap_or_default();
        let replies = list(&action["buttons"])
            .into_iter()
            .map(|it| it["reply"].clone());
        let all = replies.chain(list(&action["sections"][0]["rows"]));
        all.map(|it| (it["title"].as_str().unwrap().into(), it))
            .collect()
    }

    fn typed(_: Place, text: &str) -> Value {
        with(
            text_message("wamid.A", text),
            "from_user_id",
            "US.1349".into(),
        )
    }

    fn tap(_: Place, sent: &Recorded, button: &Value, serial: u32) -> Value {
        let kind = format!(
            "{}_reply",
            sent.json()["interactive"]["type"].as_str().unwrap()
        );
        let content = json!({ "type": kind, &kind: button });
        let tap = message(&format!("wamid.{serial}"), "interactive", content);
        let tap = with(
            tap,
            "context",
            json!({ "from": "15550001", "id": "wamid.out" }),
        );
        with(tap, "from_user_id", "US.1349".into())
    }

    async fn receive(event: Value) -> Vec<Inbound> {
        receive(
            &whatsapp(&FakeHttp::new(success)),
            [change("messages", [event])],
        )
        .await
    }
}

button_conformance!(WhatsAppPlatform);

async fn sent(chat: &str, action: Action) -> Recorded {
    let (http, turn) = (FakeHttp::new(success), Turn::new());
    turn.insert(Lines::new().with("list_button", "เลือก"));
    let whatsapp = whatsapp(&http);
    let piece = Outbound::new(whatsapp.address(chat), action).with_turn(turn);
    whatsapp.sink().oneshot(piece).await.unwrap();
    http.requests().remove(0)
}

#[tokio::test(start_paused = true)]
async fn three_are_reply_buttons_and_more_are_a_list_that_shows_long_labels() {
    let few = sent("15550002", question(numbered(3))).await.json();
    assert!(few["type"] == "interactive" && few["interactive"]["type"] == "button");
    assert_eq!(few["interactive"]["action"]["buttons"][0]["type"], "reply");

    let label = "A double room with a view of the river";
    let long = [
        Button::new(label, "7"),
        Button::new("x".repeat(500), "p".repeat(100)),
    ];
    let list = sent("15550002", question(numbered(2).chain(long))).await;
    assert_eq!(list.json()["interactive"]["type"], "list");
    assert_eq!(list.json()["interactive"]["action"]["button"], "เลือก");
    let rows = WhatsAppPlatform::buttons(&list);
    assert!(rows[0].1["description"].is_null() && rows[2].1["description"] == label);
    for (key, most) in [("id", 200), ("title", 24), ("description", 72)] {
        assert!(rows[3].1[key].as_str().unwrap().chars().count() <= most);
    }
    let tap = WhatsAppPlatform::tap(Place::Direct, &list, &rows[2].1, 1);
    assert_eq!(WhatsAppPlatform::receive(tap).await[0].text(), label);
}

#[tokio::test(start_paused = true)]
async fn a_group_gets_the_labels_as_text_and_can_type_its_answer() {
    let sent = sent("Y2FwaV9ncm91cA", question(numbered(2))).await.json();
    assert_eq!(sent["text"]["body"], "Book it?\n\n1. Room 1\n2. Room 2");
    let typed = with(
        text_message("a", "/approve k7"),
        "group_id",
        "Y2FwaV9ncm91cA".into(),
    );
    let [message] = WhatsAppPlatform::receive(typed).await.try_into().unwrap();
    assert!(message.is_group() && message.command().unwrap().is("approve"));
}

#[tokio::test(start_paused = true)]
async fn buttons_that_others_made_are_taps_that_are_described() {
    let reply = json!({ "type": "button_reply", "button_reply": { "id": "y", "title": "Yes" } });
    for (kind, content) in [
        ("button", json!({ "text": "Yes", "payload": "y" })),
        ("interactive", reply),
    ] {
        let [tap] = WhatsAppPlatform::receive(message("a", kind, content))
            .await
            .try_into()
            .unwrap();
        assert_eq!(
            (tap.tapped(), tap.text()),
            (Some("y"), "[Tapped a button: Yes; data: y]")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_that_is_reported_failed_is_sent_again_with_its_buttons() {
    let (http, bot) = (FakeHttp::new(success), Recorder::default());
    let whatsapp = whatsapp(&http);
    let webhook = whatsapp.webhook(bot.intake());
    let piece = Outbound::new(whatsapp.address("15550002"), question(approval()));
    whatsapp
        .sink()
        .oneshot(piece.with_reply_to("wamid.A"))
        .await
        .unwrap();
    let failed = json!({ "id": "wamid.out", "status": "failed", "errors": [{ "code": 131_016 }] });
    let body = notification([change("statuses", [failed])]);
    deliver(&webhook, signed_with(SECRET, &body), body).await;
    tokio::time::sleep(Duration::from_secs(600)).await;
    let [first, second] = http.requests().try_into().unwrap();
    assert_eq!(first.json()["context"]["message_id"], "wamid.A");
    assert_eq!(first.json(), second.json());
}

#[tokio::test(start_paused = true)]
async fn a_group_gets_the_fallback_of_its_choices() {
    let http = FakeHttp::new(success);
    let whatsapp = whatsapp(&http);
    let choices = Choices::new("Book it?", approval()).with_fallback("Say yes.");
    let reply = tower_reply::Reply::from_events([Event::Buttons(choices.into())]);
    let sink = ChunkLayer::new(whatsapp.format()).layer(whatsapp.sink());
    let delivery = Delivery::new(whatsapp.address("Y2FwaV9ncm91cA"), reply);
    sink.oneshot(delivery).await.unwrap();
    let [sent] = http.requests().try_into().unwrap();
    assert_eq!(sent.json()["text"]["body"], "Say yes.");
}
