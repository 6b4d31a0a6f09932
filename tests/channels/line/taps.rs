use std::collections::HashSet;

use tower_reply::message::Button;

use super::{sink::LinePlatform, *};
use crate::buttons::{Place, Taps, approval, numbered, question};

impl Taps for LinePlatform {
    const PLACES: &[Place] = &[Place::Direct, Place::Group];
    const LONGEST_LABEL: usize = 20;
    const LONGEST_PAYLOAD: usize = 200;

    fn buttons(sent: &Recorded) -> Vec<(String, Value)> {
        let list = |it: &Value| it.as_array().cloned().unwrap_or_default();
        let messages = list(&sent.json()["messages"]).into_iter();
        let actions = messages.flat_map(|it| list(&it["template"]["actions"]));
        actions
            .map(|it| (it["label"].as_str().unwrap().into(), it))
            .collect()
    }

    fn typed(place: Place, text: &str) -> Value {
        let mut event = event(1_000, chat(place));
        event["message"]["text"] = text.into();
        event
    }

    fn tap(place: Place, _: &Recorded, action: &Value, serial: u32) -> Value {
        if action["type"] == "postback" {
            return postback(place, &action["data"], serial);
        }
        let mut event = event(serial, chat(place));
        event["message"]["text"] = action["text"].clone();
        event
    }

    async fn receive(event: Value) -> Vec<Inbound> {
        receive(&line(&FakeHttp::new(success)), [event]).await
    }
}

button_conformance!(LinePlatform);

fn chat(place: Place) -> &'static str {
    if place == Place::Direct { "U1" } else { "C1" }
}

/// LINE promises no sender with one in a group.
fn postback(place: Place, data: &Value, serial: u32) -> Value {
    let mut event = event(serial, chat(place));
    (event["type"], event["postback"]) = ("postback".into(), json!({ "data": data }));
    event["message"].take();
    if place != Place::Direct {
        event["source"]["userId"].take();
    }
    event
}

#[tokio::test(start_paused = true)]
async fn a_tap_that_names_nobody_is_nobodys() {
    let unnamed = |id, text| {
        let mut event = event(id, "C1");
        event["source"]["userId"].take();
        event["message"]["text"] = json!(text);
        event
    };
    let events = [
        unnamed(1, "book it"),
        unnamed(2, "Yes ⟦#approve:7⟧"),
        postback(Place::Group, &"approve:7".into(), 3),
        postback(Place::Group, &"approve:7".into(), 4),
    ];
    let received = receive(&line(&FakeHttp::new(success)), events).await;
    let senders = HashSet::<_>::from_iter(received.iter().map(|it| it.sender().id()));
    assert!(senders.len() == 4 && !senders.contains("U1"), "{senders:?}");
    assert!(
        received[1..]
            .iter()
            .all(|it| it.tapped() == Some("approve:7"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_rich_menus_button_is_a_tap_that_is_described() {
    let [tap] = LinePlatform::receive(postback(Place::Direct, &"room=12".into(), 1))
        .await
        .try_into()
        .unwrap();
    assert_eq!(
        (tap.tapped(), tap.text()),
        (Some("room=12"), "[Tapped a button: room=12]")
    );
}

#[tokio::test(start_paused = true)]
async fn all_buttons_go_with_their_text_on_one_reply_token_and_within_lines_limits() {
    for place in [Place::Direct, Place::Group] {
        let http = FakeHttp::new(success);
        let line = line(&http);
        receive(&line, [event(1, chat(place))]).await;
        let longest = Button::new("x".repeat(500), "p".repeat(200));
        let action = Action::Buttons {
            text: Text::new("😀".repeat(2_500)),
            buttons: numbered(15).chain([longest]).collect(),
        };
        let piece = Outbound::new(line.address(chat(place)), action);
        send(&line, piece.with_reply_to("1")).await.unwrap();

        let [reply] = http.requests().try_into().unwrap();
        let (body, units) = (reply.json(), |it: &Value| {
            it.as_str().unwrap().encode_utf16().count()
        });
        let [text, templates @ ..] = &body["messages"].as_array().unwrap()[..] else {
            panic!()
        };
        assert!(
            body["replyToken"] == "r1" && units(&text["text"]) == 5_000 && templates.len() == 4
        );
        assert_eq!(text["quoteToken"].is_string(), place == Place::Group);
        assert!(
            templates
                .iter()
                .all(|it| units(&it["altText"]) <= 400 && it["quoteToken"].is_null())
        );
        for (_, action) in LinePlatform::buttons(&reply) {
            assert!(units(action.get("data").unwrap_or(&action["text"])) <= 300);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tap_is_answered_on_its_own_reply_token_and_has_the_whole_label() {
    const LABEL: &str = "A double room with a view of the river";
    let http = FakeHttp::new(success);
    let (line, action) = (line(&http), question([Button::new(LABEL, "7")]));
    send(&line, Outbound::new(line.address("U1"), action))
        .await
        .unwrap();
    let [push] = http.requests().try_into().unwrap();
    assert!(push.headers.contains_key("x-line-retry-key"));
    let tap = LinePlatform::tap(Place::Direct, &push, &LinePlatform::buttons(&push)[0].1, 5);
    assert_eq!(receive(&line, [tap]).await[0].text(), LABEL);
    send(&line, text(&line, "U1")).await.unwrap();
    assert_eq!(http.requests_to("/reply")[0].json()["replyToken"], "r5");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs TOWER_REPLY_SPECS"]
async fn templates_and_their_actions_fit_the_spec() {
    let spec = crate::support::spec::load("line-messaging-api.openapi.json");
    // JSON Schema does not follow a discriminator.
    let assert_is = |kind: &str, value: &Value| {
        let mapping = &spec["components"]["schemas"][kind]["discriminator"]["mapping"];
        let schema = json!({ "$ref": mapping[value["type"].as_str().unwrap()] });
        crate::support::spec::assert_fits(&spec, &schema, value);
    };
    for chat in ["U1", "C1"] {
        let http = FakeHttp::new(success);
        let line = line(&http);
        send(
            &line,
            Outbound::new(line.address(chat), question(approval())),
        )
        .await
        .unwrap();
        let [sent] = http.requests().try_into().unwrap();
        assert_is("Template", &sent.json()["messages"][1]["template"]);
        for (_, action) in LinePlatform::buttons(&sent) {
            assert_is("Action", &action);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_forwarded_marker_is_from_who_forwards_it_as_a_command_would_be() {
    let sent = async |place, text| {
        LinePlatform::receive(LinePlatform::typed(place, text))
            .await
            .remove(0)
    };
    let marker = sent(Place::Group, "Yes ⟦#approve:7⟧").await;
    let command = sent(Place::Group, "/approve 7").await;
    assert_eq!(marker.tapped(), Some("approve:7"));
    assert_eq!(
        (marker.sender().id(), marker.address(), marker.trust()),
        (command.sender().id(), command.address(), command.trust())
    );
    assert_eq!(sent(Place::Direct, "Yes ⟦#approve:7⟧").await.tapped(), None);
}
