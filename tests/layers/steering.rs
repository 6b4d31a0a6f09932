//! Directives and stops, through a whole bot.

use tower_reply::{
    Outcome::{Answered, Cancelled},
    command::Commands,
    message::{Elevated, Event, Think},
    queue::QueueMode,
    testing::{Script, ScriptedModel},
};

use crate::{conversation::Conversation, support::*};

fn agreeable() -> Conversation {
    Conversation::new(ScriptedModel::always("ok"))
}

#[tokio::test(start_paused = true)]
async fn alone_a_directive_is_kept_and_with_text_it_holds_for_one_turn() {
    let talk = agreeable();
    assert_eq!(talk.owner_says("/think low").await, "Thinking is now low.");
    assert_eq!(talk.model.calls(), 0);
    for (text, level) in [("/think high สวัสดี", Think::High), ("again", Think::Low)] {
        assert_eq!(talk.owner_says(text).await, "ok");
        assert_eq!(talk.prompt().think(), Some(level));
    }
    assert_eq!(last_prompt(&talk.model), ["สวัสดี", "ok", "again"]);
}

#[tokio::test(start_paused = true)]
async fn a_missing_or_wrong_value_gets_the_choices_and_no_model_call() {
    let talk = agreeable();
    let cases = [
        ("/v", "Verbose is off. Choices: on, off, full."),
        (
            "/v full /reasoning on",
            "Verbose is now full.\nReasoning is now on.",
        ),
        ("/v", "Verbose is full. Choices: on, off, full."),
        (
            "/reasoning *x*",
            "\"*x*\" is not a value of /reasoning. Choices: on, off, stream.",
        ),
        ("/model smart", "Model is now main/large."),
        (
            "/model",
            "Model is main/large. Choices: main/small, main/large (smart).",
        ),
        (
            "/v for vendetta",
            "\"for\" is not a value of /verbose. Choices: on, off, full.\nThe rest of your message was not sent to the model.",
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(talk.owner_says(text).await, expected);
    }
    assert_eq!(talk.model.calls(), 0);
    assert!(talk.owner_says(&"/t ".repeat(1_000)).await.len() < 1_000);
}

#[tokio::test(start_paused = true)]
async fn a_refused_directive_changes_nothing_and_says_why() {
    let talk = agreeable();
    let refusal = |name| format!("Only an owner of this bot may use /{name}.");
    assert_eq!(talk.guest_says("/model smart").await, refusal("model"));
    assert_eq!(
        talk.guest_says("/elevated full hi").await,
        refusal("elevated") + "|ok"
    );
    assert_eq!(
        (talk.prompt().model(), talk.prompt().elevated()),
        (None, Elevated::Off)
    );
    assert!(
        talk.guest_says("/model is broken")
            .await
            .starts_with(&refusal("model"))
    );
    assert_eq!(talk.model.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_sessions_elevation_holds_only_for_owners() {
    let talk = agreeable();
    talk.owner_says("/elevated ask /model smart").await;
    talk.guest_says("hi").await;
    assert_eq!(talk.prompt().elevated(), Elevated::Off);
    assert_eq!(talk.prompt().model().unwrap().to_string(), "main/large");
    talk.owner_says("hi").await;
    assert_eq!(talk.prompt().elevated(), Elevated::Ask);
}

#[tokio::test(start_paused = true)]
async fn reasoning_is_shown_for_the_turn_that_asks() {
    let script = Script::new()
        .event(Event::Reasoning("hmm".into()))
        .text("ok");
    let talk = Conversation::new(ScriptedModel::always(script));
    assert!(
        talk.owner_says("why /reasoning on")
            .await
            .ends_with("hmm|ok")
    );
    assert_eq!(talk.owner_says("why").await, "ok");
}

#[tokio::test(start_paused = true)]
async fn a_stop_drops_a_hanging_call_at_once_and_is_acknowledged_once() {
    let talk = Conversation::new(ScriptedModel::always(Script::new().hang()));
    let calls = [
        (0, "running"),
        (600, "queued"),
        (1_200, "debouncing"),
        (1_500, "/stop"),
    ];
    let outcomes = play(&talk.bot, calls.map(|(at, text)| (at, direct(text)))).await;
    assert_eq!(outcomes, [Cancelled, Cancelled, Cancelled, Answered]);
    assert_eq!((talk.model.calls(), talk.model.in_flight()), (1, 0));
    assert_eq!(timeline(&talk.sink), ["1500 Stopped."]);
    assert_eq!(
        talk.owner_says("/stop").await,
        "There is nothing of yours to stop."
    );
}

#[tokio::test(start_paused = true)]
async fn every_message_of_a_stopped_burst_is_cancelled() {
    let talk = Conversation::new(ScriptedModel::always(Script::new().hang()));
    let calls = [(0, "a"), (1, "b"), (1_000, "/stop")].map(|(at, text)| (at, direct(text)));
    assert_eq!(
        play(&talk.bot, calls).await,
        [Cancelled, Cancelled, Answered]
    );
}

#[tokio::test(start_paused = true)]
async fn a_stop_within_the_debounce_window_starts_no_turn() {
    let talk = agreeable();
    play(&talk.bot, [(0, direct("hi")), (499, direct("/stop"))]).await;
    tokio::time::sleep(ms(60_000)).await;
    assert_eq!(
        (talk.model.calls(), timeline(&talk.sink)),
        (0, vec!["499 Stopped.".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn a_stopped_turn_leaves_what_was_seen_and_new_leaves_nothing() {
    let cases = [
        (QueueMode::Collect, "/stop", vec!["first", "seen", "next"]),
        (QueueMode::Collect, "@bot /new", vec!["next"]),
        (
            QueueMode::Interrupt,
            "wait",
            vec!["first", "seen", "wait", "ok", "next"],
        ),
    ];
    for (mode, text, expected) in cases {
        let model = ScriptedModel::new([
            Script::new().text("seen\n\nunsent").hang(),
            "ok".into(),
            "ok".into(),
        ]);
        let talk = Conversation::with(model, Commands::default(), mode);
        play(
            &talk.bot,
            [
                (0, direct("first")),
                (1_000, direct(text)),
                (2_000, direct("next")),
            ],
        )
        .await;
        assert_eq!(last_prompt(&talk.model), expected);
        assert!(!talk.sink.texts().concat().contains("unsent"));
    }
}

#[tokio::test(start_paused = true)]
async fn status_overtakes_a_running_turn_and_counts_its_line() {
    let talk = Conversation::new(ScriptedModel::always(
        Script::new().pause(ms(9_000)).text("ok"),
    ));
    play(
        &talk.bot,
        [(0, "a"), (600, "b"), (2_000, "/status")].map(|(at, text)| (at, direct(text))),
    )
    .await;
    let shown = timeline(&talk.sink);
    assert!(
        shown[0].starts_with("2000 tower-reply") && shown[0].ends_with("Queue: collect (depth 1)")
    );
    assert_eq!(shown[1..], ["9500 ok", "18500 ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_model_chosen_for_one_turn_does_not_pass_for_the_sessions() {
    let talk = Conversation::new(ScriptedModel::from_fn(|prompt| {
        let name = prompt
            .model()
            .map_or("main/small".into(), ToString::to_string);
        answered_by(answerer(&name, None)).text("ok")
    }));
    talk.owner_says("hi").await;
    talk.owner_says("/model smart just this once").await;
    let status = talk.owner_says("/status").await;
    assert!(status.contains("Model: main/small"), "{status}");
}

#[tokio::test(start_paused = true)]
async fn indented_code_is_no_command_and_keeps_its_indentation() {
    for (text, code) in [
        ("/think high\n    /clear\n    ls", "    /clear\n    ls"),
        ("/new\n    a\n    b", "    a\n    b"),
    ] {
        let talk = agreeable();
        talk.owner_says(text).await;
        assert_eq!(last_prompt(&talk.model), [code]);
    }
}
