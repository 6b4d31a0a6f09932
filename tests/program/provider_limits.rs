//! The bounds on a provider's calls, and on a turn.

use std::{
    collections::HashSet,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::body::Body;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::{sync::Semaphore, time::sleep};

use crate::support::{Answer, FakeTelegram, Model, Program, Serving, eventually, update};

const QUICK: &str = "inbound.debounce_ms = 0\nreply.typing = false\n";
const TWO_KEYS: &str = "'sk-model-key' }, { id = 'b', api_key = 'sk-other-key' }";

fn event(text: &str) -> String {
    let event = json!({ "choices": [{ "delta": { "content": text } }] });
    format!("data: {event}\n\n")
}

/// A model that takes `capacity` calls at once, and the most that it has had.
async fn model_taking(capacity: usize, length: Duration) -> (Model, Arc<AtomicUsize>) {
    let (slots, peak) = (
        Arc::new(Semaphore::new(capacity)),
        Arc::new(AtomicUsize::new(0)),
    );
    let most = peak.clone();
    let model = Model::start(move |_| {
        let Ok(slot) = slots.clone().try_acquire_owned() else {
            return Answer::json(429, json!({ "error": { "message": "Too many requests" } }));
        };
        most.fetch_max(capacity - slots.available_permits(), Relaxed);
        Answer::new(Body::from_stream(stream::once(async move {
            sleep(length).await;
            drop(slot);
            Ok::<_, Infallible>(event("Answered.") + "data: [DONE]\n\n")
        })))
    });
    (model.await, peak)
}

/// Has each of `chats` write once, and checks that each gets its answer and nothing else.
async fn all_are_answered(gateway: &Serving, telegram: &FakeTelegram, chats: u64) {
    let posts = stream::iter(1..=chats).for_each_concurrent(16, async |chat| {
        let message = update(chat, chat as i64, chat, "hi");
        assert_eq!(gateway.telegram(&message).await, 200);
    });
    posts.await;
    let answered = async || {
        sleep(Duration::from_millis(100)).await;
        let sent = telegram.0.requests("/sendMessage");
        (sent.len() as u64 >= chats).then_some(sent)
    };
    let sent = eventually("an answer in each chat", answered).await;
    let bodies: Vec<_> = sent.iter().map(|seen| seen.json()).collect();
    assert!(bodies.iter().all(|body| body["text"] == "Answered."));
    let chats_answered: HashSet<_> = bodies
        .iter()
        .map(|body| body["chat_id"].to_string())
        .collect();
    assert_eq!(chats_answered.len() as u64, chats);
}

#[tokio::test]
async fn max_concurrency_bounds_the_calls() {
    let (model, peak) = model_taking(100, Duration::from_millis(100)).await;
    let (telegram, program) = (FakeTelegram::start().await, Program::new());
    let config = format!(
        "{QUICK}{}max_concurrency = 3\n{}",
        model.config(),
        telegram.config()
    );
    all_are_answered(&program.serve(&config).await, &telegram, 12).await;
    assert!(peak.load(Relaxed) <= 3);
}

#[tokio::test]
async fn five_hundred_chats_are_answered_without_an_inbox_by_a_provider_that_takes_fifty() {
    let (model, _) = model_taking(50, Duration::from_millis(500)).await;
    let (telegram, program) = (FakeTelegram::start().await, Program::new());
    let config = format!(
        "store.url = 'memory'\n{QUICK}{}{}",
        model.config(),
        telegram.config()
    );
    let gateway = program.serve(&config).await;
    all_are_answered(&gateway, &telegram, 500).await;
    assert!(!gateway.log().contains("cools=true"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_hard_limit_on_descriptors_only_delays_and_cools_nothing() {
    // No reply ends until the descriptors have run out.
    let (release, released) = tokio::sync::watch::channel(false);
    let model = Model::start(move |_| {
        let mut released = released.clone();
        Answer::new(Body::from_stream(stream::once(async move {
            _ = released.wait_for(|&is_released| is_released).await;
            Ok::<_, Infallible>(event("Answered.") + "data: [DONE]\n\n")
        })))
    });
    let model = model.await;
    let (telegram, program) = (FakeTelegram::start().await, Program::new());
    // By name, so that the resolver runs out too.
    let llm = model.config().replace("127.0.0.1", "localhost");
    let llm = llm.replace("'sk-model-key' }", TWO_KEYS);
    let config = format!(
        "store.min_delay_ms = 200\n{QUICK}{llm}{}",
        telegram.config()
    );
    let gateway = program.serve(&config).await;
    let descriptors = rlimit::Resource::NOFILE;
    rlimit::prlimit(gateway.id() as i32, descriptors, Some((128, 128)), None).unwrap();
    let run_out = async {
        gateway.wait_for_log("out of descriptors").await;
        release.send_replace(true);
    };
    tokio::join!(all_are_answered(&gateway, &telegram, 200), run_out);
    assert!(!gateway.log().contains("cools=true"));
}

/// A model that writes `first`, and then `rest` every 10 ms for a minute.
async fn writing(first: &'static str, rest: &'static str) -> Model {
    Model::start(move |_| {
        let texts = stream::iter([first]).chain(stream::repeat(rest).take(6_000));
        Answer::new(Body::from_stream(texts.then(async |text| {
            sleep(Duration::from_millis(10)).await;
            Ok::<_, Infallible>(event(text))
        })))
    })
    .await
}

#[tokio::test]
async fn a_model_that_never_stops_ends_at_the_cap_with_the_configured_line() {
    let model = writing("", "More.\n\n").await;
    let (telegram, program) = (FakeTelegram::start().await, Program::new());
    let reply = "reply.chunk_mode = 'newline'\nreply.max_messages = 3\nreply.shortened_notice = 'Enough.'\n";
    let config = format!("{QUICK}{reply}{}{}", model.config(), telegram.config());
    let mut gateway = program.serve(&config).await;
    gateway.telegram(&update(1, 7, 7, "hi")).await;
    telegram.wait_for_texts(3).await;
    gateway.stop().await;
    assert_eq!(telegram.texts(), ["More.", "More.", "Enough."]);
    assert_eq!(model.calls().len(), 1);
}

#[tokio::test]
async fn the_cap_of_all_replies_does_not_raise_that_of_sms() {
    let sms = "[channels.sms]\naccount_sid = 'AC1'\nauth_token = 't'\nallow_from = ['*']\n\
               public_url = 'http://127.0.0.1:2/sms'\nbase_url = 'http://127.0.0.1:1'\n";
    let model = Model::saying("unused").await;
    for (own, expected) in [
        ("", None),
        ("max_messages = 200", Some("max_messages = 200")),
    ] {
        let config = format!("reply.max_messages = 50\n{}{sms}{own}", model.config());
        let printed = Program::with_config(&config)
            .run(&["check"], "")
            .await
            .stdout;
        let (reply, sms) = printed.split_once("[[channels.sms]]").unwrap();
        assert!(reply.contains("max_messages = 50") && reply.contains("max_concurrency = 256"));
        assert_eq!(
            sms.lines().find(|line| line.starts_with("max_messages")),
            expected
        );
    }
}

#[tokio::test]
async fn a_model_that_writes_only_blanks_times_out_and_is_not_asked_again() {
    for (first, expected) in [
        ("", &["Failed."][..]),
        ("One.\n\nTwo", &["One.", "Two", "Cut."]),
    ] {
        let model = writing(first, " ").await;
        let (telegram, program) = (FakeTelegram::start().await, Program::new());
        let reply = "reply.chunk_mode = 'newline'\nreply.notices = { failed = 'Failed.', cut_short = 'Cut.' }\n";
        let timeouts = "first_event_timeout_ms = 2000\nidle_timeout_ms = 2000\n";
        let config = format!(
            "{QUICK}{reply}{}{timeouts}{}",
            model.config(),
            telegram.config()
        );
        let gateway = program.serve(&config).await;
        gateway.telegram(&update(1, 7, 7, "hi")).await;
        assert_eq!(telegram.wait_for_texts(expected.len()).await, expected);
        assert_eq!(model.calls().len(), 1);
    }
}

#[tokio::test]
async fn the_time_limit_and_its_line_come_from_the_config() {
    let model = writing("", "").await;
    let (telegram, program) = (FakeTelegram::start().await, Program::new());
    let reply = "reply.time_limit_ms = 300\nreply.notices.time_limit = 'Too slow.'\n";
    let config = format!("{QUICK}{reply}{}{}", model.config(), telegram.config());
    let gateway = program.serve(&config).await;
    gateway.telegram(&update(1, 7, 7, "hi")).await;
    assert_eq!(telegram.wait_for_texts(1).await, ["Too slow."]);
}
