//! One sender or one chat cannot fill the inbox.

use std::sync::{Arc, Mutex};

use futures::future::try_join_all;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, BoxError, Inbound, InboxLayer, Outbound, Outcome, QueueLayer, Receipt,
    channel::resend::ResendLayer,
    deliver::lines::FLOODED,
    inbox::{InboxConfig, InboxStore, MemoryInbox},
    message::{Action, InboundKind, SendError, Text},
    queue::QueueMode,
    store::MemoryRecords,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

/// Echoes, but never ends its answer to what starts with `flood`.
fn model() -> ScriptedModel {
    ScriptedModel::from_fn(|prompt| match prompt.last_user_text() {
        text if text.contains("flood") => Script::new().hang(),
        text => Script::new().text(text),
    })
}

fn in_group(sender: &str, text: &str) -> Inbound {
    let message = Inbound::new(chat(), sender, text);
    message.with_group(true).with_mention(true)
}

/// Says how many were stored. The others must have been dropped.
async fn post(process: &Process, messages: impl Iterator<Item = Inbound>) -> usize {
    let mut stored = 0;
    for message in messages {
        match process.send(message).await.unwrap() {
            Outcome::Stored => stored += 1,
            outcome => assert_eq!(outcome, Outcome::Dropped),
        }
    }
    stored
}

async fn backlog(world: &World) -> u64 {
    sleep(secs(5)).await;
    world.store.backlog().await.unwrap().entries.values().sum()
}

fn notices(sink: &RecordingSink) -> usize {
    let flooded = FLOODED.default_text();
    sink.texts().iter().filter(|text| **text == flooded).count()
}

#[tokio::test(start_paused = true)]
async fn a_flood_locks_nobody_out_and_its_senders_stop_clears_it() {
    let sink = RecordingSink::new();
    let world = World::new(&model(), &sink);
    let (process, other) = (world.start(), world.start());
    let flood = |range: std::ops::Range<u32>| range.map(|it| message(&format!("flood {it}")));
    assert_eq!(post(&process, flood(0..10_000)).await, 2_000);
    assert_eq!(post(&other, flood(10_000..20_400)).await, 0);
    assert_eq!((backlog(&world).await, notices(&sink)), (2_000, 1));

    let names: Vec<_> = (0..10).map(|number| format!("user{number}")).collect();
    let hello = |name: &String| Inbound::new(Address::new("test", name), &**name, name);
    assert_eq!(post(&process, names.iter().map(hello)).await, 10);
    assert_eq!(backlog(&world).await, 2_000);
    let mut answers = sink.texts().split_off(1);
    answers.sort();
    assert_eq!(answers, names);

    other.say("/stop").await;
    assert_eq!(backlog(&world).await, 0);
    process.say("again").await;
    world.settle().await;
    assert_eq!(sink.texts()[11..], ["Stopped.", "again"]);
}

