//! Replies that cannot be sent now, and those that never can.

use tokio::time::sleep;
use tower_reply::{
    inbox::InboxStore,
    message::{ErrorClass, LlmError, SendError, SendErrorKind},
    store::StoreFuture,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_reply_is_tried_again_with_a_backoff_and_nothing_passes_it() {
    let (model, sink) = (three_pieces(), down_for(2..=4).with_latency(secs(1)));
    let world = World::new(&model, &sink);
    let process = world.start();
    process.say("a").await;
    sleep(secs(1)).await;
    process.say("b").await;
    sleep(secs(10)).await;
    process.say("c").await;
    world.settle().await;

    assert_eq!(
        sink.texts(),
        ["a 1", "a 2", "a 3", "b+c 1", "b+c 2", "b+c 3"]
    );
    let times = times(&sink);
    for (attempt, backoff) in [(2, 5.0), (3, 10.0), (4, 20.0)] {
        // The send's second, and the debounce window.
        let waited = times[attempt] - times[attempt - 1] - 1.5;
        assert!(
            (backoff..backoff * 1.1 + 0.2).contains(&waited),
            "{times:?}"
        );
    }
    assert_eq!(model.calls(), 2);
    assert_eq!(world.history().await[..2], ["a", "a 1\n\na 2\n\na 3"]);
    assert_eq!(world.history().await.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_long_wait_is_obeyed_across_a_restart_and_the_model_is_read_to_its_end() {
    let script = Script::new()
        .text("one\n\ntwo")
        .pause(secs(20))
        .text("\n\nthree");
    let sink = RecordingSink::new().with_failure(1, SendError::rate_limited(secs(1_800)));
    let world = World::new(&ScriptedModel::new([script]), &sink);
    let process = world.start();
    process.say("a").await;
    process.crash_after(600_000).await;
    let _next = world.start();
    world.settle().await;

    assert_eq!(sink.texts(), ["one", "two", "three"]);
    assert!((1_800.0..1_830.0).contains(&times(&sink)[1]));
}

#[tokio::test(start_paused = true)]
async fn stop_ends_a_reply_that_waits() {
    let sink = RecordingSink::new().with_failure(2, SendError::rate_limited(secs(3_600)));
    let world = World::new(&three_pieces(), &sink);
    let process = world.start();
    process.say("a").await;
    sleep(secs(10)).await;
    process.say("/stop").await;
    process.say("b").await;
    sleep(secs(2)).await;

    let mut texts = sink.texts();
    assert!(texts.remove(1).starts_with("Stopped"), "{:?}", sink.texts());
    assert_eq!(texts, ["a 1", "b 1", "b 2", "b 3"]);
    assert!(world.store.backlog().await.unwrap().entries.is_empty());
}

#[tokio::test(start_paused = true)]
async fn too_many_tries_or_too_great_an_age_make_a_dead_letter_that_a_replay_finishes() {
    let limits: [fn(tower_reply::InboxLayer) -> _; 2] = [
        |inbox| inbox.with_max_tries(3),
        |inbox| inbox.with_max_age(secs(12)),
    ];
    for limit in limits {
        let (model, sink) = (three_pieces(), down_for(2..=4));
        let mut world = World::new(&model, &sink);
        world.tune = limit;
        let process = world.start();
        process.say("a").await;
        world.settle().await;
        assert_eq!(sink.texts(), ["a 1", CUT_SHORT]);
        let [letter] = &world.dead_letters().await[..] else {
            panic!("expected one letter")
        };
        assert!(letter.reason.contains("no route"), "{letter:?}");

        assert!(world.store.replay(letter.id).await.unwrap());
        world.settle().await;
        assert_eq!(sink.texts(), ["a 1", CUT_SHORT, "a 2", "a 3"]);
        assert_eq!((model.calls(), world.history().await.len()), (1, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_permanent_error_or_an_endless_wait_is_not_tried_again() {
    for error in [
        SendError::new(SendErrorKind::ChatGone, "blocked"),
        SendError::rate_limited(std::time::Duration::MAX),
    ] {
        let sink = RecordingSink::new().with_failure(1, error);
        let world = World::new(&three_pieces(), &sink);
        let process = world.start();
        process.say("a").await;
        world.settle().await;
        assert_eq!(
            (sink.attempts().len(), world.dead_letters().await.len()),
            (1, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_model_costs_one_notice_even_in_an_outage_and_a_replay_asks_again() {
    let broken = Script::new().fail(LlmError::new(ErrorClass::Format, "not allowed"));
    let (model, sink) = (
        ScriptedModel::new([broken, "hello".into()]),
        down_for(1..=2),
    );
    let world = World::new(&model, &sink);
    let process = world.start();
    process.say("a").await;
    process.say("b").await;
    world.settle().await;
    assert_eq!((sink.texts(), model.calls()), (vec![FAILED.to_owned()], 1));
    let [letter] = &world.dead_letters().await[..] else {
        panic!("expected one letter")
    };
    assert!(letter.reason.contains("not allowed"), "{letter:?}");
    assert!(letter.to_inbound().unwrap().ids().eq(["a", "b"]));

    world.store.replay(letter.id).await.unwrap();
    world.settle().await;
    assert_eq!(sink.texts(), [FAILED, "hello"]);
    assert_eq!(world.history().await, ["a\nb", "hello"]);
}

#[tokio::test(start_paused = true)]
async fn a_broken_stream_is_replayed_under_new_keys() {
    let broken = Script::new()
        .text("one\n\ntwo")
        .pause(secs(1))
        .fail("reset");
    let (model, sink) = (
        ScriptedModel::new([broken, "whole".into()]),
        RecordingSink::new(),
    );
    let world = World::new(&model, &sink);
    let process = world.start();
    process.say("a").await;
    world.settle().await;
    world
        .store
        .replay(world.dead_letters().await[0].id)
        .await
        .unwrap();
    world.settle().await;

    assert_eq!(sink.texts(), ["one", "two", CUT_SHORT, "whole"]);
    let key = |attempt: usize| sink.attempts()[attempt].outbound.idempotency_key();
    assert_ne!(key(0), key(3));
}

#[tokio::test(start_paused = true)]
async fn without_resend_unknown_an_outage_leaves_a_dead_letter_and_skips_nothing() {
    let bad_gateway = || SendError::new(SendErrorKind::Server, "bad gateway");
    let sink = RecordingSink::new().with_failure(1, bad_gateway());
    let sink = sink.with_failure(2, bad_gateway());
    let mut world = World::new(&three_pieces(), &sink);
    world.tune = |inbox| inbox.with_resend_unknown(false);
    let process = world.start();
    process.say("a").await;
    world.settle().await;
    let [letter] = &world.dead_letters().await[..] else {
        panic!("expected one letter; the chat got {:?}", sink.texts())
    };
    assert!(letter.reason.contains("may have arrived"), "{letter:?}");

    world.store.replay(letter.id).await.unwrap();
    world.settle().await;
    assert_eq!(sink.texts(), ["a 1", "a 2", "a 3"]);
}

#[tokio::test(start_paused = true)]
async fn without_resend_unknown_a_notice_that_may_have_arrived_is_not_repeated() {
    let broken = Script::new().fail(LlmError::new(ErrorClass::Billing, "no credit"));
    let timeout = SendError::new(SendErrorKind::Timeout, "no answer");
    let sink = RecordingSink::new().with_failure(1, timeout);
    let mut world = World::new(&ScriptedModel::new([broken]), &sink);
    world.tune = |inbox| inbox.with_resend_unknown(false);
    let process = world.start();
    process.say("a").await;
    world.settle().await;
    assert_eq!(sink.attempts().len(), 1);
    assert_eq!(world.dead_letters().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_only_sends_leaves_the_history_as_it_is() {
    for text in ["/new a", "a"] {
        let blocked = SendError::new(SendErrorKind::ChatGone, "blocked");
        let sink = RecordingSink::new().with_failure(2, blocked);
        let world = World::new(&three_pieces(), &sink);
        let process = world.start();
        process.say(text).await;
        world.settle().await;
        process.say("b").await;
        world.settle().await;
        let history = world.history().await;

        let letters = world.dead_letters().await;
        world.store.replay(letters[0].id).await.unwrap();
        world.settle().await;
        assert_eq!(sink.texts().last().unwrap(), "a 3");
        assert_eq!(world.history().await, history);
    }
}

#[tokio::test]
async fn a_store_that_wraps_another_says_once_that_it_failed() {
    let inner = StoreFuture::<()>::new(async { Err("no route") });
    let error = StoreFuture::new(inner).await.unwrap_err();
    assert_eq!(format!("{error:#}"), "the store failed: no route");
}
