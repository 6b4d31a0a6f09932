//! The lease is checked before each request to the platform, whatever made that request wait, and
//! is lost only by a holder that is silent while the store is there.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, DeliverLayer, HumanDelayLayer, Inbound, InboxLayer, PerRequestRetryLayer,
    RateLimitLayer, SessionLayer,
    inbox::{InboxStore, MemoryInbox},
    markup::Format,
    message::{BoxBot, BoxSink, SendError},
    rate_limit::Rate,
    store::redis::RedisStore,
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

const PIECES: usize = 8;

fn streaming(pause: Duration) -> ScriptedModel {
    let piece = move |script: Script, number| script.text(format!("p{number}\n\n")).pause(pause);
    ScriptedModel::always((0..PIECES).fold(Script::new(), piece))
}

async fn start_twenty_replies(replicas: [&BoxBot; 2], sink: &RecordingSink) {
    for chat in 0..20 {
        let message = Inbound::new(Address::new("test", chat.to_string()), "ann", "hi");
        replicas[chat % 2].clone().oneshot(message).await.unwrap();
    }
    while sink.texts().len() < 20 {
        sleep(Duration::from_millis(10)).await;
    }
}

fn assert_twenty_whole_replies(sink: &RecordingSink) {
    let sent = sink.sent();
    for chat in (0..20).map(|chat| chat.to_string()) {
        let own = sent
            .iter()
            .filter(|it| it.outbound.address().chat() == chat);
        let texts: Vec<_> = own.map(|it| it.outbound.text().unwrap()).collect();
        assert_eq!(
            texts,
            (0..PIECES).map(|it| format!("p{it}")).collect::<Vec<_>>()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_stores_absence_counts_against_no_lease() {
    // Whichever replica is back first, and however much of the term had gone.
    for (first, delay, away) in [(0, 0, 13), (1, 1, 13), (0, 2, 13), (1, 3, 200)] {
        let (model, sink) = (streaming(secs(4)), RecordingSink::new());
        let world = World::new(&model, &sink);
        let replicas = [world.start(), world.start()];
        start_twenty_replies([&replicas[0].bot, &replicas[1].bot], &sink).await;
        sleep(secs(delay)).await;
        replicas.iter().for_each(|replica| replica.link.fail(1.0));
        sleep(secs(away)).await;
        replicas[first].link.fail(0.0);
        sleep(secs(4)).await;
        replicas[1 - first].link.fail(0.0);
        world.settle().await;
        assert_twenty_whole_replies(&sink);
        assert_eq!(model.calls(), 20);
    }
}

#[tokio::test(start_paused = true)]
async fn the_chats_of_a_replica_that_died_meanwhile_move_within_a_term() {
    let sink = RecordingSink::new();
    let world = World::new(&streaming(secs(4)), &sink);
    let dying = world.start();
    dying.say("a").await;
    sleep(secs(1)).await;
    let other = world.start();
    other.link.fail(1.0);
    dying.crash_after(5_000).await;
    sleep(secs(13)).await;
    other.link.fail(0.0);
    let back = Instant::now();
    world.settle().await;
    assert!(back.elapsed() <= secs(10), "{:?}", back.elapsed());
    assert_eq!(sink.texts().last().unwrap(), CUT_SHORT);
}

#[tokio::test(start_paused = true)]
async fn lost_answers_leave_no_chat_and_no_stop_unnoticed() {
    for seed in 0..20 {
        let model = ScriptedModel::always(Script::new().hang());
        let world = World::new(&model, &RecordingSink::new());
        let process = world.start_with(Flaky::new(&world.store, seed), world.sessions.clone());
        // This keeps the holder's term from running out.
        let busy = Inbound::new(Address::new("test", "busy"), "bob", "hi");
        process.send(busy).await.unwrap();
        for (text, in_flight) in [("a", 2), ("/stop", 1)] {
            sleep(secs(1)).await;
            process.link.fail(0.3);
            while process.send(message(text)).await.is_err() {}
            sleep(secs(1)).await;
            process.link.fail(0.0);
            sleep(secs(6)).await;
            assert_eq!(model.in_flight(), in_flight, "{seed} {text}");
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_server_that_is_paused_or_restarted_for_longer_than_a_lease_cuts_no_reply() {
    let check = async |restarts: bool| {
        let (mut server, sink) = (RedisServer::start(&[]), RecordingSink::new());
        let world = World::new(&streaming(secs(1) / 2), &sink);
        let stores = [(); 2].map(|()| RedisStore::new(&server.url()).unwrap());
        let replicas = stores.each_ref().map(|store| {
            let inbox = InboxLayer::new(store.clone(), "bot").with_lease(secs(5));
            world.stack(inbox, world.sessions.clone())
        });
        start_twenty_replies(replicas.each_ref(), &sink).await;
        match restarts {
            true => server.kill(),
            false => assert_eq!(server.command("CLIENT PAUSE 6500"), "+OK"),
        }
        sleep(Duration::from_millis(6_500)).await;
        if restarts {
            server.restart();
        }
        while !(stores[0].backlog().await).is_ok_and(|it| it.entries.is_empty()) {
            sleep(Duration::from_millis(50)).await;
        }
        assert_twenty_whole_replies(&sink);
    };
    let both = async { tokio::join!(check(false), check(true)) };
    timeout(secs(90), both).await.unwrap();
}
