use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower::{ServiceExt, service_fn};
use tower_reply::{
    Inbound, Outbound,
    channel::{Intake, Webhook, slack::Slack},
    message::{Action, Overloaded, Text},
};

use super::{
    SECRET,
    bot::{Bot, workspace},
    callback, refusal, slack,
    socket_mode::{envelope, greet, listen},
    success,
    webhook::{post, signed},
};
use crate::{
    buttons::{Place, Taps, approval},
    support::{FakeHttp, Recorded, Recorder, Reply, deliver, unwilling_bots},
};

const START: &str = "1700000000.000200";
const OWN_TS: &str = "1700000001.000100";

impl Taps for Slack {
    const PLACES: &[Place] = &[Place::Direct, Place::Group, Place::Thread];
    const LONGEST_LABEL: usize = 75;
    const LONGEST_PAYLOAD: usize = 2_000;

    fn buttons(sent: &Recorded) -> Vec<(String, Value)> {
        let elements = sent.json()["blocks"][1]["elements"].clone();
        let elements: Vec<Value> = serde_json::from_value(elements).unwrap_or_default();
        let labelled = |it: Value| (it["text"]["text"].as_str().unwrap().into(), it);
        elements.into_iter().map(labelled).collect()
    }

    fn typed(place: Place, text: &str) -> Value {
        let mut fields = match place {
            Place::Direct => json!({ "channel": "D1", "channel_type": "im" }),
            Place::Group => json!({}),
            Place::Thread => json!({ "thread_ts": "1690000000.000100" }),
        };
        fields["text"] = text.replace("{bot}", "<@UBOT>").into();
        callback(fields)
    }

    fn tap(_: Place, sent: &Recorded, button: &Value, serial: u32) -> Value {
        under(&sent.json(), button, serial)
    }

    async fn receive(event: Value) -> Vec<Inbound> {
        let bot = Recorder::default();
        let webhook = slack(FakeHttp::new(success)).webhook(bot.intake());
        let status = match event["type"] == "event_callback" {
            true => post(&webhook, event).await,
            false => post_form(&webhook, SECRET, &event).await,
        };
        assert_eq!(status, 200);
        bot.take()
    }

    fn command(_: Place, line: &str) -> String {
        format!("{{bot}} {line}")
    }
}

button_conformance!(Slack);

fn under(sent: &Value, button: &Value, serial: u32) -> Value {
    let mut action = button.clone();
    action["action_ts"] = format!("1700000002.{serial:06}").into();
    json!({
        "type": "block_actions", "user": { "id": "U1", "username": "ann" }, "trigger_id": format!("t.{serial}"),
        "container": { "type": "message", "message_ts": OWN_TS, "channel_id": sent["channel"] },
        "channel": { "id": sent["channel"] }, "actions": [action],
        "message": { "user": "UBOT", "bot_id": "B1", "ts": OWN_TS, "thread_ts": sent["thread_ts"] },
        "response_url": "https://hooks.slack.com/actions/T1/1/the-key",
    })
}

fn tap() -> Value {
    let button =
        json!({ "type": "button", "text": { "text": "Bed &amp; board" }, "value": "room:7" });
    under(&json!({ "channel": "C1", "thread_ts": START }), &button, 1)
}

async fn post_form(webhook: &Webhook, secret: &str, payload: &Value) -> u16 {
    let body = format!(
        "payload={}",
        utf8_percent_encode(&payload.to_string(), NON_ALPHANUMERIC)
    );
    let head = signed(secret, 0, &body).header("content-type", "application/x-www-form-urlencoded");
    deliver(webhook, head, body).await.0
}

