//! What a chat gets from a model service of the user's own, through the filters.

use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    ChunkLayer, DefaultStack, DeliverLayer, FailoverLayer, Outcome, Prompt, SessionLayer,
    chunk::Streaming,
    deliver::Notices,
    failover::Profile,
    markup::Format,
    message::{BoxBot, ErrorClass, Event, FinishReason, LlmError, ModelRef, ToolCall, ToolResult},
    session::Envelope,
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

/// Reasoning that is slow enough for its first paragraph to be sent.
fn unopened(model: &str) -> Script {
    let start = answered_by(answerer(model, None)).text("Porto?\n\nNo.");
    start.pause(ms(100)).text("\n</think>\n\nLisbon.")
}

#[tokio::test(start_paused = true)]
async fn a_lone_closing_tag_hides_what_is_unsent_and_that_model_then_waits_for_it() {
    let plain = answered_by(answerer("p/a", None))
        .text("One.\n\nTwo.")
        .pause(ms(100));
    let model = ScriptedModel::new([unopened("p/a"), unopened("p/a"), plain, unopened("p/b")]);
    let sink = RecordingSink::new();
    let bot = answering(bare_sessions(), model, &sink);
    for _ in 0..4 {
        say(&bot, "capital?").await;
    }
    let expected = [
        "0 Porto?",
        "100 Lisbon.",
        "200 Lisbon.",
        "300 One.",
        "300 Two.",
        "300 Porto?",
        "400 Lisbon.",
    ];
    assert_eq!(timeline(&sink), expected);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_stops_writing_the_tag_streams_again() {
    let plain = || Script::new().text("One.\n\nTwo.").pause(ms(100));
    let scripts = [Script::new().text("</think>\nHi")]
        .into_iter()
        .chain((0..21).map(|_| plain()));
    let sink = RecordingSink::new();
    let bot = answering(bare_sessions(), ScriptedModel::new(scripts), &sink);
    for _ in 0..22 {
        say(&bot, "hi").await;
    }
    assert_eq!(
        timeline(&sink)[39..],
        ["2000 One.", "2000 Two.", "2000 One.", "2100 Two."]
    );
}

#[tokio::test(start_paused = true)]
async fn a_retraction_keeps_notes_frees_the_cap_and_stays_out_of_the_history() {
    for streaming in [Streaming::Block, Streaming::Off] {
        let script = Script::new().event(Event::Note("A note.".into()));
        let script = script.text("a\n\nb\n\nc\n\nd\n</think>\nLisbon.\n\nYes.");
        let (model, sink) = (ScriptedModel::always(script), RecordingSink::new());
        let chunk = by_paragraph(Format::plain().with_max_messages(3)).with_streaming(streaming);
        let stack = ServiceBuilder::new().layer(DeliverLayer::new(chunk.layer(sink.clone())));
        let bot = BoxBot::new(stack.layer(bare_sessions()).service(model.clone()));
        say(&bot, "1").await;
        assert_eq!(sink.texts(), ["A note.", "Lisbon.", "Yes."]);
        say(&bot, "2").await;
        assert_eq!(last_prompt(&model), ["1", "Lisbon.\n\nYes.", "2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_draft_that_showed_the_reasoning_is_edited_into_the_answer() {
    let sink = RecordingSink::new();
    let chunk = ChunkLayer::new(Format::discord()).with_streaming(Streaming::Edit);
    let stack = ServiceBuilder::new().layer(DeliverLayer::new(chunk.layer(sink.clone())));
    let model = ScriptedModel::always(unopened("p/a"));
    say(
        &BoxBot::new(stack.layer(bare_sessions()).service(model)),
        "hi",
    )
    .await;
    assert_eq!(
        (sink.texts(), sink.sent().len()),
        (vec!["Lisbon.".to_owned()], 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_the_header_is_dropped_whichever_parts_it_has() {
    for envelope in [
        Envelope::default(),
        Envelope::default().with_timestamp(false),
    ] {
        let (sink, sessions) = (
            RecordingSink::new(),
            SessionLayer::default().with_envelope(envelope),
        );
        let bot = answering(
            sessions,
            ScriptedModel::from_fn(Prompt::last_user_text),
            &sink,
        );
        say(&bot, "one").await;
        say(&bot, "two").await;
        assert_eq!(sink.texts(), ["one", "two"]);
    }
    let sink = RecordingSink::new();
    let echo = ScriptedModel::from_fn(Prompt::last_user_text);
    say(&answering(bare_sessions(), echo, &sink), "[mine] hi").await;
    assert_eq!(sink.texts(), ["[mine] hi"]);
}

fn empty_replies() -> [Script; 4] {
    [
        "<think>Hm.</think>".into(),
        "<think>Hm.".into(),
        Script::new().event(Event::Reasoning("Hm.".into())),
        Script::new().event(Event::ToolCall(ToolCall::new("1", "f", "{}"))),
    ]
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_left_empty_gets_the_apology() {
    for script in empty_replies() {
        let sink = RecordingSink::new();
        let bot = answering(bare_sessions(), ScriptedModel::always(script), &sink);
        let error = bot.oneshot(direct("hi")).await.unwrap_err();
        assert_eq!(
            error.find::<LlmError>().unwrap().class(),
            ErrorClass::EmptyReply
        );
        assert_eq!(sink.texts(), [Notices::default().failed]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_next_model_gets_its_try_unless_the_silence_is_meant() {
    let call = ToolCall::new("1", "f", "{}");
    let ran_a_tool = Script::new().event(Event::ToolCall(call.clone()));
    let ran_a_tool = ran_a_tool.event(Event::ToolResult(ToolResult::new(&call, "done")));
    let silent =
        ["NO_REPLY".into(), Script::new(), ran_a_tool].map(|script| (script, Outcome::Silent, 1));
    let empty = empty_replies().map(|script| (script, Outcome::Answered, 2));
    for (script, outcome, calls) in empty.into_iter().chain(silent) {
        let (model, sink) = (
            ScriptedModel::new([script, "Lisbon.".into()]),
            RecordingSink::new(),
        );
        let failover = FailoverLayer::new([Profile::api_key("a", "k")])
            .with_model(ModelRef::new("p", "first"))
            .with_fallbacks([ModelRef::new("p", "second")]);
        let stack = DefaultStack::new(model.clone(), sink.clone(), Format::plain());
        let found = say(&stack.with_failover(failover).build(), "hi").await;
        assert_eq!((found, model.calls()), (outcome, calls));
        assert_eq!(sink.texts(), ["Lisbon."][..calls - 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_reason_that_means_done_goes_without_a_line() {
    let notices = Notices::default();
    for (reason, line) in [
        (FinishReason::Stop, None),
        (FinishReason::ToolCalls, None),
        (FinishReason::Length, Some(&notices.token_limit)),
        (FinishReason::Filtered, Some(&notices.cut_short)),
        (FinishReason::Other, Some(&notices.cut_short)),
    ] {
        let script = Script::new().text("Only if").event(Event::Finish(reason));
        let sink = RecordingSink::new();
        say(
            &answering(bare_sessions(), ScriptedModel::always(script), &sink),
            "hi",
        )
        .await;
        assert_eq!(sink.texts().get(1), line);
    }
}
