//! The lease is checked before each request to the platform, whatever made that request wait.

use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    DeliverLayer, HumanDelayLayer, Inbound, InboxLayer, PerRequestRetryLayer, RateLimitLayer,
    SessionLayer,
    inbox::MemoryInbox,
    markup::Format,
    message::{BoxSink, SendError},
    rate_limit::Rate,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

/// Sinks at which the second piece waits for 30 s.
fn waiting_sinks() -> [(RecordingSink, BoxSink); 3] {
    let (delayed, paced) = (RecordingSink::new(), RecordingSink::new());
    let retried = RecordingSink::new().with_failure(2, SendError::rate_limited(secs(30)));
    let delay = HumanDelayLayer::custom(secs(30), secs(30));
    let pace = RateLimitLayer::per_chat().with_rate(Rate::every(secs(30)));
    let retry = PerRequestRetryLayer::default();
    [
        (delayed.clone(), BoxSink::new(delay.layer(delayed))),
        (paced.clone(), BoxSink::new(pace.layer(paced))),
        (retried.clone(), BoxSink::new(retry.layer(retried))),
    ]
}

#[tokio::test(start_paused = true)]
async fn a_piece_that_waited_past_the_lease_is_not_sent_by_the_old_holder() {
    for (platform, sink) in waiting_sinks() {
        let mut world = World::new(&three_pieces(), &sink);
        let cut_off = world.start();
        cut_off.say("a").await;
        sleep(secs(2)).await;
        cut_off.link.fail(1.0);
        world.sink = BoxSink::new(platform.clone());
        let _other = world.start();
        sleep(secs(60)).await;
        cut_off.link.fail(0.0);
        sleep(secs(120)).await;
        assert_eq!(platform.texts(), ["a 1", "a 2", "a 3"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_piece_that_waited_past_the_lease_is_sent_once_that_is_renewed() {
    for (platform, sink) in waiting_sinks() {
        let world = World::new(&three_pieces(), &sink);
        let process = world.start();
        process.say("a").await;
        sleep(secs(2)).await;
        process.link.fail(1.0);
        sleep(secs(60)).await;
        assert_eq!(platform.texts(), ["a 1"]);
        process.link.fail(0.0);
        world.settle().await;
        assert_eq!(platform.texts(), ["a 1", "a 2", "a 3"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_within_the_lease_does_not_ask_the_store() {
    let platform = RecordingSink::new().with_failure(1, SendError::rate_limited(secs(5)));
    let sink = PerRequestRetryLayer::default().layer(platform.clone());
    let world = World::new(&three_pieces(), &sink);
    let process = world.start();
    process.say("a").await;
    sleep(secs(1)).await;
    process.link.fail(1.0);
    sleep(secs(7)).await;
    assert_eq!(platform.texts(), ["a 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_notice_is_not_retried_by_a_replica_that_has_lost_the_chat() {
    let platform = RecordingSink::new().with_failure(1, SendError::rate_limited(secs(30)));
    let sink = PerRequestRetryLayer::default().layer(platform.clone());
    let mut world = World::new(&ScriptedModel::new([Script::new().fail("no")]), &sink);
    let cut_off = world.start();
    cut_off.say("a").await;
    sleep(secs(2)).await;
    cut_off.link.fail(1.0);
    world.sink = BoxSink::new(platform.clone());
    let _other = world.start();
    sleep(secs(60)).await;
    assert_eq!(platform.texts(), [FAILED]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_in_a_task_of_its_own_sends_nothing_once_the_inbox_has_dropped_it() {
    for (is_dropped, pieces) in [(false, 3), (true, 0)] {
        // The retry is due well within the lease.
        let platform = RecordingSink::new().with_failure(1, SendError::rate_limited(secs(3)));
        let sink = PerRequestRetryLayer::default().layer(platform.clone());
        let deliver = DeliverLayer::new(by_paragraph(Format::markdown()).layer(sink));
        let session = SessionLayer::default().layer(three_pieces());
        let turns = deliver.with_typing(None).layer(session);
        let spawn =
            service_fn(move |message: Inbound| tokio::spawn(turns.clone().oneshot(message)));
        let inbox = InboxLayer::new(MemoryInbox::default(), "bot");
        let bot = inbox.layer(spawn);
        bot.clone().oneshot(message("a")).await.unwrap();
        sleep(secs(1)).await;
        assert_eq!(platform.attempts().len(), 1);
        if is_dropped {
            inbox.handle().abort();
        }
        sleep(secs(60)).await;
        assert_eq!(platform.texts().len(), pieces);
    }
}
