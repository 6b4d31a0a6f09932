//! `DeliverLayer`: typing, notices, panics and stops.

use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, DeliverLayer, Error, Inbound, Outbound, Outcome, Prompt, Receipt, Reply,
    deliver::Notices,
    markup::Format,
    message::{
        Action, BoxBot, ErrorClass, Event, FinishReason, LlmError, Panicked, SendError,
        SendErrorKind,
    },
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

fn bot(script: Script, sink: &RecordingSink) -> BoxBot {
    answering(bare_sessions(), ScriptedModel::always(script), sink)
}

#[tokio::test(start_paused = true)]
async fn typing_is_renewed_while_the_turn_runs() {
    let sink = RecordingSink::new();
    let bot = bot(Script::new().pause(ms(9_000)).text("Hi"), &sink);
    assert_eq!(say(&bot, "hello").await, Outcome::Answered);
    sleep(ms(60_000)).await;
    assert_eq!(sink.typing(), [ms(0), ms(4_000), ms(8_000)]);
    assert_eq!(timeline(&sink), ["9000 Hi"]);
}

#[tokio::test(start_paused = true)]
async fn no_typing_follows_silence_an_error_or_a_cancel() {
    let waits = || Script::new().pause(ms(5_000));
    let cases = [
        (waits().text("NO_REPLY"), Some(Outcome::Silent)),
        (waits().fail("down"), None),
        (waits().hang(), Some(Outcome::Cancelled)),
        (waits().text("a").hang(), Some(Outcome::Cancelled)),
    ];
    for (script, outcome) in cases {
        let (sink, message, model) = (
            RecordingSink::new(),
            direct("hi"),
            ScriptedModel::always(script),
        );
        let turn = message.turn().clone();
        let call = call_at(
            0,
            &answering(bare_sessions(), model.clone(), &sink),
            message,
        );
        sleep(ms(6_000)).await;
        turn.stop();
        assert_eq!(call.await.unwrap().ok(), outcome);
        assert_eq!(model.in_flight(), 0);
        sleep(ms(60_000)).await;
        assert_eq!(sink.typing(), [ms(0), ms(4_000)]);
        assert!(!turn.is_visible());
    }
}

#[tokio::test(start_paused = true)]
async fn the_reply_lets_a_typing_request_land_first_but_not_for_long() {
    for (latency, sent) in [(200, "200 Hi"), (5_000, "500 Hi")] {
        let sink = RecordingSink::new().with_latency(ms(latency));
        say(&bot("Hi".into(), &sink), "hello").await;
        assert_eq!(timeline(&sink), [sent]);
    }
}

#[tokio::test(start_paused = true)]
async fn typing_is_not_repeated_after_a_refusal() {
    use SendErrorKind::*;
    for (kind, expected) in [
        (Rejected, 1),
        (ChatGone, 1),
        (Unsupported, 1),
        (BadCredentials, 1),
        (Server, 3),
    ] {
        let (sign, signs) = std::sync::mpsc::channel();
        let sink = service_fn(move |piece: Outbound| {
            let sign = sign.clone();
            async move {
                if *piece.action() != Action::Typing {
                    return Ok(Receipt::default());
                }
                sign.send(()).unwrap();
                Err(SendError::new(kind, "no"))
            }
        });
        let slow = service_fn(|_: Inbound| async {
            sleep(ms(9_000)).await;
            Ok::<_, Error>(Reply::text("Hi"))
        });
        let bot = DeliverLayer::new(by_paragraph(Format::plain()).layer(sink)).layer(slow);
        assert_eq!(bot.oneshot(direct("hi")).await.unwrap(), Outcome::Answered);
        assert_eq!(signs.try_iter().count(), expected, "{kind:?}");
    }
}

