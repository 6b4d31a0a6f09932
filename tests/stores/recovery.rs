//! What the next run makes of each state that a crash can leave.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower::ServiceExt;
use tower_reply::{
    Inbound, InboxLayer,
    chunk::Streaming,
    markup::Format,
    message::{Action, IdempotencyKey},
    session::{MemorySessions, SaveTerms, SessionKey, SessionState, SessionStore},
    store::StoreFuture,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

fn slow_sink() -> RecordingSink {
    RecordingSink::new().with_latency(secs(1))
}

fn keys(sink: &RecordingSink) -> Vec<IdempotencyKey> {
    let attempts = sink.attempts().into_iter();
    attempts
        .map(|record| record.outbound.idempotency_key())
        .collect()
}

/// Crashes this long after `a` is stored, and lets another process finish.
async fn crash_and_recover(world: &World, millis: u64) {
    let process = world.start();
    process.say("a").await;
    process.crash_after(millis).await;
    let _next = world.start();
    world.settle().await;
}

#[tokio::test(start_paused = true)]
async fn with_nothing_sent_the_turns_run_in_order_within_15_seconds() {
    let (model, sink) = (three_pieces(), RecordingSink::new());
    let world = World::new(&model, &sink);
    let process = world.start();
    process.say("a").await;
    process.say("b").await;
    process.crash_after(100).await;

    let (crashed_at, next) = (Instant::now(), world.start());
    sleep(secs(1)).await;
    next.say("c").await;
    world.settle().await;
    assert_eq!(sink.texts(), ["a+b+c 1", "a+b+c 2", "a+b+c 3"]);
    assert!(crashed_at.elapsed() < secs(15));
}

#[tokio::test(start_paused = true)]
async fn a_send_in_flight_is_repeated_under_its_key_and_the_model_is_not_asked_again() {
    let (model, sink) = (three_pieces(), slow_sink());
    let world = World::new(&model, &sink);
    let process = world.start();
    process.say("a").await;
    process.say("b").await;
    process.crash_after(2_000).await;
    let next = world.start();
    next.say("c").await;
    world.settle().await;

    let texts = ["a+b 1", "a+b 2", "a+b 2", "a+b 3", "c 1", "c 2", "c 3"];
    assert_eq!(sink.texts(), texts);
    let keys = keys(&sink);
    assert!(keys[1] == keys[2] && keys[0] != keys[1] && keys[2] != keys[3]);
    assert_eq!(model.calls(), 2);
    let history = ["a\nb", "a+b 1\n\na+b 2\n\na+b 3", "c", "c 1\n\nc 2\n\nc 3"];
    assert_eq!(world.history().await, history);
}

#[tokio::test(start_paused = true)]
async fn without_resend_unknown_the_send_in_flight_is_not_repeated() {
    let sink = slow_sink();
    let mut world = World::new(&three_pieces(), &sink);
    world.tune = |inbox| inbox.with_resend_unknown(false);
    crash_and_recover(&world, 2_000).await;
    assert_eq!(sink.texts(), ["a 1", "a 2", "a 3"]);
}

#[tokio::test(start_paused = true)]
async fn pieces_cut_during_a_slow_send_are_recorded_at_once() {
    let script = Script::new()
        .text("one\n\ntwo")
        .pause(secs(1))
        .text(" more\n\nthree");
    let sink = RecordingSink::new().with_latency(secs(5));
    let world = World::new(&ScriptedModel::new([script]), &sink);
    crash_and_recover(&world, 3_000).await;
    assert_eq!(sink.texts(), ["one", "one", "two more", "three"]);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_was_cut_off_leaves_its_pieces_and_a_line_that_says_so() {
    let script = || Script::new().text("one\n\ntwo\n\nthree and").hang();
    for (crash_at, expected) in [
        (1_000, &["one", "one", "two", CUT_SHORT][..]),
        (5_000, &["one", "two", CUT_SHORT]),
    ] {
        let (model, sink) = (ScriptedModel::new([script()]), slow_sink());
        let world = World::new(&model, &sink);
        crash_and_recover(&world, crash_at).await;
        assert_eq!(sink.texts(), expected);
        assert_eq!(model.calls(), 1);
        assert_eq!(world.history().await, ["a", "one\n\ntwo"]);
        assert_eq!(world.dead_letters().await, []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_growing_message_gets_its_last_edit() {
    let script = Script::new()
        .text("It grows")
        .pause(secs(2))
        .text(" and ends.");
    let sink = RecordingSink::new();
    let mut world = World::new(&ScriptedModel::new([script]), &sink);
    let format = Format::markdown().with_edits(secs(10));
    world.chunk = by_paragraph(format).with_streaming(Streaming::Edit);
    let process = world.start();
    process.say("a").await;
    process.crash_after(4_000).await;
    assert_ne!(sink.texts(), ["It grows and ends."]);

    let _next = world.start();
    world.settle().await;
    assert_eq!(sink.texts(), ["It grows and ends."]);
    assert_eq!(world.history().await, ["a", "It grows and ends."]);
}

#[tokio::test(start_paused = true)]
async fn a_request_in_flight_is_not_batched_with_what_was_cut_later() {
    let script = Script::new()
        .text("one\n\ntwo")
        .pause(Duration::from_millis(100));
    let sink = slow_sink();
    let mut world = World::new(&ScriptedModel::new([script.text("\n\nthree")]), &sink);
    world.chunk = by_paragraph(Format::markdown().with_batch(5));
    crash_and_recover(&world, 1_000).await;

    let actions: Vec<Action> = (sink.attempts().iter())
        .map(|record| record.outbound.action().clone())
        .collect();
    assert_eq!((&actions[0], keys(&sink)[0]), (&actions[1], keys(&sink)[1]));
    assert_eq!(sink.texts(), ["one", "one", "two", "three"]);
}

#[tokio::test(start_paused = true)]
async fn ten_crashes_make_a_dead_letter_of_the_cause_and_not_of_those_behind_it() {
    let model = ScriptedModel::from_fn(|prompt| match prompt.last_user_text() {
        text if text.contains("poison") => Script::new().hang(),
        text => Script::new().text(text),
    });
    let sink = RecordingSink::new();
    let world = World::new(&model, &sink);
    let mut process = world.start();
    process.say("poison").await;
    process.say("behind").await;
    for crashes in 1..=10 {
        process.crash_after(12_000).await;
        assert_eq!((model.calls(), sink.texts().len()), (crashes, 0));
        process = world.start();
    }
    world.settle().await;

    assert_eq!(sink.texts(), [FAILED, "behind"]);
    let [letter] = &world.dead_letters().await[..] else {
        panic!("expected one letter")
    };
    assert_eq!(letter.reason, "its turn was cut off by 10 crashes");
    assert_eq!(letter.to_inbound().unwrap().text(), "poison");
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_wakes_without_its_lease_sends_and_writes_nothing_more() {
    let (model, sink) = (three_pieces(), slow_sink());
    let world = World::new(&model, &sink);
    let paused = world.start();
    paused.say("a").await;
    sleep(secs(1)).await;
    paused.link.fail(1.0);
    let other = world.start();
    other.say("b").await;
    world.settle().await;
    paused.link.fail(0.0);
    sleep(secs(60)).await;

    assert_eq!(
        sink.texts(),
        ["a 1", "a 1", "a 2", "a 3", "b 1", "b 2", "b 3"]
    );
    assert_eq!(world.history().await.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_turn_outlasts_a_store_that_is_away_for_longer_than_the_lease() {
    let (model, sink) = (three_pieces(), slow_sink());
    let world = World::new(&model, &sink);
    let process = world.start();
    process.say("a").await;
    sleep(secs(1)).await;
    process.link.fail(1.0);
    sleep(secs(60)).await;
    assert_eq!(sink.texts(), ["a 1"]);
    process.link.fail(0.0);
    world.settle().await;
    assert_eq!(sink.texts(), ["a 1", "a 2", "a 3"]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_was_stopped_stays_stopped() {
    let sink = RecordingSink::new().with_latency(secs(10));
    let world = World::new(&three_pieces(), &sink);
    let process = world.start();
    process.say("a").await;
    sleep(secs(2)).await;
    process.say("/stop").await;
    process.crash_after(1_000).await;
    let _next = world.start();
    world.settle().await;

    let mut texts = sink.texts();
    texts.retain(|text| !text.starts_with("Stopped"));
    assert_eq!(texts, ["a 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_replica_without_its_lease_does_not_save_its_summary() {
    let stale = Script::new().pause(secs(60)).text("stale");
    let model = ScriptedModel::new(["one".into(), stale, "fresh".into(), "two".into()]);
    let world = World::new(&model, &RecordingSink::new());
    let paused = world.start();
    paused.say("a").await;
    world.settle().await;
    paused.say("/compact").await;
    sleep(secs(1)).await;
    paused.link.fail(1.0);
    let other = world.start();
    other.say("b").await;
    world.settle().await;
    let history = world.history().await;
    assert_eq!(history.last().unwrap(), "two");

    sleep(secs(120)).await;
    paused.link.fail(0.0);
    sleep(secs(10)).await;
    assert_eq!(world.history().await, history);
}

#[tokio::test(start_paused = true)]
async fn a_notice_in_flight_is_repeated_under_its_key_or_not_at_all() {
    type Tune = fn(InboxLayer) -> InboxLayer;
    let settings: [(Tune, usize); 2] = [
        (|inbox| inbox, 2),
        (|inbox| inbox.with_resend_unknown(false), 1),
    ];
    for (tune, notices) in settings {
        let sink = slow_sink();
        let mut world = World::new(&ScriptedModel::new([Script::new().fail("no")]), &sink);
        world.tune = tune;
        let process = world.start();
        let without_id = Inbound::new(chat(), "ann", "a");
        process.send(without_id).await.unwrap();
        process.crash_after(1_000).await;
        let _next = world.start();
        world.settle().await;
        assert_eq!(sink.texts(), vec![FAILED; notices]);
        assert_eq!(keys(&sink), vec![keys(&sink)[0]; notices]);
        assert_eq!(world.dead_letters().await.len(), 1);
    }
}

/// Fails its first save: before it is made, or after.
struct FailsOnce(MemorySessions, AtomicBool, bool);

impl SessionStore for FailsOnce {
    fn load(&self, key: &SessionKey) -> StoreFuture<Option<SessionState>> {
        self.0.load(key)
    }

    fn save(&self, key: &SessionKey, state: SessionState, terms: SaveTerms) -> StoreFuture<bool> {
        if self.1.swap(true, Ordering::SeqCst) {
            return self.0.save(key, state, terms);
        }
        drop(self.2.then(|| self.0.save(key, state, terms)));
        StoreFuture::new(async { Err("the connection broke") })
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        self.0.delete(key)
    }
}

#[tokio::test(start_paused = true)]
async fn an_exchange_whose_save_fails_enters_the_history_once() {
    for was_made in [false, true] {
        let world = World::new(&ScriptedModel::always("yes"), &RecordingSink::new());
        let sessions = FailsOnce(world.sessions.clone(), false.into(), was_made);
        let bot = world.stack(InboxLayer::new(world.store.clone(), "bot"), sessions);
        bot.clone().oneshot(message("a")).await.unwrap();
        world.settle().await;
        assert_eq!(world.history().await, ["a", "yes"]);
    }
}
