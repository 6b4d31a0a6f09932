//! No layer above an inbox lets a receiver acknowledge a message before it is stored.

use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, buffer::BufferLayer, service_fn};
use tower_reply::{
    BoxError, DebounceLayer, DedupeLayer, Inbound, InboxLayer, Outcome, QueueLayer,
    channel::Intake,
    inbox::{Inbox, MemoryInbox},
    message::BoxBot,
};

use crate::support::*;

/// An inbox whose store takes a few milliseconds, and then fails.
fn failing_inbox() -> Inbox {
    let link = Flaky::new(&MemoryInbox::default(), 0);
    link.fail(1.0);
    let answer = service_fn(async |_: Inbound| Ok::<_, BoxError>(Outcome::Answered));
    InboxLayer::new(link, "bot").layer(answer)
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_is_not_acknowledged_whatever_is_above_the_inbox() {
    let inbox = failing_inbox();
    let awaits_first = service_fn(move |message: Inbound| {
        let inbox = inbox.clone();
        async move {
            sleep(secs(60)).await;
            inbox.oneshot(message).await
        }
    });
    let bots = [
        BoxBot::new(awaits_first),
        BoxBot::new(BufferLayer::new(8).layer(failing_inbox())),
        BoxBot::new(DedupeLayer::default().layer(failing_inbox())),
        BoxBot::new(QueueLayer::default().layer(failing_inbox())),
    ];
    for (number, bot) in bots.into_iter().enumerate() {
        let intake = Intake::new(bot);
        assert!(intake.accept(message("a")).await.is_err(), "bot {number}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_waits_above_the_inbox_is_not_acknowledged() {
    let intake = Intake::new(DedupeLayer::default().layer(failing_inbox()));
    let (first, repeat) = tokio::join!(intake.accept(message("a")), intake.accept(message("a")));
    assert!(first.is_err() && repeat.is_err());
}

#[tokio::test(start_paused = true)]
async fn debounce_above_the_inbox_acknowledges_nothing_once_the_inbox_is_known() {
    let bot = DebounceLayer::default().layer(failing_inbox());
    let told = Intake::new(bot.clone()).with_wait(true);
    assert!(told.accept(message("a")).await.is_err());

    let untold = Intake::new(bot);
    let _first = untold.accept(message("b")).await;
    sleep(secs(10)).await;
    assert!(untold.accept(message("c")).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn without_an_inbox_a_message_is_acknowledged_once_it_is_held() {
    let slow = service_fn(async |_: Inbound| {
        sleep(secs(60)).await;
        Ok::<_, BoxError>(Outcome::Answered)
    });
    let bots = [
        BoxBot::new(DebounceLayer::default().layer(slow)),
        BoxBot::new(QueueLayer::default().layer(slow)),
        BoxBot::new(DedupeLayer::default().layer(QueueLayer::default().layer(slow))),
    ];
    let started = Instant::now();
    for bot in bots {
        let intake = Intake::new(bot);
        for text in ["a", "a", "b"] {
            intake.accept(message(text)).await.unwrap();
        }
    }
    assert_eq!(started.elapsed(), secs(0));
}
