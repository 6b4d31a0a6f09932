//! How a tool's turn goes on after a crash, a shutdown or an outage of the model.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures::{TryStreamExt, stream::StreamExt};
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    DeliverLayer, Delivery, Error, Inbound, InboxLayer, Reply,
    chunk::Streaming,
    inbox::{InboxStore, MemoryInbox},
    markup::Format,
    message::{
        Action, BoxAnswer, BoxDeliverySink, BoxSink, Content, ErrorClass, Event, FinishReason,
        LlmError, PieceKind, Role, Text, Trust,
    },
    store::Lease,
    testing::{RecordingSink, Script},
    turn::{PieceSender, PlannedPiece, needs_answer},
};

use super::rig::*;
use crate::support::*;

const BOOKS: Rounds = &[("One moment.", &["book"])];
const WHOLE: [&str; 3] = ["One moment.", "Done.", "Bye."];

fn down() -> LlmError {
    LlmError::new(ErrorClass::Overloaded, "unavailable").with_status(503)
}

/// For this many seconds, the model answers a tool's result with `start` and then fails.
fn down_after_the_tool(seconds: u64, start: &'static str) -> Rig {
    let began = Instant::now();
    Rig::with_model(
        move |prompt| match rounds_in(prompt) > 0 && began.elapsed() < secs(seconds) {
            true => Script::new().text(start).pause(ms(30)).fail(down()),
            false => script(BOOKS, prompt),
        },
    )
}

async fn say_and_settle(rig: &Rig, text: &str) {
    let process = rig.start();
    process.say(text).await;
    rig.world.settle().await;
}

/// Sends `message`, and kills the process during a tool of a minute.
async fn crash_in_the_tool(rig: &mut Rig, message: Inbound) {
    rig.tool_time = secs(60);
    let process = rig.start();
    process.send(message).await.unwrap();
    process.crash_after(30_000).await;
}

async fn finish(rig: &Rig) {
    let _process = rig.start();
    rig.world.settle().await;
}

/// The results in the history, which must hold the question once.
async fn results(rig: &Rig) -> Vec<String> {
    let history = rig.history().await;
    assert_eq!(paragraphs(&history, Role::User), ["go"]);
    let calls = calls_in(&history).into_iter();
    calls.map(|(_, result)| result.output).collect()
}

#[tokio::test(start_paused = true)]
async fn an_outage_after_a_tool_only_delays_the_answer() {
    for streaming in [Streaming::Block, Streaming::Off, Streaming::Edit] {
        // An edit would show even the start of a sentence.
        let start = if streaming == Streaming::Edit {
            ""
        } else {
            "It is"
        };
        let mut rig = down_after_the_tool(20, start);
        let format = Format::markdown().with_edits(ms(10));
        rig.world.chunk = by_paragraph(format).with_streaming(streaming);
        say_and_settle(&rig, "go").await;
        assert_eq!(rig.texts(), WHOLE, "{streaming:?}");
        let indexes = rig.posts().into_iter().map(|post| post.index);
        assert_eq!(indexes.collect::<Vec<_>>(), [0, 1, 2]);
        assert_eq!(rig.effects().len(), 1);
        assert_eq!(results(&rig).await, [RESULT]);
        assert_eq!(paragraphs(&rig.history().await, Role::Assistant), WHOLE);
    }
}

#[tokio::test(start_paused = true)]
async fn the_chat_is_told_of_a_long_outage_once() {
    let rig = down_after_the_tool(300, "");
    say_and_settle(&rig, "go").await;
    assert_eq!(rig.texts(), ["One moment.", DELAYED, "Done.", "Bye."]);
    assert!(rig.model.calls() < 40, "{} calls", rig.model.calls());
}

#[tokio::test(start_paused = true)]
async fn a_part_that_the_chat_has_begun_to_see_is_cut_short() {
    let rig = down_after_the_tool(20, "It is\n\nnow");
    say_and_settle(&rig, "go").await;
    assert_eq!(rig.texts(), ["One moment.", "It is", "now", CUT_SHORT]);
    assert_eq!(results(&rig).await, [RESULT]);
}

