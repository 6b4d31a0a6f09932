//! What the layers tell the operator.

use std::{cell::RefCell, io, sync::Once};

use tower::{Layer, ServiceExt};
use tower_reply::{
    AccessLayer, DefaultStack, FailoverLayer, HumanDelayLayer, Inbound,
    failover::Profile,
    markup::Format,
    message::ErrorClass,
    testing::{RecordingSink, Script, ScriptedModel},
};
use tracing_subscriber::{filter::dynamic_filter_fn, prelude::*};

use crate::{handler::Handler, support::*};

thread_local! {
    static LOG: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

struct ThreadLog;

impl io::Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.get_or_insert_default().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What `work` logs. The subscriber is global: a scoped one misses events that other threads reach
/// first.
async fn log_of(work: impl Future) -> String {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let is_wanted = || LOG.try_with(|log| log.borrow().is_some()) == Ok(true);
        let lines = tracing_subscriber::fmt::layer().with_ansi(false);
        tracing_subscriber::registry()
            .with(dynamic_filter_fn(move |_, _| is_wanted()))
            .with(lines.with_writer(|| ThreadLog))
            .init();
    });
    LOG.set(Some(Vec::new()));
    work.await;
    String::from_utf8(LOG.take().unwrap()).unwrap()
}

fn has_line(log: &str, parts: &[&str]) -> bool {
    log.lines()
        .any(|line| parts.iter().all(|part| line.contains(part)))
}

#[tokio::test(start_paused = true)]
async fn the_log_has_the_id_of_a_refused_sender_and_the_cause_of_a_failure() {
    let stranger = Inbound::new(chat(), "stranger-17", "words of the chat");
    let access = AccessLayer::new().layer(Handler::taking(0));
    let error = llm_error(ErrorClass::Billing).with_source("balance is -3");
    let model = ScriptedModel::always(Script::new().fail(error));
    let sink = RecordingSink::new();
    let bot = answering(bare_sessions(), model, &sink);
    let log = log_of(async {
        access.oneshot(stranger).await.unwrap();
        let message = in_group("ann", "words of the chat");
        bot.oneshot(message).await.unwrap_err();
    })
    .await;

    assert!(
        has_line(&log, &["WARN", "stranger-17", "allow_from"]),
        "{log}"
    );
    assert!(
        has_line(&log, &["ERROR", "(billing): balance is -3"]),
        "{log}"
    );
    assert!(!log.contains("words of the chat"), "{log}");
    assert!(!sink.texts().concat().contains("billing"));
}

#[tokio::test(start_paused = true)]
async fn each_layer_logs_its_decisions_and_no_text() {
    let model = ScriptedModel::always("private a\n\nprivate b\n\nprivate c");
    let sink = RecordingSink::new().with_failure(1, "down");
    let bot = DefaultStack::new(model, sink, Format::plain())
        .with_access(AccessLayer::new().with_allowed(["*"]))
        .with_failover(FailoverLayer::new([Profile::api_key("work", "private")]))
        .with_chunk(by_paragraph(Format::plain()))
        .with_human_delay(HumanDelayLayer::custom(ms(900), ms(0)))
        .build();
    let calls = [
        (0, direct("private").with_id("1")),
        (100, direct("private").with_id("1")),
        (200, direct("private /t low").with_id("2")),
        (800, direct("/v private /model a/private")),
        (900, direct("/status")),
        (5_000, in_group("bob", "private")),
    ];
    let log = log_of(play(&bot, calls)).await;

    for (layer, decision) in [
        ("access", "passed sender=\"ann\""),
        ("dedupe", "passed as new"),
        ("dedupe", "dropped as a duplicate chat=test:1 id=\"1\""),
        ("dedupe", "passed: it has no key"),
        ("debounce", "held chat=test:1 window=500ms"),
        ("debounce", "merged into a burst"),
        ("debounce", "passed chat=test:1 messages=2 waited=700ms"),
        ("directive", "found /think"),
        (
            "directive",
            "found /verbose (wrong value), /model (refused)",
        ),
        ("mention", "ignored: not meant for the bot"),
        ("queue", "held behind the running turn"),
        ("queue", "began its turn chat=test:1 waited="),
        ("queue", "passed ahead of the line"),
        ("command", "answering its directives"),
        ("failover", "profile=\"work\""),
        (
            "human_delay",
            "pausing between blocks chat=test:1 wait=900ms",
        ),
        ("retry", "retrying attempt=1 delay=300ms"),
        ("retry", "succeeded attempt=2"),
        ("rate_limit", "passed waited=0ms"),
    ] {
        let target = format!("tower_reply::{layer}");
        assert!(has_line(&log, &[&target, decision]), "{decision}\n{log}");
    }
    assert!(!log.contains("private"), "{log}");
}
