use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt};
use tower_reply::{
    AccessLayer, DefaultStack, Inbound, Outbound, PerRequestRetryLayer,
    channel::Webhook,
    message::{Action, Button, Text},
    testing::ScriptedModel,
};

use super::{SECRET, ok, refusal, sink::BotApi, success, telegram, update};
use crate::{
    buttons::{Place, Taps, approval, numbered, question},
    support::{FakeHttp, Recorded, Recorder, Reply, deliver, spec, unwilling_bots},
};

const ANSWER: &str = "/answerCallbackQuery";

impl Taps for BotApi {
    const PLACES: &[Place] = &[Place::Direct, Place::Group, Place::Thread];
    const LONGEST_LABEL: usize = 64;
    const LONGEST_PAYLOAD: usize = 64;

    fn buttons(sent: &Recorded) -> Vec<(String, Value)> {
        let rows = sent.json()["reply_markup"]["inline_keyboard"].take();
        let rows: Vec<Vec<Value>> = serde_json::from_value(rows).unwrap_or_default();
        let keys = rows.into_iter().flatten();
        keys.map(|key| (key["text"].as_str().unwrap().into(), key))
            .collect()
    }

    fn typed(place: Place, text: &str) -> Value {
        let mut fields = match place {
            Place::Direct => json!({ "chat": { "id": 11, "type": "private" } }),
            // A reply has a thread's id, though it is in no topic.
            Place::Group => json!({ "message_thread_id": 40 }),
            Place::Thread => json!({ "message_thread_id": 5, "is_topic_message": true }),
        };
        fields["text"] = text.into();
        update(1_000, fields)
    }

    fn tap(place: Place, sent: &Recorded, button: &Value, serial: u32) -> Value {
        under(
            place,
            &sent.json()["reply_markup"],
            &button["callback_data"],
            serial,
        )
    }

    async fn receive(event: Value) -> Vec<Inbound> {
        let bot = Recorder::default();
        let webhook = telegram(&FakeHttp::new(success)).webhook(bot.intake());
        assert_eq!(post(&webhook, &event).await, 200);
        bot.take()
    }

    fn command(place: Place, line: &str) -> String {
        let (name, code) = line.split_once(' ').unwrap_or((line, ""));
        match place {
            Place::Direct => line.into(),
            _ => format!("{name}@MyBot {code}"),
        }
    }
}

button_conformance!(BotApi);

fn under(place: Place, markup: &Value, data: &Value, serial: u32) -> Value {
    let mut message = BotApi::typed(place, "Book it?")["message"].take();
    let bot = json!({ "id": 4242, "is_bot": true, "first_name": "Bot" });
    let ann = std::mem::replace(&mut message["from"], bot);
    message["reply_markup"] = markup.clone();
    json!({ "update_id": serial, "callback_query": {
        "id": format!("q{serial}"), "from": ann, "chat_instance": "1", "message": message, "data": data,
    } })
}

fn tap(place: Place, serial: u32) -> Value {
    let markup = json!({ "inline_keyboard": [[{ "text": "Suite", "callback_data": "room:7" }]] });
    under(place, &markup, &"room:7".into(), serial)
}

async fn post(webhook: &Webhook, update: &Value) -> u16 {
    let head = http::Request::post("/").header("x-telegram-bot-api-secret-token", SECRET);
    let status = deliver(webhook, head, update.to_string()).await.0;
    sleep(Duration::from_millis(1)).await;
    status
}

#[tokio::test(start_paused = true)]
async fn a_tap_is_answered_at_once_but_its_200_waits_for_the_bot() {
    for intake in unwilling_bots() {
        let (http, start) = (FakeHttp::new(success), Instant::now());
        let (webhook, tap) = (telegram(&http).webhook(intake), tap(Place::Direct, 1));
        for _ in 0..2 {
            let status = timeout(Duration::from_secs(60), post(&webhook, &tap)).await;
            assert_ne!(status, Ok(200));
        }
        let [answer] = http.requests().try_into().unwrap();
        assert!(answer.is(ANSWER) && answer.at == start);
        assert_eq!(answer.json(), json!({ "callback_query_id": "q1" }));
    }
}