#[tokio::test(start_paused = true)]
async fn a_tap_is_acknowledged_in_time_whatever_the_bot_does() {
    for intake in unwilling_bots() {
        let (http, start) = (FakeHttp::new(success), Instant::now());
        let webhook = slack(http.clone()).webhook(intake.clone());
        assert_eq!(post_form(&webhook, "another secret", &tap()).await, 401);
        assert_eq!(post_form(&webhook, SECRET, &tap()).await, 200);
        assert!(start.elapsed() <= Duration::from_secs(2));

        let (mut sockets, ..) = listen(&http, intake);
        let (mut peer, start) = (greet(&mut sockets).await, Instant::now());
        peer.send(envelope("e1", "events_api", callback(json!({}))))
            .await;
        peer.send(envelope("e2", "interactive", tap())).await;
        assert_eq!(peer.next().await, Ok(json!({ "envelope_id": "e2" })));
        assert_eq!(start.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn an_acknowledged_tap_outlasts_an_outage_and_arrives_once() {
    let (taken, mut taps) = tokio::sync::mpsc::unbounded_channel();
    let back = Instant::now() + Duration::from_secs(60);
    let intake = Intake::new(service_fn(move |tap: Inbound| {
        let is_taken = Instant::now() >= back && taken.send(tap).is_ok();
        async move {
            is_taken
                .then_some(())
                .ok_or(Overloaded::new("the store", 0))
        }
    }));
    let http = FakeHttp::new(success);
    post_form(&slack(http.clone()).webhook(intake.clone()), SECRET, &tap()).await;
    let (mut sockets, ..) = listen(&http, intake);
    let mut peer = greet(&mut sockets).await;
    peer.send(envelope("e1", "interactive", tap())).await;
    peer.next().await.unwrap();
    let more = tokio::time::timeout(Duration::from_secs(400), peer.next()).await;
    assert!(more.is_err(), "{more:?}");
    for _ in ["webhook", "socket"] {
        let tap = taps.try_recv().unwrap();
        assert_eq!((tap.tapped(), tap.text()), (Some("room:7"), "Bed & board"));
    }
    assert!(taps.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_taps_that_wait_are_bounded_in_number_and_in_time() {
    let full = Recorder::default().intake().with_max_in_flight(0);
    let (webhook, tap) = (slack(FakeHttp::new(success)).webhook(full), tap());
    let posts = (0..257).map(|_| post_form(&webhook, SECRET, &tap));
    let statuses = futures::future::join_all(posts).await;
    assert_eq!(statuses, [[200].repeat(256), vec![503]].concat());
    sleep(Duration::from_secs(300)).await;
    assert_eq!(post_form(&webhook, SECRET, &tap).await, 200);
}

#[tokio::test(start_paused = true)]
async fn a_question_that_got_replies_is_still_in_no_thread_and_a_private_one_keeps_its_thread() {
    let mut replied_to = tap();
    replied_to["message"]["thread_ts"] = OWN_TS.into();
    let mut private = tap();
    private["container"]["thread_ts"] = private["message"].take()["thread_ts"].take();
    for (payload, thread) in [(replied_to, None), (private, Some(START))] {
        assert_eq!(Slack::receive(payload).await[0].address().thread(), thread);
    }
}

#[tokio::test(start_paused = true)]
async fn other_interactions_start_no_turn() {
    let changed = |pointer: &str, value| {
        let mut payload = tap();
        *payload.pointer_mut(pointer).unwrap() = value;
        payload
    };
    let mut in_a_view = changed("/container", json!({ "type": "view" }));
    in_a_view["channel"].take();
    for payload in [
        changed("/type", json!("view_submission")),
        changed("/actions/0/type", json!("static_select")),
        changed("/actions", json!([])),
        in_a_view,
    ] {
        assert!(Slack::receive(payload).await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_tap_is_answered_in_its_thread_and_never_in_place_of_its_buttons() {
    for is_member in [true, false] {
        let bot = Bot::new(move |request| match request.uri.path() {
            "/api/chat.postMessage" if !is_member => refusal("not_in_channel"),
            _ if request.is("/the-key") => Reply::bytes(200, "ok"),
            _ => workspace(request),
        });
        assert_eq!(post_form(&bot.webhook, SECRET, &tap()).await, 200);
        sleep(Duration::from_secs(20)).await;
        assert!(
            bot.model.prompts()[0]
                .last_user_text()
                .contains("Bed & board")
        );
        let path = if is_member {
            "chat.postMessage"
        } else {
            "/the-key"
        };
        let [reply] = bot.http.requests_to(path).try_into().unwrap();
        assert_eq!(reply.json()["thread_ts"], START);
        assert!(is_member || reply.json()["replace_original"] == false);
    }
}

#[tokio::test(start_paused = true)]
async fn the_text_above_buttons_is_shown_whole_and_pings_nobody() {
    let http = FakeHttp::new(success);
    let (slack, text) = (slack(http.clone()), Text::new("<!channel> @here"));
    let (address, buttons) = (slack.address("C1").await.unwrap(), approval().into());
    let piece = Outbound::new(address, Action::Buttons { text, buttons });
    slack.sink().oneshot(piece).await.unwrap();
    let sent = &http.requests_to("chat.postMessage")[0];
    let text = json!({ "type": "mrkdwn", "text": "&lt;!channel> @here", "verbatim": true });
    assert_eq!(sent.json()["text"], text["text"]);
    assert_eq!(
        sent.json()["blocks"][0],
        json!({ "type": "section", "text": text, "expand": true })
    );
    let buttons = Slack::buttons(sent);
    assert_ne!(buttons[0].1["action_id"], buttons[1].1["action_id"]);
}

#[tokio::test(start_paused = true)]
async fn a_tap_is_not_acknowledged_while_the_bot_shuts_down() {
    let (http, intake) = (FakeHttp::new(success), Recorder::default().intake());
    intake.drain().await;
    let webhook = slack(http.clone()).webhook(intake.clone());
    assert_eq!(post_form(&webhook, SECRET, &tap()).await, 503);

    let (mut sockets, ..) = listen(&http, intake);
    let mut peer = greet(&mut sockets).await;
    peer.send(envelope("e1", "interactive", tap())).await;
    let answer = tokio::time::timeout(Duration::from_secs(5), peer.next()).await;
    assert!(answer.is_err(), "{answer:?}");
}

#[tokio::test(start_paused = true)]
async fn commands_follow_a_mention_and_help_says_so() {
    for event in [Slack::typed(Place::Direct, "hi"), tap()] {
        let message = Slack::receive(event).await.remove(0);
        let expected = format!("@{} /deny k7", message.bot_name().unwrap());
        assert_eq!(message.command_text("deny k7"), expected);
    }
    let bot = Bot::new(workspace);
    post(&bot.webhook, Slack::typed(Place::Thread, "{bot} /help")).await;
    sleep(Duration::from_secs(20)).await;
    let help = bot.http.requests_to("chat.postMessage")[0].json()["text"].take();
    let mut rows = help.as_str().unwrap().lines().skip(1);
    assert!(
        rows.all(|row| row.starts_with('@')) && help.to_string().contains(" /stop"),
        "{help}"
    );
}
