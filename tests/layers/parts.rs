//! A reply made of several model calls, as a streaming tool loop makes it.

use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, future, stream};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    DeliverLayer, Delivery, Error, FailoverLayer, HumanDelayLayer, Prompt, Reply, Turn,
    chunk::Streaming,
    failover::Profile,
    markup::Format,
    message::{BoxLlm, ErrorClass, Event, SendErrorKind, ToolCall, ToolResult},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

fn with_failover<const N: usize>(scripts: [Script; N]) -> BoxLlm {
    let profiles = ["a", "b", "c"].map(|id| Profile::api_key(id, format!("key-{id}")));
    BoxLlm::new(FailoverLayer::new(profiles).layer(ScriptedModel::new(scripts)))
}

fn breaks_after(text: &str) -> Script {
    let script = Script::new().text(text).pause(ms(100));
    script.fail(llm_error(ErrorClass::Overloaded))
}

#[tokio::test(start_paused = true)]
async fn a_layer_that_swallows_a_restart_does_not_stall_the_reply() {
    let waits_for_approval = Script::new().text("May I?\n\nWaiting").pause(ms(60_000));
    let model = with_failover([breaks_after(""), waits_for_approval]).map_response(|reply| {
        reply.wrap(|events| events.try_filter(|event| future::ready(*event != Event::Restart)))
    });
    let sink = RecordingSink::new();
    say(&answering(bare_sessions(), model, &sink), "hi").await;
    assert_eq!(timeline(&sink), ["100 May I?", "60100 Waiting"]);
}

/// Two rounds, with a tool of one second between them.
fn two_rounds(model: &BoxLlm, prompt: Prompt) -> Reply {
    Reply::restartable(|restarts| {
        let round = || {
            let prompt = prompt.clone().with_turn(prompt.turn().child());
            let restarts = restarts.clone();
            let reply = model.clone().oneshot(prompt).map_ok(move |mut reply| {
                restarts.extend_to(&mut reply);
                reply
            });
            reply.try_flatten_stream()
        };
        let tool = stream::once(async { sleep(ms(1_000)).await }).filter_map(async |()| None);
        round()
            .chain(stream::iter([Ok(Event::EndOfPart)]))
            .chain(tool)
            .chain(round())
    })
}

async fn chat_with_rounds(model: BoxLlm) -> Vec<String> {
    let rounds = service_fn(move |prompt| future::ok::<_, Error>(two_rounds(&model, prompt)));
    let sink = RecordingSink::new();
    let bot = answering(bare_sessions(), rounds, &sink);
    let _outcome = bot.oneshot(direct("hi")).await;
    timeline(&sink)
}

#[tokio::test(start_paused = true)]
async fn words_before_a_tool_show_at_once_and_each_round_can_fail_over() {
    let model = with_failover([
        breaks_after("Hm"),
        "One moment.".into(),
        breaks_after("It is"),
        "Booked.".into(),
    ]);
    let shown = chat_with_rounds(model).await;
    assert_eq!(shown, ["100 One moment.", "1200 Booked."]);
}

#[tokio::test(start_paused = true)]
async fn a_round_that_the_chat_has_seen_is_not_repeated() {
    let model = with_failover(["One moment.".into(), breaks_after("a\n\nb"), "new".into()]);
    let shown = chat_with_rounds(model).await;
    assert_eq!(shown[..3], ["0 One moment.", "1000 a", "1100 b"]);
    assert!(!shown.concat().contains("new"), "{shown:?}");
}

#[tokio::test(start_paused = true)]
async fn failover_does_not_repeat_a_part_that_has_ended() {
    let parts = Script::new().text("a").event(Event::EndOfPart);
    let model = with_failover([parts.fail(llm_error(ErrorClass::Overloaded)), "new".into()]);
    let reply = model.oneshot(Prompt::user("hi")).await.unwrap();
    assert!(reply.into_text().await.is_err());
}

fn part_then_restart() -> Script {
    Script::new()
        .text("one\n\ntwo <thi")
        .event(Event::EndOfPart)
        .text("old\n\n<think>old")
        .event(Event::Restart)
        .text("new")
}

