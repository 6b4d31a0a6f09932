//! What a layer below Session sees, and what Session does with its replies.

use tokio::time::sleep;
use tower::{Layer, ServiceExt};
use tower_reply::{
    SessionLayer,
    message::{ErrorClass, Event, Trust},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::{conversation::Conversation, support::*};

#[tokio::test(start_paused = true)]
async fn every_prompt_names_the_sender_and_their_trust() {
    let talk = Conversation::new(ScriptedModel::always("ok"));
    talk.guest_says("hi").await;
    talk.member_says("/compact").await;
    let prompts = talk.model.prompts();
    let askers = prompts
        .iter()
        .map(|it| (it.sender().map(|sender| sender.id()), it.trust()));
    assert!(asks_for_summary(&prompts[1]));
    assert_eq!(
        askers.collect::<Vec<_>>(),
        [(Some("bob"), Trust::Guest), (Some("meg"), Trust::Member)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_budget_layers_note_is_heard_every_time() {
    let (sink, over) = (RecordingSink::new(), Event::Note("Over budget".into()));
    let bot = answering(
        bare_sessions(),
        ScriptedModel::always(Script::new().event(over)),
        &sink,
    );
    for _ in 0..3 {
        say(&bot, "hi").await;
    }
    assert_eq!(sink.texts(), ["Over budget"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_had_an_effect_is_not_made_again() {
    for class in [ErrorClass::ContextOverflow, ErrorClass::Format] {
        let model = ScriptedModel::from_fn(move |prompt| {
            if prompt.last_user_text() != "book it" {
                return Script::new().text("ok");
            }
            prompt.turn().mark_effect();
            Script::new().fail(llm_error(class))
        });
        let bot = answering(bare_sessions(), model.clone(), &RecordingSink::new());
        say(&bot, &"long ".repeat(400)).await;
        _ = bot.clone().oneshot(direct("book it")).await;
        assert_eq!(model.calls(), 2, "{class:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_effect_before_the_call_does_not_prevent_a_second_ask() {
    let overflow = Script::new().fail(llm_error(ErrorClass::ContextOverflow));
    let (sink, text) = (RecordingSink::new(), |text: &str| Script::new().text(text));
    let model = ScriptedModel::new([text("a"), overflow, text("gist"), text("b")]);
    let bot = answering(bare_sessions(), model, &sink);
    say(&bot, "one").await;
    let message = direct("two");
    message.turn().mark_effect();
    bot.oneshot(message).await.unwrap();
    assert_eq!(sink.texts(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_forgets_only_the_last_part_of_the_answer() {
    let script = Script::new().text("One moment.").event(Event::EndOfPart);
    let script = script.text("<think>Wrong").event(Event::Restart);
    let model = ScriptedModel::always(script.text("It is free."));
    let session = bare_sessions().layer(model.clone());
    for _ in 0..2 {
        let reply = session.clone().oneshot(direct("Room 1?")).await.unwrap();
        reply.into_text().await.unwrap();
    }
    assert_eq!(last_prompt(&model)[1], "One moment.\n\nIt is free.");
}

#[tokio::test(start_paused = true)]
async fn the_default_envelope_follows_a_paused_clock() {
    let model = ScriptedModel::always("ok");
    let bot = answering(
        SessionLayer::default(),
        model.clone(),
        &RecordingSink::new(),
    );
    say(&bot, "one").await;
    sleep(ms(120_000)).await;
    say(&bot, "two").await;
    let second = last_prompt(&model).pop().unwrap();
    assert!(second.starts_with("[TEST ann +2m "), "{second}");
}
