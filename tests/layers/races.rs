//! Messages that arrive together, as in one poll, whose calls the runtime starts in any order.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;
use tower::{Layer, Service, ServiceExt};
use tower_reply::{
    DebounceLayer, DedupeLayer, Inbound,
    Outcome::{self, Answered, Cancelled},
    QueueLayer,
    command::Commands,
    dedupe::{ClaimStatus, DedupeKey, DedupeStore},
    queue::QueueMode,
    store::StoreFuture,
    testing::{Script, ScriptedModel},
};

use crate::{conversation::Conversation, handler::Handler, support::*};

/// Makes the calls in order, and polls the last one first.
async fn together<S>(mut service: S, texts: &[&str]) -> Vec<Outcome>
where
    S: Service<Inbound, Response = Outcome, Error: std::fmt::Debug>,
{
    let mut calls = Vec::new();
    for text in texts {
        let message = direct(text).with_id(*text);
        calls.push(service.ready().await.unwrap().call(message));
    }
    let results = join_all(calls.into_iter().rev()).await;
    results.into_iter().rev().map(Result::unwrap).collect()
}

#[tokio::test(start_paused = true)]
async fn debounce_lets_nothing_overtake_a_stop() {
    let queue = QueueLayer::default().layer(Handler::taking(1_000));
    let bot = DebounceLayer::new(Duration::ZERO).layer(queue);
    assert_eq!(together(bot, &["/stop", "after"]).await, [Answered; 2]);
}

/// Grants each claim sooner than the one before.
struct WarmingUp(std::sync::atomic::AtomicU64);

impl DedupeStore for WarmingUp {
    fn claim(&self, _: &DedupeKey, _: u64, _: Duration, _: Duration) -> StoreFuture<ClaimStatus> {
        let wait = self.0.fetch_sub(1, std::sync::atomic::Ordering::Relaxed);
        StoreFuture::new(async move {
            sleep(ms(wait)).await;
            Ok::<_, tower_reply::BoxError>(ClaimStatus::Granted)
        })
    }

    fn commit(&self, _: &DedupeKey, _: Duration) -> StoreFuture<()> {
        StoreFuture::ready(())
    }

    fn release(&self, _: &DedupeKey, _: u64) -> StoreFuture<()> {
        StoreFuture::ready(())
    }
}

#[tokio::test(start_paused = true)]
async fn dedupe_lets_nothing_overtake_a_stop() {
    let queue = QueueLayer::default().layer(Handler::taking(1_000));
    let dedupe = DedupeLayer::default().with_store(WarmingUp(5.into()));
    let outcomes = together(dedupe.layer(queue), &["/stop", "after"]).await;
    assert_eq!(outcomes, [Answered; 2]);
}

#[tokio::test(start_paused = true)]
async fn talk_that_has_not_begun_is_joined_and_not_interrupted() {
    let handler = Handler::taking(1_000);
    let queue = QueueLayer::new(QueueMode::Interrupt).layer(handler.clone());
    let outcomes = together(queue, &["a", "b"]).await;
    assert!(!outcomes.contains(&Cancelled), "{outcomes:?}");
    assert_eq!(handler.timeline(), ["0 a\nb"]);
}

#[tokio::test(start_paused = true)]
async fn talk_does_not_interrupt_a_command() {
    let model = ScriptedModel::always(Script::new().pause(ms(2_000)).text("ok"));
    let talk = Conversation::with(model, Commands::default(), QueueMode::Interrupt);
    talk.owner_says("first").await;
    let outcomes = play(&talk.bot, [(0, direct("/compact")), (100, direct("next"))]).await;
    assert_eq!(outcomes, [Answered; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_closed_command_stops_nothing_however_it_is_dressed() {
    let mut commands = Commands::default();
    commands.set_owners_only("new", true).unwrap();
    for text in ["/new", "@bot @bot /new", "/t low /new"] {
        let model = ScriptedModel::always(Script::new().pause(ms(9_000)).text("ok"));
        let talk = Conversation::with(model, commands.clone(), QueueMode::Collect);
        let calls = [
            (0, in_group("ann", "@bot hi")),
            (1_000, in_group("bob", text)),
        ];
        assert_eq!(play(&talk.bot, calls).await, [Answered; 2], "{text}");
    }
}
