//! `SessionLayer`: keeping the history within the model's context.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use tower::ServiceExt;
use tower_reply::{
    Outcome,
    message::{BoxBot, ErrorClass, Event, FinishReason},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

const SUMMARY: &str = "[Summary of the conversation so far]\ngist";

/// A model that reads 1,000 bytes at a token each, and may say so.
fn small_model(tells_size: bool, summary: Script) -> (BoxBot, ScriptedModel, RecordingSink) {
    let model = ScriptedModel::from_fn(move |prompt| match text_size(prompt) {
        1_001.. => Script::new().fail(llm_error(ErrorClass::ContextOverflow)),
        _ if asks_for_summary(prompt) => summary.clone(),
        size => answered_by(answerer("a/m", tells_size.then_some(1_000)))
            .text("ok")
            .event(usage(size, 2)),
    });
    let sink = RecordingSink::new();
    (
        answering(bare_sessions(), model.clone(), &sink),
        model,
        sink,
    )
}

async fn fill(bot: &BoxBot, messages: usize, bytes: usize) {
    for _ in 0..messages {
        assert_eq!(say(bot, &"x".repeat(bytes)).await, Outcome::Answered);
    }
}

fn summaries(model: &ScriptedModel) -> usize {
    model
        .prompts()
        .iter()
        .filter(|prompt| asks_for_summary(prompt))
        .count()
}

#[tokio::test(start_paused = true)]
async fn near_a_known_context_size_older_turns_are_summarised() {
    let (bot, model, sink) = small_model(true, "<think>hmm</think>gist".into());
    fill(&bot, 8, 100).await;
    assert_eq!(summaries(&model), 0);
    say(&bot, "next").await;
    say(&bot, "last").await;
    let kept = "x".repeat(100);
    assert_eq!(
        last_prompt(&model),
        [SUMMARY, &kept, "ok", &kept, "ok", "next", "ok", "last"]
    );
    assert_eq!(
        (model.calls(), sink.texts().concat()),
        (11, "ok".repeat(10))
    );
}

#[tokio::test(start_paused = true)]
async fn an_unknown_context_size_is_compacted_only_on_the_error() {
    let (bot, model, sink) = small_model(false, "gist".into());
    fill(&bot, 9, 100).await;
    assert_eq!(summaries(&model), 0);
    fill(&bot, 1, 100).await;
    assert_eq!((summaries(&model), &*last_prompt(&model)[0]), (1, SUMMARY));
    assert_eq!(sink.texts().concat(), "ok".repeat(10));
}

#[tokio::test(start_paused = true)]
async fn a_transcript_that_overflows_is_summarised_in_parts() {
    let (bot, model, _) = small_model(false, "gist".into());
    fill(&bot, 1, 995).await;
    say(&bot, "next question").await;
    assert_eq!(last_prompt(&model), [SUMMARY, "next question"]);
    assert!(summaries(&model) > 2);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_can_never_fit_gets_a_clear_answer_and_costs_no_history() {
    let (bot, model, sink) = small_model(true, "gist".into());
    say(&bot, "first").await;
    fill(&bot, 2, 5_000).await;
    say(&bot, "next").await;
    assert!(
        sink.texts()[1..3]
            .iter()
            .all(|text| text.contains("message is too long"))
    );
    assert_eq!(last_prompt(&model), ["first", "ok", "next"]);
}

#[tokio::test(start_paused = true)]
async fn without_a_whole_summary_the_oldest_part_is_left_out_and_stays_stored() {
    let ending = |reason| Script::new().text("gi").event(Event::Finish(reason));
    for summary in [
        Script::new().fail("down"),
        ending(FinishReason::Length),
        ending(FinishReason::Filtered),
        Script::new().text("gist ".repeat(4_000)),
        "NO_REPLY".into(),
    ] {
        let (bot, model, sink) = small_model(true, summary);
        fill(&bot, 9, 100).await;
        assert_eq!((summaries(&model), last_prompt(&model).len()), (1, 17));
        fill(&bot, 1, 100).await;
        assert_eq!(last_prompt(&model).len(), 9);
        let calls = model.calls();
        say(&bot, "short").await;
        assert_eq!(model.prompts()[calls].messages().len(), 21);
        assert_eq!(sink.texts(), ["ok"; 11]);
    }
}

/// Its summary of a transcript is the first line of that, while `can_summarise` is set.
fn quoting_model(can_summarise: Arc<AtomicBool>) -> ScriptedModel {
    ScriptedModel::from_fn(move |prompt| match asks_for_summary(prompt) {
        true if can_summarise.load(Relaxed) => {
            let transcript = prompt.last_user_text();
            let first = transcript.lines().find(|line| line.starts_with("User: "));
            Script::new().text(first.unwrap())
        }
        true => Script::new().fail("down"),
        false => "ok".into(),
    })
}

#[tokio::test(start_paused = true)]
async fn a_full_history_is_summarised_by_halves() {
    let model = quoting_model(Arc::new(true.into()));
    let bot = answering(bare_sessions(), model.clone(), &RecordingSink::new());
    say(&bot, "I am allergic to peanuts").await;
    fill(&bot, 100, 1).await;
    assert_eq!(summaries(&model), 0);
    fill(&bot, 19, 1).await;
    assert_eq!(
        (summaries(&model), last_prompt(&model).len()),
        (1, 1 + 69 * 2 + 1)
    );
    assert!(last_prompt(&model)[0].ends_with("I am allergic to peanuts"));
}

#[tokio::test(start_paused = true)]
async fn what_is_past_the_limits_waits_for_a_summary_up_to_four_times_their_size() {
    for (turns, oldest_kept) in [(16, "User: 0"), (18, "User: 2")] {
        let can_summarise = Arc::<AtomicBool>::default();
        let model = quoting_model(can_summarise.clone());
        let bot = answering(
            bare_sessions().with_max_exchanges(4),
            model.clone(),
            &RecordingSink::new(),
        );
        for turn in 0..turns {
            say(&bot, &turn.to_string()).await;
            assert!(last_prompt(&model).len() <= 9);
        }
        can_summarise.store(true, Relaxed);
        say(&bot, "next").await;
        assert!(last_prompt(&model)[0].ends_with(oldest_kept));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejection_that_no_shorter_prompt_cures_costs_few_calls_and_no_history() {
    let rejects = Arc::<AtomicBool>::default();
    let flag = rejects.clone();
    let model = ScriptedModel::from_fn(move |_| match flag.load(Relaxed) {
        true => Script::new().fail(llm_error(ErrorClass::Format)),
        false => "ok".into(),
    });
    let bot = answering(bare_sessions(), model.clone(), &RecordingSink::new());
    fill(&bot, 60, 500).await;
    rejects.store(true, Relaxed);
    assert!(bot.clone().oneshot(direct("hi")).await.is_err());
    assert_eq!(model.calls(), 60 + 8);
    rejects.store(false, Relaxed);
    say(&bot, "hi").await;
    assert_eq!(last_prompt(&model).len(), 121);
}

#[tokio::test(start_paused = true)]
async fn a_single_rejection_causes_no_summary() {
    let rejection = Script::new().fail(llm_error(ErrorClass::Format));
    let model = ScriptedModel::new(["ok".into(), rejection, "ok".into()]);
    fill(
        &answering(bare_sessions(), model.clone(), &RecordingSink::new()),
        2,
        5_000,
    )
    .await;
    assert_eq!((summaries(&model), last_prompt(&model).len()), (0, 3));
}

#[tokio::test(start_paused = true)]
async fn a_summary_that_does_not_fit_is_not_blamed_on_the_message() {
    let (bot, _, sink) = small_model(false, Script::new().text("gist ".repeat(300)));
    fill(&bot, 1, 950).await;
    fill(&bot, 1, 100).await;
    assert!(sink.texts()[1].contains("/new"), "{}", sink.texts()[1]);
}

/// It reads the latest messages that fit 4,096 tokens, or the end of one that is longer. Its summary
/// has each fact that it can read.
fn truncating_model(bytes_per_token: usize) -> ScriptedModel {
    ScriptedModel::from_fn(move |prompt| {
        let (mut read, context) = (String::new(), 4_096 * bytes_per_token);
        for text in prompt.messages().iter().rev().map(|message| message.text()) {
            if read.len() + text.len() > context && !read.is_empty() {
                break;
            }
            read.insert_str(0, &text[text.len().saturating_sub(context)..]);
        }
        let answer = if read.contains("peanuts") && asks_for_summary(prompt) {
            "allergic to peanuts"
        } else if read.contains("peanuts") {
            "knows"
        } else {
            "forgot"
        };
        let tokens = (read.len() / bytes_per_token) as u64;
        answered_by(answerer("a/m", None))
            .text(answer)
            .event(usage(tokens, 2))
    })
}

#[tokio::test(start_paused = true)]
async fn a_server_that_cuts_prompts_without_a_word_is_noticed_and_no_fact_is_lost() {
    for (bytes_per_token, message) in [(4, 500), (4, 1_300), (3, 700), (5, 400)] {
        let (model, sink) = (truncating_model(bytes_per_token), RecordingSink::new());
        let bot = answering(bare_sessions(), model.clone(), &sink);
        say(&bot, "I am allergic to peanuts").await;
        fill(&bot, 95, message).await;
        let texts = sink.texts();
        let forgot = texts.iter().filter(|text| *text == "forgot").count();
        assert!(
            (1..=4_096 / message + 1).contains(&forgot),
            "{forgot} at {message}"
        );
        assert_eq!(texts[95], "knows");
        assert!(summaries(&model) < 30);
    }
}

#[tokio::test(start_paused = true)]
async fn a_count_that_rises_or_is_not_the_models_causes_no_compaction() {
    for count in [|size| size / 12, |_| 100] as [fn(u64) -> u64; 2] {
        let model = ScriptedModel::from_fn(move |prompt| {
            Script::new()
                .text("ok")
                .event(usage(count(text_size(prompt)), 2))
        });
        fill(
            &answering(bare_sessions(), model.clone(), &RecordingSink::new()),
            90,
            1_000,
        )
        .await;
        assert_eq!(summaries(&model), 0);
    }
}
