//! What the layers below Deliver see of a reply that is resumed.

use std::sync::{Arc, Mutex};

use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    DeliverLayer, Delivery, Error, Inbound, InboxLayer, Reply, SessionLayer,
    inbox::{Inbox, MemoryInbox},
    message::{Action, ErrorClass, Event, FinishReason, LlmError, PieceKind, Poll},
    session::Envelope,
    testing::{RecordingSink, Script, ScriptedModel},
    turn::{PieceSender, PlannedPiece},
};

use crate::support::*;

/// Whether each call of the layer above Session was marked as resumed.
type Calls = Arc<Mutex<Vec<bool>>>;

/// A stack with a layer above Session that answers `faq` by itself.
fn start(world: &World, calls: &Calls) -> Inbox {
    let session = SessionLayer::default().with_envelope(Envelope::off());
    let session = session.with_store(world.sessions.clone());
    let (session, calls) = (session.layer(world.model.clone()), calls.clone());
    let faq = service_fn(move |message: Inbound| {
        calls.lock().unwrap().push(message.turn().is_resumed());
        let session = session.clone();
        async move {
            match message.text() {
                "faq" => Ok(Reply::text("one\n\ntwo")),
                _ => session.oneshot(message).await,
            }
        }
    });
    let deliver = DeliverLayer::new(world.chunk.layer(world.sink.clone())).with_typing(None);
    (world.tune)(InboxLayer::new(world.store.clone(), "bot")).layer(deliver.layer(faq))
}

async fn run(world: &World, text: &str) -> Vec<bool> {
    let calls = Calls::default();
    let bot = start(world, &calls);
    bot.clone().oneshot(message(text)).await.unwrap();
    world.settle().await;
    calls.lock().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn the_tries_of_a_send_reach_no_lower_layer_and_its_end_does_once() {
    let sink = down_for(2..=6);
    let world = World::new(&three_pieces(), &sink);
    assert_eq!(run(&world, "a").await, [false, true]);
    assert_eq!(sink.texts(), ["a 1", "a 2", "a 3"]);
    assert_eq!(world.history().await, ["a", "a 1\n\na 2\n\na 3"]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_given_up_enters_the_history_as_far_as_it_arrived() {
    let mut world = World::new(&three_pieces(), &down_for(2..=4));
    world.tune = |inbox| inbox.with_max_tries(3);
    assert_eq!(run(&world, "a").await, [false, true]);
    assert_eq!(world.history().await, ["a", "a 1"]);
}

#[tokio::test(start_paused = true)]
async fn the_tries_of_a_notice_reach_no_lower_layer() {
    let script = Script::new().text("one");
    let script = script.event(Event::Finish(FinishReason::Length));
    let (sink, model) = (down_for(2..=5), ScriptedModel::new([script]));
    let world = World::new(&model, &sink);
    assert_eq!(run(&world, "a").await, [false]);
    assert_eq!(sink.texts().len(), 2);
    assert_eq!(world.history().await, ["a", "one"]);
}

#[tokio::test(start_paused = true)]
async fn a_layer_that_answered_by_itself_is_not_asked_again() {
    let sink = down_for(2..=4);
    let broken = Script::new().fail(LlmError::new(ErrorClass::Billing, "no credit"));
    let world = World::new(&ScriptedModel::new([broken]), &sink);
    assert_eq!(run(&world, "faq").await, [false]);
    assert_eq!(sink.texts(), ["one", "two"]);
    assert!(world.history().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_part_that_started_over_is_resumed_as_it_was_written_last() {
    // The restart and the new text come together, and leave as many pieces waiting as before.
    let script = Script::new().text("wait").event(Event::EndOfPart);
    let script = script
        .text("old\n\nrest")
        .pause(secs(1))
        .event(Event::Restart);
    let script = script.text("new\n\nrest").hang();
    let sink = RecordingSink::new().with_latency(secs(5));
    let world = World::new(&ScriptedModel::new([script]), &sink);
    let process = world.start();
    process.say("a").await;
    process.crash_after(3_000).await;
    let _next = world.start();
    sleep(secs(60)).await;
    assert_eq!(sink.texts(), ["wait", "wait", "new", CUT_SHORT]);
    assert_eq!(world.history().await, ["a", "wait\n\nnew"]);
}

#[tokio::test(start_paused = true)]
async fn any_action_that_a_chunk_plans_is_stored_and_resumed() {
    let (message_id, emoji) = ("7".into(), "👍".into());
    let actions = [
        Action::Poll(Poll::new("Tea?", ["yes", "no"])),
        Action::Reaction { message_id, emoji },
    ];
    let (sink, planned) = (down_for(1..=1), actions.clone());
    let platform = sink.clone();
    let chunk = service_fn(move |delivery: Delivery| {
        let (mut sender, mut sink) = (PieceSender::new(&delivery), platform.clone());
        if !sender.is_resumed() {
            for action in planned.clone() {
                sender.push(PlannedPiece::new(action, PieceKind::Final, None));
            }
            sender.complete(None);
        }
        async move {
            sender
                .flush(&mut sink)
                .await
                .map(|()| sender.into_receipts())
        }
    });
    let answer = service_fn(async |_: Inbound| Ok::<_, Error>(Reply::empty()));
    let deliver = DeliverLayer::new(chunk).with_typing(None);
    let bot = InboxLayer::new(MemoryInbox::default(), "bot").layer(deliver.layer(answer));
    bot.clone().oneshot(message("a")).await.unwrap();
    sleep(secs(60)).await;
    let sent = sink.sent().into_iter();
    assert!(sent.map(|sent| sent.outbound.action().clone()).eq(actions));
}
