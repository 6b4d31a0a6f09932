use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_reply::{
    BoxError, Inbound,
    channel::Intake,
    message::{Intent, MediaKind, MediaSource, Quote},
};

use super::{
    discord, message,
    session::{Listening, dispatch, keep_alive},
};
use crate::support::{FakeHttp, Recorder, Reply};

async fn received(name: &str, event: Value) -> Vec<Inbound> {
    let recorder = Recorder::default();
    let mut peer = Listening::start(recorder.intake()).ready().await;
    dispatch(&mut peer, 2, name, event).await;
    recorder.take()
}

pub async fn inbound(fields: Value) -> Inbound {
    let messages = received("MESSAGE_CREATE", message(fields)).await;
    let [message] = messages.try_into().expect("exactly one message");
    message
}

#[tokio::test(start_paused = true)]
async fn a_message_has_its_address_sender_and_time() {
    let message = inbound(json!({ "member": { "nick": "Annie" }, "new_field": 1 })).await;
    assert_eq!(message.address().to_string(), "discord@99:200");
    assert_eq!(message.id(), Some("175928847299117063"));
    let sender = message.sender();
    assert_eq!((sender.id(), sender.name()), ("11", Some("Annie")));
    assert!(message.is_group() && !message.mentions_bot() && !sender.is_bot());
    let sent = SystemTime::UNIX_EPOCH + Duration::from_millis(1_462_015_105_796);
    assert_eq!(message.sent_at(), Some(sent));

    assert!(!inbound(json!({ "guild_id": null })).await.is_group());
    let from_webhook = inbound(json!({ "webhook_id": "5" })).await;
    assert!(from_webhook.sender().is_bot());
    let in_thread = inbound(json!({ "channel_id": "250", "channel_type": 11 })).await;
    assert_eq!(in_thread.address().chat(), "250");
}

#[tokio::test(start_paused = true)]
async fn both_forms_of_a_mention_lead_a_command() {
    let bot = json!({ "id": "99", "username": "My Bot" });
    for content in ["<@99> /new", "<@!99> /new"] {
        let message = inbound(json!({ "content": content, "mentions": [bot] })).await;
        assert_eq!(message.text(), "@My Bot /new");
        assert!(message.mentions_bot() && message.with_owner(true).intent() == Intent::Reset);
    }
    let bob = json!({ "id": "12", "username": "bob" });
    let message = inbound(json!({ "content": "<@12> <@&99> <@13> <@", "mentions": [bob] })).await;
    assert_eq!(message.text(), "@bob <@&99> <@13> <@");
    assert!(!message.mentions_bot());
}

#[tokio::test(start_paused = true)]
async fn a_reply_to_the_bot_is_a_mention_with_a_quote() {
    let quoted = json!({ "content": "earlier", "author": { "id": "99", "username": "My Bot" } });
    let message = inbound(json!({ "type": 19, "referenced_message": quoted })).await;
    assert!(message.mentions_bot());
    let quote = Quote::new(Some("My Bot".into()), "earlier")
        .with_author_id("99")
        .with_from_bot(true);
    assert_eq!(message.quotes(), [quote]);
}

#[tokio::test(start_paused = true)]
async fn all_the_files_of_a_message_are_one_turn() {
    let file = |name, media_type| json!({ "url": name, "content_type": media_type });
    let files = [
        file("a", "image/png"),
        file("b", "audio/ogg"),
        json!({ "url": "c" }),
    ];
    let stickers = [json!({ "id": "7", "name": "wave" })];
    let fields = json!({ "content": "", "attachments": files, "sticker_items": stickers });
    let message = inbound(fields).await;
    let kinds: Vec<_> = (message.attachments().iter().map(|file| file.kind())).collect();
    use MediaKind::{Audio, File, Image, Sticker};
    assert_eq!(kinds, [Image, Audio, File, Sticker]);
    let source = message.attachments()[0].source();
    assert_eq!(*source, MediaSource::Platform("a".into()));
}

#[tokio::test(start_paused = true)]
async fn own_messages_notices_edits_and_odd_shapes_start_no_turn() {
    for fields in [
        json!({ "author": { "id": "99" } }),
        json!({ "type": 18 }),
        json!({ "content": "" }),
        json!({ "author": 5 }),
    ] {
        let messages = received("MESSAGE_CREATE", message(fields)).await;
        assert!(messages.is_empty(), "{messages:?}");
    }
    assert!(received("MESSAGE_UPDATE", edited(0)).await.is_empty());
}

