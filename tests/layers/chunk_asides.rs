//! `ChunkLayer`: what is shown beside the answer.

use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_reply::{
    ChunkLayer, DeliverLayer, Delivery, Inbound, SessionLayer, Turn,
    chunk::Streaming,
    markup::Format,
    message::{
        Attachment, Attempt, BoxBot, ErrorClass, Event, Lines, ModelRef, PieceKind, Settings,
        ShowReasoning, Think, ToolCall, ToolResult, Trust, Verbose,
    },
    testing::{RecordingSink, Script, ScriptedModel},
    turn::Presentation,
};

use crate::support::*;

fn with(change: impl FnOnce(&mut Settings)) -> SessionLayer {
    let mut settings = Settings::default();
    change(&mut settings);
    bare_sessions().with_defaults(settings)
}

/// What the chat got, and what the history then holds of the answer.
async fn run(chunk: ChunkLayer, sessions: SessionLayer, script: Script) -> (RecordingSink, String) {
    let (sink, model) = (
        RecordingSink::new(),
        ScriptedModel::new([script, "NO_REPLY".into()]),
    );
    let deliver = DeliverLayer::new(chunk.layer(sink.clone()));
    let bot = BoxBot::new(
        ServiceBuilder::new()
            .map_request(|message: Inbound| message.with_trust(Trust::Member))
            .layer(deliver)
            .layer(sessions)
            .service(model.clone()),
    );
    say(&bot, "question").await;
    say(&bot, "next").await;
    (sink, last_prompt(&model).remove(1))
}

fn markdown() -> ChunkLayer {
    ChunkLayer::new(Format::markdown())
}

fn tool_use(output: &str) -> Script {
    let call = ToolCall::new("1", "weather", "{}");
    let script = Script::new()
        .text("Checking.")
        .event(Event::ToolCall(call.clone()));
    let script = script.event(Event::ToolCall(call.clone())).pause(ms(100));
    script
        .event(Event::ToolResult(ToolResult::new(&call, output)))
        .pause(ms(100))
        .text("Sunny.")
}

#[tokio::test(start_paused = true)]
async fn reasoning_is_hidden_by_default() {
    let script = Script::new()
        .event(Event::Reasoning("hmm".into()))
        .text("Yes.");
    assert_eq!(
        run(markdown(), bare_sessions(), script).await.0.texts(),
        ["Yes."]
    );
}

#[tokio::test(start_paused = true)]
async fn reasoning_is_shown_apart_once_complete() {
    let sessions = with(|settings| settings.reasoning = Some(ShowReasoning::On));
    let script = Script::new().text("<think>\nfirst\n\n").pause(ms(100));
    let script = script.text("second\n</think>\n\nYes.").pause(ms(100));
    let (sink, history) = run(markdown(), sessions, script).await;
    assert_eq!(
        timeline(&sink),
        ["100 > *Reasoning*\n> first\n> \n> second", "200 Yes."]
    );
    assert_eq!(sink.sent()[0].outbound.kind(), PieceKind::Tool);
    assert_eq!(history, "Yes.");
}

#[tokio::test(start_paused = true)]
async fn reasoning_can_be_shown_as_it_comes() {
    for (show, first_at) in [(ShowReasoning::Stream, 0), (ShowReasoning::On, 100)] {
        let thoughts = Event::Reasoning("A thought.\n".repeat(300));
        let script = Script::new().event(thoughts).pause(ms(100)).text("Yes.");
        let (sink, _) = run(
            markdown(),
            with(|settings| settings.reasoning = Some(show)),
            script,
        )
        .await;
        assert_eq!(sink.sent()[0].at, ms(first_at));
        let mut texts = sink.texts();
        assert_eq!(texts.pop().unwrap(), "Yes.");
        assert!(
            texts
                .iter()
                .flat_map(|text| text.lines())
                .all(|line| line.starts_with('>'))
        );
        assert_eq!(texts.concat().matches("A thought.").count(), 300);
    }
}

#[tokio::test(start_paused = true)]
async fn tool_calls_and_results_follow_the_verbosity() {
    let cases = [
        (Verbose::Off, None),
        (Verbose::On, Some("100 **weather**: 21 C …")),
        (
            Verbose::Full,
            Some("100 **weather**\n````\n21 C\n```\n````"),
        ),
    ];
    for (verbose, shown) in cases {
        let sessions = with(|settings| settings.verbose = Some(verbose));
        let (sink, history) = run(markdown(), sessions, tool_use("21 C\n```")).await;
        let calls = shown.map(|_| ["0 Calling **weather**"; 2]);
        let expected: Vec<_> = ["0 Checking."]
            .into_iter()
            .chain(calls.into_iter().flatten())
            .chain(shown)
            .chain(["200 Sunny."])
            .collect();
        assert_eq!(timeline(&sink), expected);
        assert_eq!(history, "Checking.\n\nSunny.");
    }
}

