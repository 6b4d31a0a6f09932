//! What the program sends first, under an inbox.

use std::time::Duration;

use tokio::time::sleep;
use tower::ServiceExt;
use tower_reply::{
    Address, Inbound, InboxLayer, Outcome,
    inbox::InboxStore,
    message::{ErrorClass, InboundKind, LlmError, Overloaded, SendError, SendErrorKind},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

const SENT: &str = "[#operator had the next message sent to this chat in your name]";
const DAY: u64 = 86_400;

/// Its id is its text.
fn text(text: &str) -> Inbound {
    Inbound::send_text(chat(), text).with_event_id(text)
}

fn prompt() -> Inbound {
    Inbound::send_prompt(chat(), "greet").with_event_id("greet")
}

fn world(sink: &RecordingSink) -> World {
    World::new(&ScriptedModel::always("ok"), sink)
}

fn model_down() -> ScriptedModel {
    ScriptedModel::always(Script::new().fail(LlmError::new(ErrorClass::Overloaded, "down")))
}

#[tokio::test(start_paused = true)]
async fn an_id_is_sent_once_by_two_replicas_for_eight_days() {
    let sink = RecordingSink::new();
    let world = world(&sink);
    let (first, second) = (world.start(), world.start());
    let (one, other) = tokio::join!(first.send(text("a")), second.send(text("a")));
    let outcomes = [one.unwrap(), other.unwrap()];
    assert!(outcomes.contains(&Outcome::Stored) && outcomes.contains(&Outcome::Duplicate));
    world.settle().await;
    first.crash_after(0).await;
    second.crash_after(0).await;

    sleep(secs(8 * DAY - 60)).await;
    let writer = InboxLayer::new(world.store.clone(), "bot").without_worker();
    assert_eq!(
        writer.clone().oneshot(text("a")).await.unwrap(),
        Outcome::Duplicate
    );
    sleep(secs(120)).await;
    assert_eq!(writer.oneshot(text("a")).await.unwrap(), Outcome::Stored);
    sleep(secs(60)).await;
    assert_eq!(sink.texts(), ["a"]);
    let _process = world.start();
    world.settle().await;
    assert_eq!(world.history().await, [SENT, "a", SENT, "a"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_at_any_moment_all_arrives_and_is_in_the_history_once() {
    for at in (0..=400).step_by(50) {
        let sink = RecordingSink::new().with_latency(Duration::from_millis(100));
        let world = world(&sink);
        let process = world.start();
        process.send(text("1\n\n2\n\n3")).await.unwrap();
        for said in ["x", "y"] {
            process
                .send(message(said).with_kind(InboundKind::HistoryOnly))
                .await
                .unwrap();
        }
        process.crash_after(at).await;
        let _process = world.start();
        world.settle().await;
        // The piece that was in flight is repeated, under the same key.
        let mut sent = sink.sent();
        sent.dedup_by_key(|it| it.outbound.idempotency_key());
        let texts = Vec::from_iter(sent.iter().filter_map(|it| it.outbound.text()));
        assert_eq!(texts, ["1", "2", "3"], "{at}");
        assert_eq!(
            world.history().await,
            [SENT, "1\n\n2\n\n3", "x", "y"],
            "{at}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_send_is_a_dead_letter_and_enters_the_history_when_its_replay_arrives() {
    for send in [text("ok"), prompt()] {
        let blocked = SendError::new(SendErrorKind::Rejected, "the window is closed");
        let sink = RecordingSink::new().with_failure(1, blocked);
        let world = world(&sink);
        let process = world.start();
        process.send(send).await.unwrap();
        world.settle().await;
        let letter = world.dead_letters().await.remove(0);
        assert!(letter.reason.contains("the window is closed"), "{letter:?}");
        assert!(letter.to_inbound().unwrap().sender().is_program());
        assert_eq!((sink.attempts().len(), world.history().await.len()), (1, 0));

        world.store.replay(letter.id).await.unwrap();
        world.settle().await;
        assert_eq!(sink.texts(), ["ok"]);
        assert_eq!(world.history().await[1..], ["ok"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_send_outlasts_an_outage_and_a_stop_however_deep_the_backlog() {
    let sink = down_for(1..=1);
    let world = world(&sink);
    let process = world.start();
    let texts = Vec::from_iter((0..300).map(|it| format!("t{it}")));
    for each in &texts {
        process.send(text(each)).await.unwrap();
    }
    process.say("mine").await;
    sleep(secs(1)).await;
    process.say("/stop").await;
    world.settle().await;
    assert_eq!(sink.texts()[0], "Stopped.");
    assert_eq!(sink.texts()[1..], texts);
}

#[tokio::test(start_paused = true)]
async fn a_send_that_grows_too_old_is_a_dead_letter() {
    let sink = down_for(1..=100);
    let mut world = world(&sink);
    world.tune = |inbox| inbox.with_max_age(secs(60));
    let process = world.start();
    process.send(text("a")).await.unwrap();
    world.settle().await;
    assert!(world.dead_letters().await[0].reason.contains("no route"));
    assert!(
        sink.attempts()
            .iter()
            .all(|it| it.outbound.text() == Some("a"))
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_person_who_waits_hears_that_the_model_is_down() {
    let sink = RecordingSink::new();
    let mut world = World::new(&model_down(), &sink);
    world.tune = |inbox| inbox.with_model_outage(secs(300));
    let process = world.start();
    process.send(prompt()).await.unwrap();
    world.settle().await;
    assert!(world.dead_letters().await[0].reason.contains("down"));
    assert_eq!(sink.attempts().len(), 0);

    process.send(prompt().with_event_id("again")).await.unwrap();
    sleep(secs(60)).await;
    process.say("hi").await;
    sleep(secs(60)).await;
    assert_eq!(sink.texts(), [DELAYED]);
}

#[tokio::test(start_paused = true)]
async fn a_full_share_refuses_a_send_and_leaves_room_for_people() {
    let sink = RecordingSink::new();
    let world = world(&sink);
    let inbox = InboxLayer::new(world.store.clone(), "bot").with_shares(2, 100);
    let writer = inbox.without_worker();
    let to = |chat: u32| Inbound::send_text(Address::new("test", chat.to_string()), "a");
    for chat in [1, 2] {
        writer.clone().oneshot(to(chat)).await.unwrap();
    }
    let refusal = writer.clone().oneshot(text("b")).await.unwrap_err();
    assert!(refusal.find::<Overloaded>().is_some());
    assert!(refusal.to_string().contains("max_per_sender"));
    assert_eq!(
        writer.oneshot(message("hi")).await.unwrap(),
        Outcome::Stored
    );

    let process = world.start();
    world.settle().await;
    assert_eq!(sink.texts(), ["a", "a", "ok"]);
    // The refusal did not use the id up.
    assert_eq!(process.send(text("b")).await.unwrap(), Outcome::Stored);
}

#[tokio::test(start_paused = true)]
async fn a_users_own_deliver_and_chunk_send_a_text_too() {
    let sink = RecordingSink::new();
    let mut world = world(&sink);
    world.has_own_layers = true;
    let process = world.start();
    process.send(text("1\n\n2")).await.unwrap();
    world.settle().await;
    assert_eq!(sink.texts(), ["1", "2"]);
    assert_eq!(world.history().await, [SENT, "1\n\n2"]);
}
