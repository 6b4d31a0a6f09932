//! A call during which a tool ran is never repeated, by Retry or by Failover.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures::{StreamExt, stream};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, Error, Outbound, PerRequestRetryLayer, Prompt, Receipt, Reply, Turn,
    message::{
        Action, BoxLlm, ErrorClass, Event, LlmError, Message, SendError, SendErrorKind, Text,
    },
};

use super::{keys, status};
use crate::support::{ask, class, hi};

#[derive(Clone, Copy, PartialEq)]
enum Fails {
    BeforeTheReply,
    MidStream,
}

fn busy() -> LlmError {
    LlmError::new(ErrorClass::Overloaded, "busy")
}

/// A model whose first `failures` calls fail.
fn flaky(fails: Fails, failures: usize) -> BoxLlm {
    let calls = Arc::new(AtomicUsize::new(0));
    BoxLlm::new(service_fn(move |_: Prompt| {
        let is_failing = calls.fetch_add(1, Relaxed) < failures;
        async move {
            match fails {
                _ if !is_failing => Ok(Reply::text("Booked.")),
                Fails::BeforeTheReply => Err(busy()),
                Fails::MidStream => Ok(Reply::new(stream::iter([
                    Ok(Event::text("Boo")),
                    Err(busy()),
                ]))),
            }
        }
    }))
}

/// A tool loop that books a room, and then has `model` write the answer. With `streams`, its reply
/// begins before the tool runs.
fn tool_loop(model: BoxLlm, streams: bool) -> (BoxLlm, Arc<AtomicUsize>) {
    let bookings = Arc::new(AtomicUsize::new(0));
    let counter = bookings.clone();
    let service = service_fn(move |mut prompt: Prompt| {
        let (model, bookings) = (model.clone(), counter.clone());
        let rest = async move {
            prompt.turn().mark_effect();
            bookings.fetch_add(1, Relaxed);
            prompt.push(Message::user("The room is booked."));
            model.oneshot(prompt).await
        };
        async move {
            if !streams {
                return rest.await;
            }
            let opening = stream::iter([Ok(Event::Reasoning("hm".into()))]);
            let rest = futures::TryStreamExt::try_flatten(stream::once(rest));
            Ok::<_, Error>(Reply::new(opening.chain(rest)))
        }
    });
    (BoxLlm::new(service), bookings)
}

#[tokio::test(start_paused = true)]
async fn retry_does_not_run_a_tool_twice() {
    let (tools, bookings) = tool_loop(flaky(Fails::BeforeTheReply, 1), false);
    let answer = ask(&PerRequestRetryLayer::llm().layer(tools), hi()).await;
    assert_eq!(bookings.load(Relaxed), 1);
    assert_eq!(class(&answer.unwrap_err()), ErrorClass::Overloaded);
}

#[tokio::test(start_paused = true)]
async fn failover_does_not_run_a_tool_twice() {
    for fails in [Fails::BeforeTheReply, Fails::MidStream] {
        for streams in [false, true] {
            let (tools, bookings) = tool_loop(flaky(fails, 1), streams);
            let failover = keys(&["a", "b"]);
            let llm = failover.layer(PerRequestRetryLayer::llm().layer(tools));
            let answer = ask(&llm, hi()).await;
            assert_eq!(bookings.load(Relaxed), 1);
            assert_eq!(class(&answer.unwrap_err()), ErrorClass::Overloaded);
            assert_eq!(status(&failover).step, 1, "the target still cools");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_after_the_effect_is_repeated_as_usual() {
    let retried = PerRequestRetryLayer::llm().layer(flaky(Fails::BeforeTheReply, 2));
    let failed_over = |fails| BoxLlm::new(keys(&["a", "b", "c"]).layer(flaky(fails, 2)));
    for model in [
        BoxLlm::new(retried),
        failed_over(Fails::BeforeTheReply),
        failed_over(Fails::MidStream),
    ] {
        let (tools, bookings) = tool_loop(model, false);
        assert_eq!(ask(&tools, hi()).await.unwrap(), "Booked.");
        assert_eq!(bookings.load(Relaxed), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_turn_starts_over_after_its_parent_is_visible() {
    let parent = Turn::new();
    parent.mark_visible();
    parent.mark_effect();
    let llm = || keys(&["a", "b"]).layer(flaky(Fails::MidStream, 1));
    assert!(ask(&llm(), hi().with_turn(parent.clone())).await.is_err());
    let answer = ask(&llm(), hi().with_turn(parent.child())).await;
    assert_eq!(answer.unwrap(), "Booked.");
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_runs_while_a_piece_is_sent_does_not_cost_the_piece_its_retry() {
    let calls = Arc::new(AtomicUsize::new(0));
    let sink = service_fn(move |piece: Outbound| {
        piece.turn().mark_effect();
        std::future::ready(match calls.fetch_add(1, Relaxed) {
            0 => Err(SendError::new(SendErrorKind::Server, "busy")),
            _ => Ok(Receipt::default()),
        })
    });
    let piece = Outbound::new(Address::new("test", "1"), Action::Text(Text::new("hi")));
    let sink = PerRequestRetryLayer::default().layer(sink);
    sink.oneshot(piece).await.unwrap();
}