#[tokio::test(start_paused = true)]
async fn answers_that_hang_hold_up_no_tap_and_are_bounded() {
    let (http, bot) = (FakeHttp::new(|_| Reply::Hang), Recorder::default());
    let (webhook, start) = (telegram(&http).webhook(bot.intake()), Instant::now());
    for serial in 0..300 {
        assert_eq!(post(&webhook, &tap(Place::Direct, serial)).await, 200);
    }
    assert!(start.elapsed() < Duration::from_secs(1));
    assert_eq!((bot.take().len(), http.requests().len()), (300, 256));
    sleep(Duration::from_secs(11)).await;
    post(&webhook, &tap(Place::Direct, 300)).await;
    assert_eq!(http.requests().len(), 257);
}

#[tokio::test(start_paused = true)]
async fn a_poller_answers_taps_behind_a_message_that_the_bot_does_not_take() {
    for intake in unwilling_bots() {
        let later = Instant::now() + Duration::from_secs(100);
        let http = FakeHttp::new(move |request| {
            let mut waiting = vec![
                BotApi::typed(Place::Direct, "hi"),
                tap(Place::Direct, 1_001),
            ];
            waiting.extend((request.at >= later).then(|| tap(Place::Direct, 1_002)));
            ok(if request.is(ANSWER) {
                true.into()
            } else {
                waiting.into()
            })
        });
        let (start, listening) = (Instant::now(), telegram(&http).listen(intake));
        timeout(Duration::from_secs(200), listening)
            .await
            .unwrap_err();
        let [first, second] = http.requests_to(ANSWER).try_into().unwrap();
        assert!(first.at == start && second.at - later <= Duration::from_secs(3));
        for poll in http.requests_to("/getUpdates").iter().map(Recorded::json) {
            assert!(poll["offset"].is_null());
            assert_eq!(poll["allowed_updates"][2], "callback_query");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tap_that_cannot_count_is_answered_and_starts_no_turn() {
    let gone = json!({ "message_id": 9, "date": 0, "chat": { "id": -5, "type": "supergroup", "is_forum": true } });
    for (pointer, value) in [
        ("/data", json!("approve:forged")),
        ("/data", Value::Null),
        ("/message", Value::Null),
        ("/message", gone),
        ("/message/reply_markup", Value::Null),
        ("/message/chat/type", json!("channel")),
        ("/from", json!(7)),
    ] {
        let (http, bot) = (FakeHttp::new(success), Recorder::default());
        let mut update = tap(Place::Group, 1);
        *update["callback_query"].pointer_mut(pointer).unwrap() = value;
        assert_eq!(
            post(&telegram(&http).webhook(bot.intake()), &update).await,
            200
        );
        assert_eq!(
            (bot.take().len(), http.requests_to(ANSWER).len()),
            (0, 1),
            "{update}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_tap_under_an_inaccessible_message_has_its_payload() {
    let mut update = tap(Place::Direct, 1);
    update["callback_query"]["message"] =
        json!({ "message_id": 9, "date": 0, "chat": { "id": 11, "type": "private" } });
    let [tap] = BotApi::receive(update).await.try_into().unwrap();
    assert_eq!(
        (tap.tapped(), tap.text()),
        (Some("room:7"), "[Tapped a button: room:7]")
    );
}

#[tokio::test(start_paused = true)]
async fn a_tap_is_answered_in_its_topic_and_a_refused_one_is_only_acknowledged() {
    for (allowed, replies) in [("11", 1), ("12", 0)] {
        let (http, model) = (FakeHttp::new(success), ScriptedModel::always("Booked."));
        let telegram = telegram(&http);
        let bot = DefaultStack::new(model.clone(), telegram.sink(), telegram.format())
            .with_access(AccessLayer::new().with_allowed([allowed]));
        post(&telegram.webhook(bot.build()), &tap(Place::Thread, 1)).await;
        sleep(Duration::from_secs(60)).await;
        let sent = http.requests_to("/sendMessage");
        assert_eq!((sent.len(), http.requests_to(ANSWER).len()), (replies, 1));
        for reply in sent.iter().map(Recorded::json) {
            assert!(reply["message_thread_id"] == 5 && reply["reply_parameters"].is_null());
            assert!(model.prompts()[0].last_user_text().contains("Suite"));
        }
        assert!(
            http.requests()
                .iter()
                .all(|it| !it.uri.path().contains("/edit"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn refused_markup_is_sent_plain_with_its_buttons_and_pings_nobody() {
    let http = FakeHttp::new(|request| match request.json()["parse_mode"].is_string() {
        true => refusal(400, "Bad Request: can't parse entities", json!({})),
        false => success(request),
    });
    let (telegram, text) = (telegram(&http), Text::markup("<b>@ann_lee", "@ann_lee"));
    let buttons = approval().into();
    let piece = Outbound::new(telegram.address(-5), Action::Buttons { text, buttons });
    let sink = PerRequestRetryLayer::telegram().layer(telegram.sink());
    sink.oneshot(piece).await.unwrap();
    let [_, plain] = http.requests().try_into().unwrap();
    assert_eq!(plain.json()["text"], "\u{ff20}ann_lee");
    assert_eq!(BotApi::buttons(&plain).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn only_a_few_short_labels_share_a_row() {
    let long = vec![
        Button::new("A room with a view", "1"),
        Button::new("No", "2"),
    ];
    for (buttons, rows) in [
        (numbered(3).collect(), 1),
        (numbered(4).collect(), 4),
        (long, 2),
    ] {
        let http = FakeHttp::new(success);
        let piece = Outbound::new(telegram(&http).address(7), question(buttons));
        telegram(&http).sink().oneshot(piece).await.unwrap();
        let keyboard = http.requests()[0].json()["reply_markup"]["inline_keyboard"].take();
        assert_eq!(keyboard.as_array().unwrap().len(), rows);
    }
}

#[tokio::test(start_paused = true)]
async fn the_operators_webhook_gains_taps_with_the_first_buttons_once_it_is_known_as_ours() {
    const URL: &str = "https://bot.example/hook";
    let wanted = json!({
        "url": URL, "secret_token": SECRET, "max_connections": 3,
        "allowed_updates": ["message", "poll", "callback_query"],
    });
    for (allowed, has_certificate, is_set) in [
        (json!(["message", "poll"]), false, true),
        (json!(["message", "poll"]), true, false),
        (json!(["callback_query"]), false, false),
        (Value::Null, false, false),
    ] {
        let info = json!({ "url": URL, "max_connections": 3, "allowed_updates": allowed, "has_custom_certificate": has_certificate });
        let http = FakeHttp::new(move |it| match it.is("/getWebhookInfo") {
            true => ok(info.clone()),
            false => success(it),
        });
        let telegram = telegram(&http);
        let send = |action| {
            telegram
                .sink()
                .oneshot(Outbound::new(telegram.address(11), action))
        };
        send(question(approval())).await.unwrap();
        let webhook = telegram.webhook(Recorder::default().intake());
        post(&webhook, &BotApi::typed(Place::Direct, "hi")).await;
        send(Action::Text(Text::new("hi"))).await.unwrap();
        assert_eq!(http.requests().len(), 2);

        for _ in 0..2 {
            send(question(approval())).await.unwrap();
        }
        assert_eq!(http.requests_to("/getWebhookInfo").len(), 1);
        let set = Vec::from_iter(http.requests_to("/setWebhook").iter().map(Recorded::json));
        assert_eq!(set, Vec::from_iter(is_set.then(|| wanted.clone())));
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "reads Telegram's spec; set TOWER_REPLY_SPECS"]
async fn a_tap_and_its_answer_fit_the_spec() {
    let (http, update, spec) = (
        FakeHttp::new(success),
        tap(Place::Thread, 1),
        spec::telegram(),
    );
    spec::assert_fits(&spec, &spec["definitions"]["Update"], &update);
    let intake = Recorder::default().intake();
    post(&telegram(&http).webhook(intake), &update).await;
    let schema = &spec["definitions"]["answerCallbackQuery"];
    spec::assert_fits(&spec, schema, &http.requests_to(ANSWER)[0].json());
}

#[tokio::test(start_paused = true)]
async fn a_groups_commands_name_the_bot() {
    for (place, expected) in [
        (Place::Direct, "/deny k7"),
        (Place::Group, "/deny@MyBot k7"),
    ] {
        let bot = Recorder::default();
        let webhook = telegram(&FakeHttp::new(success)).webhook(bot.intake());
        post(&webhook, &BotApi::typed(place, "@MyBot hi")).await;
        post(&webhook, &tap(place, 1)).await;
        let typed = Vec::from_iter(bot.take().iter().map(|it| it.command_text("deny k7")));
        assert_eq!(typed, [expected; 2]);
    }
}
