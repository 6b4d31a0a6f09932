//! Dedupe and Debounce over a request that wraps the message, and a response that wraps the outcome.

use tokio::time::{sleep, timeout};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_reply::{
    DebounceLayer, DedupeLayer, Error, Inbound,
    Outcome::{self, Answered, Cancelled, Duplicate, Merged},
    message::FromOutcome,
};

use crate::{dedupe::SlowStore, handler::Handler, support::*};

struct Tenant(Inbound);

fn tenant(text: &str, id: &str) -> Tenant {
    Tenant(direct(text).with_id(id))
}

fn id_of(tenant: &Tenant) -> Option<String> {
    tenant.0.id().map(str::to_owned)
}

fn message_of(tenant: &Tenant) -> Option<&Inbound> {
    Some(&tenant.0)
}

fn debounce() -> DebounceLayer<Tenant, ()> {
    DebounceLayer::custom(ms(500), |_: &Tenant| (), |all, later| all.0.merge(later.0))
        .with_message(message_of)
}

trait Bot:
    Service<Tenant, Response = Outcome, Error = Error, Future: Send> + Clone + Send + 'static
{
}

impl<S> Bot for S where
    S: Service<Tenant, Response = Outcome, Error = Error, Future: Send> + Clone + Send + 'static
{
}

fn unwrapping(handler: &Handler) -> impl Bot + use<> {
    handler.clone().map_request(|Tenant(message)| message)
}

/// Posts if the text says so, and then fails.
fn failing() -> impl Bot {
    service_fn(|Tenant(message)| async move {
        if message.text() == "post" {
            message.turn().mark_visible();
        }
        Err(Error::new("scripted failure"))
    })
}

#[tokio::test(start_paused = true)]
async fn by_default_a_wrapped_message_is_not_posted_twice() {
    let bot = DedupeLayer::default().with_key(id_of).layer(failing());
    bot.clone().oneshot(tenant("post", "1")).await.unwrap_err();
    assert_eq!(bot.oneshot(tenant("post", "1")).await.unwrap(), Duplicate);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_not_a_bots_is_tried_again_after_a_failure() {
    let layer = DedupeLayer::default().with_key(|order: &u64| Some(*order));
    let service = layer.layer(service_fn(|_| async { Err::<(), _>(Error::new("down")) }));
    for _ in 0..2 {
        service.clone().oneshot(7).await.unwrap_err();
    }
}

#[tokio::test(start_paused = true)]
async fn with_its_message_a_key_is_released_only_before_the_first_send() {
    let layer = DedupeLayer::default()
        .with_key(id_of)
        .with_message(message_of);
    let bot = layer.layer(failing());
    for text in ["quiet", "quiet", "post"] {
        bot.clone().oneshot(tenant(text, "1")).await.unwrap_err();
    }
    assert_eq!(bot.oneshot(tenant("post", "1")).await.unwrap(), Duplicate);
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_keeps_wrapped_messages_in_order() {
    for seed in 0..10 {
        let handler = Handler::taking(0);
        let layer = DedupeLayer::default()
            .with_key(id_of)
            .with_message(message_of);
        let bot = layer
            .with_store(SlowStore::seeded(seed))
            .layer(unwrapping(&handler));
        play(&bot, ["1", "2", "3"].map(|id| (0, tenant(id, id)))).await;
        assert_eq!(
            handler.take().iter().map(Inbound::text).collect::<String>(),
            "123"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_merged_call_decides_for_a_wrapped_message_whose_caller_left() {
    for (other, expected) in [("b", Duplicate), ("fail", Answered)] {
        let handler = Handler::taking(2_000);
        let layer = DedupeLayer::default()
            .with_key(id_of)
            .with_message(message_of);
        let bot = layer.layer(debounce().layer(unwrapping(&handler)));
        tokio::spawn(timeout(ms(1_000), bot.clone().oneshot(tenant("a", "1"))));
        call_at(1, &bot, tenant(other, "2"));
        assert_eq!(play(&bot, [(1_001, tenant("a", "1"))]).await, [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrapped_stop_cancels_the_waiting_text() {
    let handler = Handler::taking(0);
    let (bot, text) = (debounce().layer(unwrapping(&handler)), tenant("a", "1"));
    let turn = text.0.turn().clone();
    let outcomes = play(&bot, [(0, text), (1, tenant("/stop", "2"))]).await;
    assert_eq!(outcomes, [Cancelled, Answered]);
    assert!(turn.is_stopped());
}

#[tokio::test(start_paused = true)]
async fn a_wrapped_outcome_tells_every_caller_of_a_cancel() {
    #[derive(Debug, PartialEq)]
    struct Billed(Outcome);

    impl FromOutcome for Billed {
        fn from_outcome(outcome: Outcome) -> Self {
            Self(outcome)
        }

        fn outcome(&self) -> Option<Outcome> {
            Some(self.0)
        }
    }

    for (last, first) in [(Cancelled, Cancelled), (Answered, Merged)] {
        let bot = debounce().layer(service_fn(move |_| async move {
            sleep(ms(1)).await;
            Ok::<_, Error>(Billed(last))
        }));
        let responses = play(&bot, [(0, tenant("a", "1")), (1, tenant("b", "2"))]).await;
        assert_eq!(responses, [Billed(first), Billed(last)]);
    }
}