#[tokio::test(start_paused = true)]
async fn in_a_deep_backlog_a_member_stops_their_own_messages_and_an_owner_all() {
    let mut world = World::new(&model(), &RecordingSink::new());
    world.queue = || QueueLayer::new(QueueMode::Followup);
    let process = world.start();
    let senders = ["ann", "bob", "eve"].into_iter().cycle().take(1_500);
    assert_eq!(
        post(&process, senders.map(|it| in_group(it, "flood"))).await,
        1_500
    );
    for (stop, left) in [
        (in_group("dan", "/stop"), 1_500),
        (in_group("bob", "/stop"), 1_000),
        (in_group("dan", "/stop").with_owner(true), 0),
    ] {
        assert_eq!(process.send(stop).await.unwrap(), Outcome::Stored);
        assert_eq!(backlog(&world).await, left);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_reaches_a_deep_backlog_that_waits_and_that_is_read_only_once() {
    let sink = RecordingSink::new().with_failure(1, SendError::rate_limited(secs(3_600)));
    let world = World::new(&three_pieces(), &sink);
    let process = world.start();
    process.say("a").await;
    sleep(secs(5)).await;
    post(&process, (0..1_000).map(|it| message(&it.to_string()))).await;
    process.link.traffic();
    for number in 0..5 {
        sleep(secs(5)).await;
        process.say(&format!("later {number}")).await;
    }
    assert!(process.link.traffic().entries_read < 100);

    // The next process finds the stop behind all the rest.
    process.inbox.drain().await;
    let stopping = world.start();
    stopping.say("/stop").await;
    assert_eq!(backlog(&world).await, 0);
    assert_eq!(sink.texts(), ["Stopped."]);
}

#[tokio::test(start_paused = true)]
async fn a_group_has_a_share_that_one_sender_cannot_use_up() {
    let sink = RecordingSink::new();
    let mut world = World::new(&model(), &sink);
    world.tune = |inbox| inbox.with_shares(30, 70);
    let process = world.start();
    let flood = |sender| (0..50).map(move |_| in_group(sender, "flood"));
    for (sender, stored, told) in [
        ("ann", 30, 1),
        ("bob", 30, 2),
        ("eve", 10, 3),
        ("dan", 0, 3),
    ] {
        assert_eq!(post(&process, flood(sender)).await, stored);
        sleep(secs(5)).await;
        assert_eq!(notices(&sink), told, "{sender}");
    }

    let moved = in_group("ann", "").with_kind(InboundKind::MovedFrom("0".into()));
    assert_eq!(process.send(moved).await.unwrap(), Outcome::Stored);
    assert_eq!(
        process.send(in_group("eve", "/stop")).await.unwrap(),
        Outcome::Stored
    );
    sleep(secs(5)).await;
    assert!(post(&process, flood("dan")).await >= 9);
}

#[tokio::test(start_paused = true)]
async fn a_group_is_not_told_of_talk_that_was_not_for_the_bot() {
    let sink = RecordingSink::new();
    let mut world = World::new(&model(), &sink);
    world.tune = |inbox| inbox.with_shares(3, 3);
    let process = world.start();
    post(&process, (0..3).map(|_| in_group("ann", "flood"))).await;
    let talk = ["hello", "/help@otherbot"].map(|text| {
        let message = in_group("bob", text).with_mention(false);
        message.with_bot_name("bot")
    });
    assert_eq!(post(&process, talk.into_iter()).await, 0);
    assert_eq!((backlog(&world).await, notices(&sink)), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_sender_has_one_share_for_all_chats_and_stops_past_it_are_bounded() {
    let store = MemoryInbox::default();
    let inbox = InboxLayer::new(store, "bot")
        .with_shares(5, 5)
        .with_capacity(6);
    let bot = inbox.layer(service_fn(|_| {
        std::future::pending::<Result<(), BoxError>>()
    }));
    for (text, expected) in [("hi", 5), ("/stop", 32)] {
        let post = |thread: u32| {
            let message = Inbound::new(chat().with_thread(thread.to_string()), "ann", text);
            bot.clone().oneshot(message)
        };
        let outcomes = try_join_all((0..100).map(post)).await.unwrap();
        let stored = outcomes.iter().filter(|it| **it == Outcome::Stored);
        assert_eq!(stored.count(), expected);
        sleep(secs(1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_without_deliver_gets_no_notice() {
    let (store, got) = (MemoryInbox::default(), Arc::new(Mutex::new(Vec::new())));
    let log = got.clone();
    let plain = service_fn(move |message: Inbound| {
        log.lock().unwrap().push(message.kind().clone());
        async {
            sleep(secs(1)).await;
            Ok::<_, BoxError>(())
        }
    });
    let inbox = InboxLayer::new(store.clone(), "bot").with_shares(2, 2);
    let bot = inbox.layer(plain);
    for text in ["a", "b", "c"] {
        let outcome = bot.clone().oneshot(message(text)).await.unwrap();
        assert_eq!(outcome == Outcome::Dropped, text == "c");
    }
    sleep(secs(5)).await;
    assert_eq!(*got.lock().unwrap(), vec![InboundKind::Message; 2]);
    assert_eq!(store.backlog().await.unwrap(), Default::default());
}

#[tokio::test(start_paused = true)]
async fn resends_have_no_share() {
    let sent = Arc::new(Mutex::new(0));
    let counter = sent.clone();
    let platform = service_fn(move |_: Outbound| {
        let mut sent = counter.lock().unwrap();
        *sent += 1;
        std::future::ready(Ok::<_, SendError>(Receipt::new(sent.to_string())))
    });
    let inbox = InboxLayer::new(MemoryInbox::default(), "resend").with_shares(2, 2);
    let resend = ResendLayer::new(MemoryRecords::default(), inbox).layer(platform);
    for _ in 0..5 {
        let piece = Outbound::new(chat(), Action::Text(Text::new("hello")));
        let receipt = resend.clone().oneshot(piece).await.unwrap();
        let id = receipt.message_id().unwrap();
        resend.failed(id, &unreachable()).await.unwrap();
    }
    sleep(secs(60)).await;
    assert_eq!(*sent.lock().unwrap(), 10);
}

#[test]
fn a_senders_share_must_fit_in_a_chats() {
    for (per_sender, per_chat) in [(0, 5), (6, 5)] {
        let mut config = InboxConfig::default();
        (config.max_per_sender, config.max_per_chat) = (per_sender, per_chat);
        let error = config.layer(MemoryInbox::default(), "bot").unwrap_err();
        assert!(error.to_string().contains("max_per_sender"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_share_shrinks_with_a_small_inbox() {
    let mut world = World::new(&model(), &RecordingSink::new());
    world.tune = |inbox| inbox.with_capacity(400);
    let process = world.start();
    let flood = (0..500).map(|it| message(&format!("flood {it}")));
    assert_eq!(post(&process, flood).await, 200);
    let other = Inbound::new(Address::new("test", "2"), "bob", "hi");
    assert_eq!(process.send(other).await.unwrap(), Outcome::Stored);
}