/// What a plain chat sees of a call.
async fn shown_call(name: &str, arguments: &str, verbose: Verbose) -> String {
    let sessions = with(|settings| settings.verbose = Some(verbose));
    let script = Script::new().event(Event::ToolCall(ToolCall::new("1", name, arguments)));
    let (sink, history) = run(
        ChunkLayer::new(Format::plain()),
        sessions,
        script.text("Hi"),
    )
    .await;
    assert_eq!(history, "Hi");
    sink.texts().remove(0)
}

#[tokio::test(start_paused = true)]
async fn a_calls_name_and_arguments_are_shown_as_text() {
    let arguments = "{\n  \"to\": \"**Ann** [a](http://b.c) <b> ``` &amp;\"\n}";
    assert_eq!(
        shown_call("_a_*b*", arguments, Verbose::On).await,
        "Calling _a_*b*: { \"to\": \"**Ann** [a](http://b.c) <b> ``` &amp;\" }"
    );
    let whole = shown_call("send", arguments, Verbose::Full).await;
    assert!(
        whole.starts_with("Calling send\n") && whole.contains(arguments),
        "{whole}"
    );

    let long = "é".repeat(1_000);
    let short = format!("{} …", "é".repeat(200));
    assert_eq!(
        shown_call(&long, &long, Verbose::On).await,
        format!("Calling {short}: {short}")
    );
    assert!(
        shown_call("send", &long, Verbose::Full)
            .await
            .contains(&long)
    );
}

#[tokio::test(start_paused = true)]
async fn the_words_around_calls_and_results_come_from_the_table() {
    let (sink, turn) = (RecordingSink::new(), Turn::new());
    turn.update(|shown: &mut Presentation| shown.verbose = Verbose::On);
    turn.insert(
        Lines::new()
            .with("tool_call", "")
            .with("tool_result", "{tool} meldet"),
    );
    let delivery = Delivery::new(chat(), reply(tool_use("21 C"))).with_turn(turn);
    markdown()
        .layer(sink.clone())
        .oneshot(delivery)
        .await
        .unwrap();
    assert_eq!(
        sink.texts(),
        ["Checking.", "weather meldet: 21 C", "Sunny."]
    );
}

#[tokio::test(start_paused = true)]
async fn tool_calls_leave_one_paragraph_break_in_a_whole_reply() {
    let chunk = markdown().with_streaming(Streaming::Off);
    let (sink, history) = run(chunk, bare_sessions(), tool_use("21 C")).await;
    assert_eq!(timeline(&sink), ["200 Checking.\n\nSunny."]);
    assert_eq!(history, "Checking.\n\nSunny.");
}

#[tokio::test(start_paused = true)]
async fn a_whole_reply_holds_a_note_back_but_no_tool_result() {
    let off = || ChunkLayer::new(Format::plain().with_limit(20)).with_streaming(Streaming::Off);
    let sessions = with(|settings| settings.verbose = Some(Verbose::On));
    let (sink, _) = run(off(), sessions, tool_use("21 C")).await;
    let call = "0 Calling weather";
    assert_eq!(
        timeline(&sink),
        ["0 Checking.", call, call, "100 weather: 21 C", "200 Sunny."]
    );

    let long = Script::new()
        .event(Event::Note("note".into()))
        .text("word ".repeat(2_000));
    let (sink, _) = run(
        off().with_max_messages(1_000),
        bare_sessions(),
        long.pause(ms(100)),
    )
    .await;
    assert_eq!(timeline(&sink)[0], "100 note");
}

