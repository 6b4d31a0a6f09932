//! The bounds on a turn, and what the chat and an inbox make of them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, layer::util::Identity, service_fn};
use tower_reply::{
    BoxError, ChunkLayer, DefaultStack, DeliverLayer, Inbound, InboxLayer, LlmService, Outcome,
    Prompt, Reply,
    chunk::Streaming,
    deliver::lines::TIME_LIMIT,
    inbox::MemoryInbox,
    markup::Format,
    message::{BoxLlm, Event},
    testing::{RecordingSink, Script, ScriptedModel},
    turn::{TimeLimitExceeded, WaitingTime},
};

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

fn too_long() -> String {
    TIME_LIMIT.default_text().into()
}

/// A model that repeats `event` every `pause`, and its count of calls.
fn endless(event: Event, pause: Duration) -> (BoxLlm, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let count = calls.clone();
    let model = service_fn(move |_: Prompt| {
        count.fetch_add(1, Relaxed);
        let events = stream::repeat(event.clone()).then(move |event| async move {
            sleep(pause).await;
            Ok::<_, BoxError>(event)
        });
        async { Ok::<_, BoxError>(Reply::new(events)) }
    });
    (BoxLlm::new(model), calls)
}

fn stack(model: impl LlmService, sink: &RecordingSink) -> DefaultStack {
    DefaultStack::new(model, sink.clone(), Format::plain())
        .with_debounce(Identity::new())
        .with_human_delay(Identity::new())
}

fn within_a_minute(model: impl LlmService, sink: &RecordingSink) -> DefaultStack {
    stack(model, sink).with_deliver(|sink| DeliverLayer::new(sink).with_time_limit(MINUTE))
}

#[tokio::test(start_paused = true)]
async fn a_model_that_never_answers_has_half_an_hour() {
    let (hidden, _) = endless(Event::Reasoning("hm ".into()), ms(1_000));
    let hangs = BoxLlm::new(ScriptedModel::always(Script::new().hang()));
    for model in [hidden, hangs] {
        let (sink, start) = (RecordingSink::new(), Instant::now());
        let result = stack(model, &sink).build().oneshot(direct("hi")).await;
        assert!(result.unwrap_err().find::<TimeLimitExceeded>().is_some());
        assert_eq!(start.elapsed(), MINUTE * 30);
        assert_eq!(sink.texts(), [too_long()]);
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_written_in_time_is_sent_in_every_mode_and_stays_in_the_history() {
    for streaming in [Streaming::Block, Streaming::Off, Streaming::Edit] {
        let script = Script::new()
            .text("So")
            .pause(ms(59_000))
            .text(" far")
            .hang();
        let (model, sink) = (
            ScriptedModel::new([script, "ok".into()]),
            RecordingSink::new(),
        );
        let chunk = ChunkLayer::new(Format::plain().with_edits(ms(100))).with_streaming(streaming);
        let bot = within_a_minute(model.clone(), &sink)
            .with_chunk(chunk)
            .build();
        assert_eq!(say(&bot, "first").await, Outcome::Answered);
        assert_eq!(sink.texts(), ["So far".to_owned(), too_long()]);
        assert_eq!(model.in_flight(), 0);

        say(&bot, "second").await;
        assert_eq!(last_prompt(&model)[1], "So far");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_platform_is_not_a_slow_model() {
    let sink = RecordingSink::new().with_latency(MINUTE);
    let model = ScriptedModel::always(Script::new().tokens(&"a\n\n".repeat(20), 3));
    let chunk = by_paragraph(Format::plain()).with_read_ahead(1);
    say(
        &within_a_minute(model, &sink).with_chunk(chunk).build(),
        "hi",
    )
    .await;
    assert_eq!(sink.texts(), ["a"; 20]);
}

#[tokio::test(start_paused = true)]
async fn the_time_in_line_is_not_the_models() {
    for (thinks, expected) in [(ms(59_000), "ok".to_owned()), (ms(61_000), too_long())] {
        let model = service_fn(move |prompt: Prompt| async move {
            let waiting = WaitingTime::start(prompt.turn());
            sleep(MINUTE * 5).await;
            drop(waiting);
            sleep(thinks).await;
            Ok::<_, BoxError>(Reply::text("ok"))
        });
        let sink = RecordingSink::new();
        _ = within_a_minute(model, &sink)
            .build()
            .oneshot(direct("hi"))
            .await;
        assert_eq!(sink.texts(), [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_always_ready_runs_out_of_time_too() {
    let sink = RecordingSink::new();
    let endless = service_fn(async |_: Inbound| {
        let events = std::iter::repeat(Event::Reasoning("hm".into()));
        Ok::<_, BoxError>(Reply::from_events(events))
    });
    let deliver = DeliverLayer::new(ChunkLayer::new(Format::plain()).layer(sink.clone()));
    let turn = call_at(
        0,
        &deliver.with_time_limit(ms(500)).layer(endless),
        direct("hi"),
    );
    for _ in 0..50 {
        tokio::time::advance(ms(50)).await;
    }
    assert!(turn.is_finished());
    assert_eq!(sink.texts(), [too_long()]);
}

#[tokio::test(start_paused = true)]
async fn an_inbox_does_not_run_a_bounded_turn_again() {
    let shortened = Format::plain().shortened_notice().to_owned();
    for (event, pause, last) in [
        (Event::text("word ".repeat(100)), ms(10), shortened),
        (Event::text("word "), ms(1_000), too_long()),
        (Event::text(" "), ms(1_000), too_long()),
        (Event::Reasoning("hm ".into()), ms(1_000), too_long()),
    ] {
        let ((model, calls), sink) = (endless(event, pause), RecordingSink::new());
        let inbox = InboxLayer::new(MemoryInbox::default(), "test");
        let bot = within_a_minute(model, &sink).with_inbox(inbox).build();
        assert_eq!(say(&bot, "hi").await, Outcome::Stored);
        sleep(MINUTE * 15).await;

        let texts = sink.texts();
        assert_eq!((calls.load(Relaxed), texts.last()), (1, Some(&last)));
        assert_eq!(texts.iter().filter(|text| **text == last).count(), 1);
    }
}