#[tokio::test(start_paused = true)]
async fn an_effect_outside_the_log_still_rules_out_a_retry_and_a_replay_runs_no_tool_again() {
    let mut rig = down_after_the_tool(20, "");
    rig.world.below_deliver = Arc::new(|answer| {
        BoxAnswer::new(answer.map_request(|message: Inbound| {
            message.turn().mark_effect();
            message
        }))
    });
    say_and_settle(&rig, "go").await;
    assert_eq!(rig.texts(), ["One moment.", CUT_SHORT]);

    sleep(secs(20)).await;
    let id = rig.world.dead_letters().await[0].id;
    assert!(rig.world.store.replay(id).await.unwrap());
    finish(&rig).await;
    assert_eq!(rig.texts()[2..], WHOLE);
    assert_eq!(rig.effects().len(), 1);
    assert_eq!(results(&rig).await, [RESULT]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_at_any_time_of_the_wait_leaves_the_call_in_the_history() {
    for streaming in [Streaming::Block, Streaming::Off] {
        for stop_at in (4_000..9_000).step_by(250) {
            let mut rig = down_after_the_tool(1_000, "");
            rig.world.chunk = by_paragraph(Format::markdown()).with_streaming(streaming);
            let process = rig.start();
            process.say("go").await;
            sleep(ms(stop_at)).await;
            process.say("/stop").await;
            sleep(secs(1)).await;
            let calls = rig.model.calls();
            rig.world.settle().await;
            let words = (streaming == Streaming::Block).then_some("One moment.");
            assert_eq!(
                rig.texts(),
                Vec::from_iter(words.into_iter().chain(["Stopped."]))
            );
            assert_eq!(results(&rig).await, [RESULT], "stopped at {stop_at}");
            assert_eq!(rig.model.calls(), calls);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_given_up_for_its_crashes_leaves_its_call_in_the_history() {
    for streaming in [Streaming::Block, Streaming::Off] {
        let mut rig = Rig::new(&[("One moment.", &["look"])]);
        rig.world.chunk = by_paragraph(Format::markdown()).with_streaming(streaming);
        crash_in_the_tool(&mut rig, message("go")).await;
        for _ in 1..10 {
            rig.start().crash_after(30_000).await;
        }
        finish(&rig).await;
        assert_eq!(rig.world.dead_letters().await.len(), 1);
        assert!(results(&rig).await[0].contains("unknown"));
        assert_eq!(rig.model.calls(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_a_tool_and_one_that_cannot_hands_the_turn_on() {
    for (grace, is_known) in [(secs(30), true), (secs(5), false)] {
        let mut rig = Rig::new(BOOKS);
        rig.tool_time = secs(20);
        let process = rig.start();
        process.say("go").await;
        sleep(secs(5)).await;
        process.inbox.stop_starting_turns();
        assert_eq!(
            timeout(grace, process.inbox.drain()).await.is_ok(),
            is_known
        );
        process.crash_after(0).await;
        finish(&rig).await;
        assert_eq!(rig.texts(), WHOLE);
        assert_eq!(rig.effects().len(), 1);
        assert_eq!(results(&rig).await == [RESULT], is_known);
    }
}

#[tokio::test(start_paused = true)]
async fn notes_and_verbose_lines_are_not_shown_again() {
    let mut rig = Rig::new(BOOKS);
    rig.world.below_deliver =
        Arc::new(|answer| BoxAnswer::new(answer.map_response(|it| it.after_note("Note."))));
    let asked = message("/verbose on go").with_trust(Trust::Owner);
    crash_in_the_tool(&mut rig, asked).await;
    let before = rig.texts();
    assert_eq!(
        before,
        ["Note.", "One moment.", "Calling **book**: {\"n\":0}"]
    );
    finish(&rig).await;
    let later = &rig.texts()[before.len()..];
    assert!(later[0].starts_with("**book** failed: "), "{later:?}");
    assert_eq!(later[1..], ANSWER);
}

#[tokio::test(start_paused = true)]
async fn a_command_before_the_question_is_not_answered_again() {
    let mut rig = Rig::new(BOOKS);
    crash_in_the_tool(&mut rig, message("/new go")).await;
    finish(&rig).await;
    assert_eq!(rig.texts()[0], "Started a new conversation.");
    assert_eq!(rig.texts()[1..], WHOLE);
    assert_eq!(results(&rig).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_send_that_fails_does_not_hold_up_the_tool_or_repeat_it() {
    let (sink, mut rig) = (down_for(1..=2), down_after_the_tool(10, "It is"));
    rig.platform = Some(BoxSink::new(sink.clone()));
    say_and_settle(&rig, "go").await;
    assert_eq!(sink.texts(), WHOLE);
    assert_eq!(rig.effects().len(), 1);
    assert_eq!(results(&rig).await, [RESULT]);
}

#[tokio::test(start_paused = true)]
async fn the_ended_parts_are_kept_when_many_tries_have_the_progress_written_anew() {
    let (sink, mut rig) = (down_for(1..=100), down_after_the_tool(10, ""));
    rig.platform = Some(BoxSink::new(sink.clone()));
    rig.world.tune = |inbox| inbox.with_lease(secs(600)).with_poll_interval(secs(60));
    let process = rig.start();
    process.say("go").await;
    while sink.attempts().len() < 100 {
        sleep(secs(300)).await;
    }
    let lease = Lease::new("bot", r#"["test",null,"1",null]"#, 0);
    let entries = rig.world.store.read(&lease, 0, 1).await.unwrap();
    assert!(entries[0].progress.starts_with(b"{"), "it has only updates");
    rig.world.settle().await;
    assert_eq!(sink.texts(), WHOLE);
    assert_eq!(rig.effects().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_cap_counts_the_messages_of_earlier_runs() {
    let mut rig = Rig::new(&[("Let me see.\n\nOne moment.", &["book"])]);
    let format = Format::markdown().with_shortened_notice("SHORTENED");
    rig.world.chunk = by_paragraph(format).with_max_messages(3);
    crash_in_the_tool(&mut rig, message("go")).await;
    finish(&rig).await;
    assert_eq!(rig.texts(), ["Let me see.", "One moment.", "SHORTENED"]);
}

#[tokio::test(start_paused = true)]
async fn a_piece_that_waits_at_the_cap_is_not_lost() {
    let rounds: Rounds = &[("One moment.", &["look"]), ("Last words.", &["book"])];
    let mut rig = Rig::with_model(move |prompt| match rounds_in(prompt) {
        2 => Script::new().text("NO_REPLY"),
        _ => script(rounds, prompt),
    });
    rig.world.chunk = by_paragraph(Format::markdown()).with_max_messages(2);
    rig.tool_time = secs(20);
    let process = rig.start();
    process.say("go").await;
    process.crash_after(30_000).await;
    assert_eq!(rig.effects().len(), 2);
    finish(&rig).await;
    assert_eq!(rig.texts(), ["One moment.", "Last words."]);
}

#[tokio::test(start_paused = true)]
async fn a_layer_can_tell_a_continued_run_and_one_that_refuses_it_costs_no_history() {
    let (mut rig, seen) = (Rig::new(BOOKS), Arc::<Mutex<Vec<_>>>::default());
    let log = seen.clone();
    rig.world.below_deliver = Arc::new(move |answer| {
        let log = log.clone();
        BoxAnswer::new(service_fn(move |message: Inbound| {
            let (turn, answer) = (message.turn().clone(), answer.clone());
            let run = (
                needs_answer(&message),
                turn.is_continued(),
                turn.is_resumed(),
            );
            log.lock().unwrap().push(run);
            async move {
                match turn.is_continued() {
                    true => Ok(Reply::from_events([Event::Note("No credit.".into())])),
                    false => answer.oneshot(message).await,
                }
            }
        }))
    });
    crash_in_the_tool(&mut rig, message("go")).await;
    finish(&rig).await;
    let runs = [
        (true, false, false),
        (true, true, false),
        (false, false, true),
    ];
    assert_eq!(*seen.lock().unwrap(), runs);
    assert_eq!(rig.texts(), ["One moment.", CUT_SHORT]);
    assert!(results(&rig).await[0].contains("unknown"));
}

/// Sends a reply in two parts, whose first run hangs between them.
async fn two_parts(is_replayable: bool, chunks: [BoxDeliverySink; 2]) {
    let (store, has_run) = (MemoryInbox::default(), Arc::new(AtomicBool::new(false)));
    let answer = service_fn(move |message: Inbound| {
        if is_replayable {
            message.turn().mark_replayable();
        }
        let time = secs(if has_run.swap(true, Relaxed) { 0 } else { 600 });
        let first = Reply::from_events([Event::text("one"), Event::EndOfPart]);
        let second = futures::stream::once(sleep(time)).map(|()| Ok(Event::text("two")));
        async { Ok::<_, Error>(Reply::new(first.chain(second))) }
    });
    for chunk in chunks {
        let inbox = InboxLayer::new(store.clone(), "bot");
        let bot = inbox.layer(DeliverLayer::new(chunk).layer(answer.clone()));
        bot.clone().oneshot(message("go")).await.unwrap();
        sleep(secs(60)).await;
        inbox.handle().abort();
    }
}

/// A Chunk that sends each delta, and knows nothing of parts.
fn chunk_without_parts(sink: &RecordingSink) -> BoxDeliverySink {
    let sink = sink.clone();
    BoxDeliverySink::new(service_fn(move |delivery: Delivery| {
        let (mut sender, mut sink) = (PieceSender::new(&delivery), sink.clone());
        let mut reply = match delivery.into_content() {
            Content::Reply(reply) => reply,
            Content::Markdown(text) => Reply::text(text),
            _ => Reply::empty(),
        };
        async move {
            if !sender.is_resumed() {
                while let Some(event) = reply.try_next().await? {
                    if let Event::Text(text) = event {
                        let action = Action::Text(Text::new(text.as_str()));
                        sender.push(PlannedPiece::new(action, PieceKind::Block, Some(text)));
                        sender.flush(&mut sink).await?;
                    }
                }
                sender.complete(Some(FinishReason::Stop));
            }
            sender.flush(&mut sink).await?;
            Ok::<_, Error>(sender.into_receipts())
        }
    }))
}

#[tokio::test(start_paused = true)]
async fn any_layers_reply_goes_on_if_it_is_replayable_and_the_chunk_knows_of_parts() {
    let cases = [
        (true, [true, true], true),
        (false, [true, true], false),
        (true, [false, false], false),
        (true, [true, false], false),
    ];
    for (is_replayable, are_ours, goes_on) in cases {
        let sink = RecordingSink::new();
        let chunk = |is_ours| match is_ours {
            true => BoxDeliverySink::new(by_paragraph(Format::plain()).layer(sink.clone())),
            false => chunk_without_parts(&sink),
        };
        two_parts(is_replayable, are_ours.map(chunk)).await;
        let last = if goes_on {
            "two"
        } else {
            "(The reply was cut short.)"
        };
        assert_eq!(sink.texts(), ["one", last], "{is_replayable} {are_ours:?}");
    }
}