#[tokio::test(start_paused = true)]
async fn a_model_switch_is_shown_only_on_request() {
    let mut backup = answerer("b/small", None);
    backup.fallback_from = ModelRef::parse("a/large");
    backup.failed = vec![Attempt::new(
        ModelRef::new("a", "large"),
        "work",
        ErrorClass::RateLimit,
    )];
    let cases = [
        (Verbose::Off, "Hi"),
        (Verbose::On, "Switched from a/large to b/small.|Hi"),
        (
            Verbose::Full,
            "Switched from a/large to b/small.\na/large (work): rate limit|Hi",
        ),
    ];
    for (verbose, expected) in cases {
        let (sessions, script) = (
            with(|settings| settings.verbose = Some(verbose)),
            answered_by(backup.clone()),
        );
        let (sink, _) = run(
            ChunkLayer::new(Format::plain()),
            sessions,
            script.text("Hi"),
        )
        .await;
        assert_eq!(sink.texts().join("|"), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_bots_own_notes_outlive_a_restart() {
    for stale in ["old", "old\n\nold"] {
        let script = Script::new().event(Event::Note("own".into()));
        let script = script.event(Event::Model(Box::new(answerer("a/m", None))));
        let script = script.event(Event::Note("about a".into())).text(stale);
        let script = script
            .event(Event::Restart)
            .text(stale)
            .event(Event::Restart);
        let chunk = by_paragraph(Format::markdown());
        let (sink, history) = run(chunk, bare_sessions(), script.pause(ms(50)).text("new")).await;
        assert_eq!(timeline(&sink), ["50 own", "50 new"]);
        assert_eq!(history, "new");
    }
}

#[tokio::test(start_paused = true)]
async fn a_note_before_a_pause_is_sent_within_a_second_and_outlives_a_restart() {
    for streaming in [Streaming::Block, Streaming::Off, Streaming::Edit] {
        let script = Script::new().event(Event::Note("Searching".into()));
        let script = script.pause(ms(30_000)).text("old").event(Event::Restart);
        let chunk = ChunkLayer::new(Format::markdown().with_edits(ms(100)));
        let chunk = chunk.with_streaming(streaming);
        let (sink, history) = run(chunk, bare_sessions(), script.text("Found")).await;
        assert_eq!(timeline(&sink), ["1000 Searching", "30000 Found"]);
        assert_eq!(history, "Found");
    }
}

#[tokio::test(start_paused = true)]
async fn an_attachment_keeps_its_place() {
    let image = Event::Attachment(Attachment::image("image/png", vec![1]));
    let script = Script::new().text("Look:").event(image).text("Nice?");
    let (sink, history) = run(markdown(), bare_sessions(), script).await;
    assert_eq!(timeline(&sink), ["0 Look:", "0 -", "0 Nice?"]);
    assert_eq!(history, "Look:\n\nNice?");
}

#[tokio::test(start_paused = true)]
async fn the_prefix_names_the_model_that_answers_and_stays_out_of_the_history() {
    let cases = [
        ("One.\n\nTwo.", vec!["[b/small low] One.", "Two."]),
        ("  No.", vec!["[b/small low] No."]),
        ("- item", vec!["[b/small low]", "• item"]),
    ];
    for (answer, expected) in cases {
        let sessions = with(|settings| settings.think = Some(Think::Low));
        let script = answered_by(answerer("a/large", None))
            .text("old")
            .event(Event::Restart);
        let script = script.event(Event::Model(Box::new(answerer("b/small", None))));
        let sessions = sessions.with_reply_prefix("[{provider}/{model} {think}]");
        let (sink, history) = run(
            by_paragraph(Format::plain()),
            sessions,
            script.tokens(answer, 1),
        )
        .await;
        assert_eq!(sink.texts(), expected);
        assert_eq!(history, answer.trim_start());
    }
}

/// What the chat gets of a reply with a tool call between `before` and `after`.
async fn around_a_call(before: &str, after: &str) -> Vec<String> {
    let call = Event::ToolCall(ToolCall::new("1", "weather", "{}"));
    let script = Script::new().text(before).event(call).text(after);
    run(markdown(), bare_sessions(), script).await.0.texts()
}

#[tokio::test(start_paused = true)]
async fn code_before_a_tool_call_hides_no_reasoning_tag_after_it() {
    for code in ["```sh\nls\n```", "```sh\nls\n"] {
        assert_eq!(
            around_a_call(code, "<think>private</think>Done.").await,
            ["```sh\nls\n```", "Done."]
        );
    }
    assert_eq!(
        around_a_call("<think>private", "still</think>Done.").await,
        ["Done."]
    );
}

#[tokio::test(start_paused = true)]
async fn text_that_a_filter_holds_comes_out_before_a_tool_call() {
    assert_eq!(around_a_call("NO", "Done.").await, ["NO", "Done."]);
    assert_eq!(around_a_call("a <", "Done.").await, ["a <", "Done."]);
}

#[tokio::test(start_paused = true)]
async fn no_reply_is_silent_on_either_side_of_a_tool_call() {
    assert!(around_a_call("NO_REPLY", "NO_REPLY").await.is_empty());
    assert_eq!(around_a_call("NO_REPLY", "Done.").await, ["Done."]);
    assert_eq!(around_a_call("Saving.", "NO_REPLY").await, ["Saving."]);
}

#[tokio::test(start_paused = true)]
async fn a_fence_left_open_before_a_tool_call_swallows_no_prose() {
    for streaming in [Streaming::Off, Streaming::Edit] {
        for (before, expected) in [
            (
                "```sh\nls",
                "<pre><code class=\"language-sh\">ls</code></pre>|Done.",
            ),
            ("```\nls\n```", "<pre>ls</pre>\n\nDone."),
        ] {
            let call = Event::ToolCall(ToolCall::new("1", "shell", "{}"));
            let script = Script::new().text(before).event(call).text("Done.");
            let chunk = ChunkLayer::new(Format::telegram()).with_streaming(streaming);
            let (sink, _) = run(chunk, bare_sessions(), script).await;
            assert_eq!(sink.texts().join("|"), expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn shown_reasoning_keeps_its_place_among_edits_at_any_speed() {
    for gap in [0, 2_000] {
        let call = Event::ToolCall(ToolCall::new("1", "weather", "{}"));
        let mut script = Script::new().text("Checking.").event(call);
        if gap > 0 {
            script = script.pause(ms(gap));
        }
        let script = script.event(Event::Reasoning("warm".into())).text("Sunny.");
        let sessions = with(|settings| settings.reasoning = Some(ShowReasoning::On));
        let chunk = ChunkLayer::new(Format::discord()).with_streaming(Streaming::Edit);
        let (sink, history) = run(chunk, sessions, script).await;
        assert_eq!(
            sink.texts(),
            ["Checking.", "> *Reasoning*\n> warm", "Sunny."]
        );
        assert_eq!(history, "Checking.\n\nSunny.");
    }
}
