//! `SessionLayer`: keeping the history within the model's context.

use tower_reply::{
    Outcome, Prompt,
    message::{BoxBot, ErrorClass},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

const SUMMARY: &str = "[Summary of the conversation so far]\ngist";

fn size(prompt: &Prompt) -> u64 {
    prompt
        .messages()
        .iter()
        .map(|message| message.text().len() as u64)
        .sum()
}

fn asks_for_summary(prompt: &Prompt) -> bool {
    prompt
        .system()
        .is_some_and(|system| system.starts_with("Summarise"))
}

/// A model that reads 1,000 bytes at a token each, and may say so.
fn small_model(tells_size: bool, summary: Script) -> (BoxBot, ScriptedModel, RecordingSink) {
    let model = ScriptedModel::from_fn(move |prompt| match size(prompt) {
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
async fn a_failed_summary_loses_nothing() {
    let (bot, model, sink) = small_model(true, Script::new().fail("down"));
    fill(&bot, 9, 100).await;
    assert_eq!((summaries(&model), last_prompt(&model).len()), (1, 17));
    fill(&bot, 1, 100).await;
    assert!(sink.texts()[9].contains("/compact"));
    say(&bot, "short").await;
    assert_eq!(last_prompt(&model).len(), 19);
}

#[tokio::test(start_paused = true)]
async fn a_summary_that_does_not_fit_is_not_blamed_on_the_message() {
    let (bot, _, sink) = small_model(false, Script::new().text("gist ".repeat(300)));
    fill(&bot, 1, 950).await;
    fill(&bot, 1, 100).await;
    assert!(sink.texts()[1].contains("/new"), "{}", sink.texts()[1]);
}