#[test]
fn an_idempotency_key_is_a_uuid_of_version_4() {
    for _ in 0..64 {
        let piece = Outbound::new(Address::new("line", "U1"), Action::Typing);
        let key = piece.idempotency_key().to_string();
        assert!(
            &key[14..15] == "4" && "89ab".contains(&key[19..20]),
            "{key}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn typing_and_notices_can_be_turned_off() {
    let (sink, mut notices) = (RecordingSink::new(), Notices::default());
    notices.failed.clear();
    let layer = DeliverLayer::new(by_paragraph(Format::plain()).layer(sink.clone()));
    let failing = service_fn(|_: Inbound| async { Err::<Reply, _>("down") });
    let service = layer.with_typing(None).with_notices(notices).layer(failing);
    service.oneshot(direct("hi")).await.unwrap_err();
    assert!(sink.typing().is_empty() && sink.attempts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_failed_turn_gets_one_neutral_line_and_stays_safe_to_redeliver() {
    let (sink, message) = (RecordingSink::new(), direct("hi"));
    let turn = message.turn().clone();
    let bot = bot(Script::new().fail(llm_error(ErrorClass::Billing)), &sink);
    let error = bot.oneshot(message).await.unwrap_err();
    assert_eq!(
        error.find::<LlmError>().unwrap().class(),
        ErrorClass::Billing
    );
    assert_eq!(sink.texts(), [Notices::default().failed]);
    assert!(!turn.is_visible());
}

#[tokio::test(start_paused = true)]
async fn an_incomplete_reply_says_so() {
    let notices = Notices::default();
    let cases = [
        (
            Script::new().text("a\n\nb").pause(ms(1)).fail("lost"),
            notices.cut_short,
        ),
        (
            Script::new()
                .text("a\n\nb")
                .event(Event::Finish(FinishReason::Length)),
            notices.token_limit,
        ),
    ];
    for (script, notice) in cases {
        let sink = RecordingSink::new();
        let _ = bot(script, &sink).oneshot(direct("hi")).await;
        assert_eq!(sink.texts(), ["a", "b", &notice]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_notice_goes_to_a_platform_that_would_refuse_it() {
    let cases = [
        (SendError::rate_limited(ms(3_600_000)), 1),
        (send_error(SendErrorKind::ChatGone), 1),
        (send_error(SendErrorKind::Rejected), 2),
    ];
    for (error, attempts) in cases {
        let sink = RecordingSink::new().with_failure(1, error);
        bot("Hi".into(), &sink)
            .oneshot(direct("hi"))
            .await
            .unwrap_err();
        assert_eq!(sink.attempts().len(), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_anywhere_below_fails_only_its_turn() {
    let model = service_fn(|prompt: Prompt| {
        let place = prompt.last_user_text();
        assert_ne!(place, "call");
        async move {
            assert_ne!(place, "future");
            Ok::<_, Error>(Reply::from_events((0..1).map(move |_| {
                assert_ne!(place, "stream");
                Event::text("fine")
            })))
        }
    });
    let sink = RecordingSink::new();
    let bot = answering(bare_sessions(), model, &sink);
    for place in ["call", "future", "stream"] {
        let error = bot.clone().oneshot(direct(place)).await.unwrap_err();
        assert!(error.find::<Panicked>().is_some(), "{error}");
    }
    assert_eq!(say(&bot, "hi").await, Outcome::Answered);
    let failed = Notices::default().failed;
    assert_eq!(sink.texts(), [&failed, &failed, &failed, "fine"]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_was_stopped_beforehand_does_nothing() {
    let (sink, message, start) = (RecordingSink::new(), direct("hi"), Instant::now());
    message.turn().stop();
    let outcome = bot(Script::new().hang(), &sink).oneshot(message).await;
    assert_eq!(
        (outcome.unwrap(), start.elapsed()),
        (Outcome::Cancelled, ms(0))
    );
    assert!(sink.typing().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_reply_quotes_its_message_only_in_a_group() {
    let sink = RecordingSink::new();
    for message in [direct("hi"), in_group("ann", "hi")] {
        bot("Hi".into(), &sink)
            .oneshot(message.with_id("7"))
            .await
            .unwrap();
    }
    let sent = sink.sent();
    assert_eq!(
        (sent[0].outbound.reply_to(), sent[1].outbound.reply_to()),
        (None, Some("7"))
    );
}
