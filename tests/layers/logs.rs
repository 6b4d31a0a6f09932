//! What the layers tell the operator.

use std::sync::Mutex;

use tower::{Layer, ServiceExt};
use tower_reply::{
    AccessLayer,
    message::ErrorClass,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::{handler::Handler, support::*};

/// One test, with a global subscriber: a scoped one misses events that other threads reach first.
#[tokio::test(start_paused = true)]
async fn the_log_has_the_id_of_a_refused_sender_and_the_cause_of_a_failure() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
    subscriber
        .with_ansi(false)
        .with_writer(Mutex::new(file.reopen().unwrap()))
        .init();

    let stranger = tower_reply::Inbound::new(chat(), "stranger-17", "words of the chat");
    AccessLayer::new()
        .layer(Handler::taking(0))
        .oneshot(stranger)
        .await
        .unwrap();
    let error = llm_error(ErrorClass::Billing).with_source("balance is -3");
    let (model, sink) = (
        ScriptedModel::always(Script::new().fail(error)),
        RecordingSink::new(),
    );
    let bot = answering(bare_sessions(), model, &sink);
    bot.oneshot(in_group("ann", "words of the chat"))
        .await
        .unwrap_err();

    let log = std::fs::read_to_string(file.path()).unwrap();
    assert!(
        log.lines()
            .any(|line| line.contains("stranger-17") && line.contains("allow_from"))
    );
    assert!(log.contains("(billing): balance is -3"));
    assert!(!log.contains("words of the chat"));
    assert!(!sink.texts().concat().contains("billing"));
}