#[tokio::test(start_paused = true)]
async fn a_restart_forgets_only_the_current_part() {
    for streaming in [Streaming::Block, Streaming::Off, Streaming::Edit] {
        let (sink, turn) = (RecordingSink::new(), Turn::new());
        let chunk = by_paragraph(Format::plain().with_edits(ms(10))).with_streaming(streaming);
        let delivery = Delivery::new(chat(), reply(part_then_restart())).with_turn(turn.clone());
        chunk.layer(sink.clone()).oneshot(delivery).await.unwrap();
        assert_eq!(sink.texts(), ["one", "two <thi", "new"], "{streaming:?}");
        assert_eq!(turn.delivered(), "one\n\ntwo <thi\n\nnew");
    }
    let text = reply(part_then_restart()).into_text().await.unwrap();
    assert_eq!(text, "one\n\ntwo <thi\n\nnew");
}

#[tokio::test(start_paused = true)]
async fn a_whole_reply_that_fails_after_a_part_sends_nothing() {
    let script = Script::new().text("One moment.").event(Event::EndOfPart);
    let delivery = Delivery::new(chat(), reply(script.pause(ms(10)).fail("lost")));
    let (sink, chunk) = (RecordingSink::new(), by_paragraph(Format::plain()));
    let chunk = chunk.with_streaming(Streaming::Off).layer(sink.clone());
    assert!(chunk.oneshot(delivery).await.is_err());
    assert_eq!(sink.texts(), [""; 0]);
}

/// The chat of a reply with a tool of 20 s, and when that tool found the words before it sent.
async fn with_slow_tool(streaming: Streaming, sink: &RecordingSink) -> u128 {
    let (start, (tell, told)) = (Instant::now(), std::sync::mpsc::channel());
    let model = service_fn(move |prompt: Prompt| {
        let words = [Event::text("Let me see.\n\nOne moment."), Event::EndOfPart];
        let tell = tell.clone();
        let tool = stream::once(async move {
            prompt.turn().child().parts_sent().await;
            tell.send(start.elapsed().as_millis()).unwrap();
            sleep(ms(20_000)).await;
            Event::text("Booked.")
        });
        let events = stream::iter(words).chain(tool).map(Ok::<_, Error>);
        future::ok::<_, Error>(Reply::new(events))
    });
    let chunk = by_paragraph(Format::plain().with_edits(ms(300))).with_streaming(streaming);
    let delay = HumanDelayLayer::custom(ms(1_000), ms(1_000));
    let deliver = DeliverLayer::new(chunk.layer(delay.layer(sink.clone())));
    let deliver = deliver.with_typing(ms(5_000));
    let _outcome = (deliver
        .layer(bare_sessions().layer(model))
        .oneshot(direct("hi")))
    .await;
    told.try_recv().unwrap_or(u128::MAX)
}

#[tokio::test(start_paused = true)]
async fn words_before_a_slow_tool_are_sent_first_and_typing_goes_on() {
    let cases = [
        (Streaming::Block, [0, 1_000, 21_000], 1_000),
        (Streaming::Edit, [0, 300, 20_300], 300),
        (Streaming::Off, [20_000; 3], 0),
    ];
    for (streaming, times, tool_began) in cases {
        let sink = RecordingSink::new();
        assert_eq!(with_slow_tool(streaming, &sink).await, tool_began);
        let texts = times.iter().zip(["Let me see.", "One moment.", "Booked."]);
        let expected: Vec<_> = texts.map(|(at, text)| format!("{at} {text}")).collect();
        assert_eq!(timeline(&sink), expected, "{streaming:?}");
        assert_eq!(sink.typing()[..4], [0, 5_000, 10_000, 15_000].map(ms));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_waits_for_the_receipt_of_the_last_word_and_not_without_a_chunk() {
    let sink = RecordingSink::new().with_latency(ms(400));
    let began = with_slow_tool(Streaming::Block, &sink).await;
    assert_eq!(began, sink.sent()[1].at.as_millis() + 400);

    let refused = RecordingSink::new().with_failure(1, send_error(SendErrorKind::ChatGone));
    assert_eq!(with_slow_tool(Streaming::Block, &refused).await, 0);
    assert_eq!(Turn::new().parts_sent().now_or_never(), Some(()));
}

#[tokio::test(start_paused = true)]
async fn the_last_part_may_be_empty_only_if_a_tool_has_shown_something() {
    for is_shown in [true, false] {
        let result = ToolResult::new(&ToolCall::new("1", "react", "{}"), "done");
        let script = Script::new().event(Event::ToolResult(result));
        let script = script.event(Event::EndOfPart).event(Event::Restart);
        let delivery = Delivery::new(chat(), reply(script.text("<think>No more.</think>")));
        if is_shown {
            delivery.turn().mark_shown_by_tool();
        }
        let chunk = by_paragraph(Format::plain()).layer(RecordingSink::new());
        assert_eq!(chunk.oneshot(delivery).await.is_ok(), is_shown);
    }
}