fn edited(seconds_ago: u64) -> Value {
    let time = jiff::Timestamp::now() - Duration::from_secs(seconds_ago);
    message(json!({ "edited_timestamp": format!("{}+00:00", time.strftime("%FT%T%.6f")) }))
}

#[tokio::test(start_paused = true)]
async fn a_fresh_edit_starts_a_turn_if_asked_for_and_a_preview_or_a_pin_does_not() {
    let (recorder, http) = (Recorder::default(), FakeHttp::new(super::success));
    let mut bot = Listening::with(&http, recorder.intake(), |bot| bot.with_answer_edits(true));
    let mut peer = bot.ready().await;
    let (preview, late_pin) = (message(json!({ "edited_timestamp": null })), edited(3_600));
    let (first, second) = (edited(9), edited(0));
    let updates = [preview, late_pin, first.clone(), first, second];
    for (update, sequence) in updates.into_iter().zip(2..) {
        dispatch(&mut peer, sequence, "MESSAGE_UPDATE", update).await;
    }
    let [first, repeat, second] = recorder.take().try_into().unwrap();
    assert!(first.event_id().is_some() && first.event_id() == repeat.event_id());
    assert_ne!(first.event_id(), second.event_id());
}

#[tokio::test(start_paused = true)]
async fn a_full_bot_loses_neither_a_message_nor_the_connection() {
    let (texts, mut taken) = tokio::sync::mpsc::unbounded_channel();
    let slow_at_first = tower::service_fn(move |message: Inbound| {
        message.turn().acknowledge();
        texts.send(message.text().to_owned()).unwrap();
        async move {
            if message.text() == "0" {
                sleep(Duration::from_secs(600)).await;
            }
            Ok::<_, BoxError>(())
        }
    });
    let mut bot = Listening::start(Intake::new(slow_at_first).with_max_in_flight(1));
    let mut peer = bot.ready().await;
    // The answer to this heartbeat is stuck behind the messages.
    assert_eq!(peer.next().await.unwrap()["op"], 1);
    let sent: Vec<_> = (0..400).map(|number| number.to_string()).collect();
    for (text, sequence) in sent.iter().zip(2..) {
        let event = message(json!({ "content": text }));
        dispatch(&mut peer, sequence, "MESSAGE_CREATE", event).await;
    }
    peer.send(json!({ "op": 11 })).await;

    assert!(keep_alive(&mut peer, Duration::from_secs(590)).await >= 14);
    assert!(bot.health.problem().unwrap().contains("takes no messages"));
    keep_alive(&mut peer, Duration::from_secs(300)).await;
    let taken: Vec<_> = std::iter::from_fn(|| taken.try_recv().ok()).collect();
    assert_eq!(taken, sent);
    assert_eq!(bot.health.problem(), None);
}

#[tokio::test(start_paused = true)]
async fn files_come_only_from_discords_hosts_without_the_token_and_within_the_cap() {
    let http = FakeHttp::new(|_| Reply::bytes(200, "picture"));
    let downloader = discord(http.clone()).downloader();
    for url in [
        "https://cdn.discordapp.com.files.example/a.png",
        "https://cdn.discordapp.com@files.example/a.png",
        "http://cdn.discordapp.com/a.png",
        "http://127.0.0.1:10/a.png",
    ] {
        downloader.fetch(url, 100).await.unwrap_err();
    }
    assert!(http.requests().is_empty());

    let url = "https://cdn.discordapp.com/attachments/1/2/a.png?hm=3";
    assert_eq!(downloader.fetch(url, 7).await.unwrap(), "picture");
    assert!(!http.requests()[0].headers.contains_key("authorization"));
    downloader.fetch(url, 6).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn an_image_has_a_smaller_size_at_the_media_proxy() {
    let file = json!({
        "url": "full", "proxy_url": "proxy?hm=1&", "content_type": "image/png",
        "width": 4_000, "height": 3_000,
    });
    let message = inbound(json!({ "attachments": [file] })).await;
    let scaled = "proxy?hm=1&format=webp&width=1568&height=1176";
    assert_eq!(message.attachments()[0].smaller_sizes(), [scaled]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_to_an_image_brings_it_along() {
    let quoted = json!({ "attachments": [{ "url": "a", "content_type": "image/png" }] });
    let message = inbound(json!({ "type": 19, "referenced_message": quoted })).await;
    let sources: Vec<_> = message.attachments().iter().map(|it| it.source()).collect();
    assert_eq!(sources, [&MediaSource::Platform("a".into())]);
    assert_eq!(message.quotes().len(), 1);
}
