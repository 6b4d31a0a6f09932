//! `PerRequestRetryLayer` and `Backoff`.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, limit::ConcurrencyLimit};
use tower_reply::{
    Address, BoxError, Delivery, Error, Outbound, PerRequestRetryLayer as Retry, Prompt, Turn,
    chunk::Undelivered,
    markup::Format,
    message::{
        Action, Attachment, Cancelled, Credential, ErrorClass, LlmError, MediaKind, MediaSource,
        ModelRef, Poll, SendError,
        SendErrorKind::{self, *},
        Target, Text,
    },
    retry::Backoff,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

fn post(text: &str) -> Outbound {
    Outbound::new(chat(), Action::Text(Text::new(text)))
}

fn always_failing(error: impl Into<BoxError>) -> RecordingSink {
    let error = Error::new(error);
    (1..=20).fold(RecordingSink::new(), |sink, request| {
        sink.with_failure(request, error.clone())
    })
}

/// The millisecond of each attempt at a send that always fails.
async fn attempts(layer: Retry, error: impl Into<BoxError>) -> Vec<u128> {
    let sink = always_failing(error);
    layer
        .layer(sink.clone())
        .oneshot(post("a"))
        .await
        .unwrap_err();
    sink.attempts()
        .iter()
        .map(|sent| sent.at.as_millis())
        .collect()
}

/// The count and the whole time of the attempts at a model call that always fails.
async fn model_attempts(layer: Retry, prompt: Prompt, error: LlmError) -> (usize, Duration) {
    let (model, start) = (
        ScriptedModel::always(Script::new().fail(error)),
        Instant::now(),
    );
    layer
        .layer(model.clone())
        .oneshot(prompt)
        .await
        .unwrap_err();
    (model.calls(), start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn only_the_piece_that_failed_is_sent_again() {
    let sink = RecordingSink::new().with_failure(3, send_error(Server));
    let service = by_paragraph(Format::plain()).layer(Retry::default().layer(sink.clone()));
    service
        .oneshot(Delivery::markdown(chat(), "a\n\nb\n\nc\n\nd\n\ne"))
        .await
        .unwrap();
    assert_eq!(
        timeline(&sink),
        ["0 a", "0 b", "0 c", "300 c", "300 d", "300 e"]
    );
    let key = |attempt: usize| sink.attempts()[attempt].outbound.idempotency_key();
    assert_eq!(key(2), key(3));
}

#[tokio::test(start_paused = true)]
async fn every_action_but_typing_is_retried() {
    let sticker = Attachment::new(MediaKind::Sticker, MediaSource::Platform("s".into()));
    for action in [
        Action::Attachment(Attachment::image("image/png", vec![1])),
        Action::Attachment(sticker),
        Action::Poll(Poll::new("Tea?", ["yes", "no"])),
        Action::Reaction {
            message_id: "1".into(),
            emoji: "👍".into(),
        },
    ] {
        let sink = RecordingSink::new().with_failure(1, send_error(Server));
        let request = Outbound::new(chat(), action.clone());
        Retry::default()
            .layer(sink.clone())
            .oneshot(request)
            .await
            .unwrap();
        assert_eq!(
            (sink.sent()[0].at, sink.sent()[0].outbound.action()),
            (ms(300), &action)
        );
    }
    let start = Instant::now();
    let failing = tower::service_fn(|_| async { Err::<(), _>("down") });
    let typing = Outbound::new(chat(), Action::Typing);
    Retry::default()
        .layer(failing)
        .oneshot(typing)
        .await
        .unwrap_err();
    assert_eq!(start.elapsed(), ms(0));
}

#[tokio::test(start_paused = true)]
async fn the_delay_doubles_up_to_its_cap() {
    assert_eq!(attempts(Retry::default(), "any").await, [0, 300, 900]);
    assert_eq!(
        attempts(Retry::default().with_max_attempts(0), "any").await,
        [0]
    );
    let layer = Retry::default()
        .with_max_attempts(5)
        .with_min_delay(ms(10_000));
    assert_eq!(
        attempts(layer, "any").await,
        [0, 10_000, 30_000, 60_000, 90_000]
    );
}

#[tokio::test(start_paused = true)]
async fn jitter_stays_within_a_tenth() {
    for (preset, first) in [(Retry::telegram(), 400), (Retry::discord(), 500)] {
        let mut delays = Vec::new();
        for seed in 0..200 {
            let times = attempts(preset.clone().with_seed(seed), send_error(RateLimited)).await;
            delays.push(times[1]);
        }
        delays.sort();
        assert!(
            (first * 90..first * 92).contains(&(delays[0] * 100)),
            "{delays:?}"
        );
        assert!(
            (first * 108..=first * 110).contains(&(delays[199] * 100)),
            "{delays:?}"
        );
    }
}

#[test]
fn a_backoff_takes_any_numbers() {
    let backoff = Backoff::new(ms(1), ms(30_000)).with_jitter(f64::INFINITY);
    assert_eq!(backoff.delay(u32::MAX, 1.0), ms(30_000));
    assert_eq!(backoff.delay(0, f64::NAN), ms(0));
    let endless = Backoff::new(Duration::MAX, Duration::MAX).with_jitter(1.0);
    assert_eq!(endless.delay(5, 1.0), Duration::MAX);
}

#[tokio::test(start_paused = true)]
async fn each_sink_preset_tells_errors_apart_by_type() {
    let typed = |kind: SendErrorKind| Error::new(send_error(kind));
    let mut cases = vec![
        (typed(RateLimited), [3, 3, 3]),
        (
            Error::new(io::Error::from(io::ErrorKind::ConnectionReset)),
            [3, 3, 1],
        ),
        (Error::new("429 timeout connection reset"), [3, 1, 1]),
        (
            Error::new(SendError::new(Rejected, "429 timeout")),
            [1, 1, 1],
        ),
    ];
    cases.extend([Timeout, Connect, Closed, Server].map(|kind| (typed(kind), [3, 3, 1])));
    cases.extend(
        [BadMarkup, ChatGone, BadCredentials, Unsupported].map(|kind| (typed(kind), [1, 1, 1])),
    );
    for (error, expected) in cases {
        for (preset, count) in [Retry::default(), Retry::telegram(), Retry::discord()]
            .into_iter()
            .zip(expected)
        {
            assert_eq!(
                attempts(preset, error.clone()).await.len(),
                count,
                "{error:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_model_preset_repeats_only_passing_faults() {
    let status = |status| llm_error(ErrorClass::Unknown).with_status(status);
    let mut cases = vec![
        (LlmError::connection("refused"), 3),
        (status(400).with_should_retry(true), 3),
        (status(503).with_should_retry(false), 1),
        (
            llm_error(ErrorClass::Billing)
                .with_status(429)
                .with_should_retry(true),
            1,
        ),
        (llm_error(ErrorClass::ContextOverflow).with_status(500), 1),
    ];
    cases.extend([408, 409, 429, 500, 529].map(|code| (status(code), 3)));
    cases.extend([400, 401, 403, 404].map(|code| (status(code), 1)));
    for (error, expected) in cases {
        let name = error.to_string();
        let (calls, time) =
            model_attempts(Retry::llm().with_jitter(0.0), Prompt::user("hi"), error).await;
        assert_eq!(
            (calls, time),
            (expected, ms(if expected == 3 { 1_500 } else { 0 })),
            "{name}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_error_returns_at_once_while_another_target_is_ready() {
    let target = Target::new(ModelRef::new("a", "m"), "p", Credential::api_key("k"));
    let prompt = Prompt::user("hi").with_target(target.with_alternative(true));
    assert_eq!(
        model_attempts(Retry::llm(), prompt, llm_error(ErrorClass::RateLimit))
            .await
            .0,
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_named_wait_is_a_floor() {
    for seed in 0..20 {
        let sink = RecordingSink::new().with_failure(1, SendError::rate_limited(ms(33_000)));
        Retry::telegram()
            .with_seed(seed)
            .layer(sink.clone())
            .oneshot(post("a"))
            .await
            .unwrap();
        assert_eq!(timeline(&sink), ["0 a", "33000 a"]);
    }
    assert_eq!(
        attempts(Retry::default(), SendError::rate_limited(ms(400))).await,
        [0, 400, 1_000]
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_past_fifteen_minutes_surfaces_with_the_unsent_pieces() {
    assert_eq!(
        attempts(Retry::telegram(), SendError::rate_limited(ms(900_000)))
            .await
            .len(),
        3
    );
    let (sink, start) = (
        always_failing(SendError::rate_limited(ms(900_001))),
        Instant::now(),
    );
    let service = by_paragraph(Format::plain()).layer(Retry::telegram().layer(sink));
    let error = service
        .oneshot(Delivery::markdown(chat(), "a\n\nb"))
        .await
        .unwrap_err();
    assert_eq!(
        error.find::<SendError>().unwrap().retry_after(),
        Some(ms(900_001))
    );
    assert_eq!(
        (
            error.find::<Undelivered>().unwrap().unsent().len(),
            start.elapsed()
        ),
        (2, ms(0))
    );
}

#[tokio::test(start_paused = true)]
async fn a_model_waits_a_minute_at_most_unless_the_cap_is_lifted() {
    let cases = [
        (Retry::llm(), 60_000, 3),
        (Retry::llm(), 60_001, 1),
        (Retry::llm().with_max_wait(None), 999_000, 3),
    ];
    for (layer, wait, calls) in cases {
        let error = llm_error(ErrorClass::RateLimit).with_retry_after(ms(wait));
        let expected = (calls, ms(wait) * (calls as u32 - 1));
        assert_eq!(
            model_attempts(layer, Prompt::user("hi"), error).await,
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_send_that_may_have_arrived_is_repeated_unless_told_otherwise() {
    let careful = || Retry::telegram().with_resend_unknown(false);
    assert_eq!(attempts(careful(), send_error(Timeout)).await.len(), 1);
    assert_eq!(attempts(careful(), send_error(Connect)).await.len(), 3);
    assert_eq!(
        attempts(careful(), send_error(Timeout).with_outcome_unknown(false))
            .await
            .len(),
        3
    );
    for (layer, expected) in [(Retry::telegram(), 3), (careful(), 1)] {
        let sink = RecordingSink::new().with_latency(ms(100));
        layer
            .layer(tower::timeout::Timeout::new(sink.clone(), ms(10)))
            .oneshot(post("a"))
            .await
            .unwrap_err();
        assert_eq!(sink.attempts().len(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn rejected_markup_is_sent_once_more_as_plain_text_at_no_cost() {
    let sink = RecordingSink::new().with_failure(1, send_error(BadMarkup));
    let sink = sink
        .with_failure(2, send_error(Server))
        .with_failure(3, send_error(Server));
    let retry = Retry::telegram().with_jitter(0.0);
    let service = by_paragraph(Format::telegram()).layer(retry.layer(sink.clone()));
    service
        .oneshot(Delivery::markdown(chat(), "**a** < b"))
        .await
        .unwrap();
    assert_eq!(
        timeline(&sink),
        ["0 <b>a</b> &lt; b", "0 a < b", "400 a < b", "1200 a < b"]
    );

    let sink = always_failing(send_error(BadMarkup));
    let marked = Outbound::new(chat(), Action::Text(Text::markup("<b>", "b")));
    retry.layer(sink.clone()).oneshot(marked).await.unwrap_err();
    assert_eq!(timeline(&sink), ["0 <b>", "0 b"]);
}

#[tokio::test(start_paused = true)]
async fn hooks_judge_time_and_watch_the_retries() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let layer = Retry::discord()
        .with_should_retry(|error| error.to_string() == "mine")
        .with_retry_after(|_| Some(ms(7_000)))
        .with_on_retry(move |retry| log.lock().unwrap().push((retry.attempt, retry.delay)));
    assert_eq!(attempts(layer.clone(), "mine").await, [0, 7_000, 14_000]);
    assert_eq!(attempts(layer, send_error(RateLimited)).await, [0]);
    assert_eq!(*seen.lock().unwrap(), [(1, ms(7_000)), (2, ms(7_000))]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_holds_up_its_own_chat_only_even_under_a_limit() {
    let sink = RecordingSink::new().with_failure(1, send_error(Server));
    let service = Retry::default().layer(ConcurrencyLimit::new(sink.clone(), 1));
    let elsewhere = Outbound::new(Address::new("test", "2"), Action::Text(Text::new("other")));
    play(&service, [(0, post("a")), (1, post("b")), (2, elsewhere)]).await;
    assert_eq!(timeline(&sink), ["0 a", "2 other", "300 a", "300 b"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_the_wait() {
    let (sink, turn) = (
        always_failing(SendError::rate_limited(ms(60_000))),
        Turn::new(),
    );
    let start = Instant::now();
    let call = call_at(
        0,
        &Retry::default().layer(sink.clone()),
        post("a").with_turn(turn.clone()),
    );
    sleep(ms(100)).await;
    turn.stop();
    assert!(
        call.await
            .unwrap()
            .unwrap_err()
            .find::<Cancelled>()
            .is_some()
    );
    assert_eq!((sink.attempts().len(), start.elapsed()), (1, ms(100)));
}
