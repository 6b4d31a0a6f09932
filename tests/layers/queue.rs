//! `QueueLayer`.

use tokio::time::sleep;
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, Inbound,
    Outcome::{self, Answered, Cancelled, Merged},
    QueueLayer,
    markup::Format,
    message::{Overloaded, Panicked},
    queue::QueueMode::{self, Collect, Followup, Interrupt},
    testing::RecordingSink,
};

use crate::{handler::Handler, support::*};

/// Each turn of talk takes a second.
async fn run(
    mode: QueueMode,
    calls: impl IntoIterator<Item = (u64, Inbound)>,
) -> (Vec<String>, Vec<Outcome>) {
    let (handler, layer) = (Handler::taking(1_000), QueueLayer::new(mode));
    let outcomes = play(&layer.layer(handler.clone()), calls).await;
    let left = layer.handle().snapshot();
    assert_eq!((left.running, left.waiting), (0, 0));
    (handler.timeline(), outcomes)
}

/// A message every 100 ms.
fn paced(messages: impl IntoIterator<Item = Inbound>) -> impl Iterator<Item = (u64, Inbound)> {
    (0..).step_by(100).zip(messages)
}

fn elsewhere(text: &str) -> Inbound {
    Inbound::new(Address::new("test", text), "bob", text)
}

#[tokio::test(start_paused = true)]
async fn each_mode_handles_what_arrives_during_a_turn() {
    let cases = [
        (
            Collect,
            vec!["0 a", "1000 b\nc"],
            [Answered, Merged, Answered],
        ),
        (Followup, vec!["0 a", "1000 b", "2000 c"], [Answered; 3]),
        (
            Interrupt,
            vec!["0 a", "100 b", "200 c"],
            [Cancelled, Cancelled, Answered],
        ),
    ];
    for (mode, seen, outcomes) in cases {
        let result = run(mode, paced(["a", "b", "c"].map(direct))).await;
        assert_eq!(result.0, seen);
        assert_eq!(result.1, outcomes);
    }
}

#[tokio::test(start_paused = true)]
async fn other_chats_and_threads_do_not_wait() {
    let thread = Inbound::new(chat().with_thread("1"), "ann", "c");
    assert_eq!(
        run(Collect, paced([direct("a"), elsewhere("b"), thread]))
            .await
            .0,
        ["0 a", "100 b", "200 c"]
    );
}

#[tokio::test(start_paused = true)]
async fn collecting_joins_one_senders_talk_and_passes_no_command() {
    let messages = [
        ("a", "1"),
        ("a", "2"),
        ("b", "3"),
        ("a", "4"),
        ("b", "/help"),
        ("a", "5"),
    ];
    let (seen, _) = run(
        Collect,
        paced(messages.map(|(sender, text)| in_group(sender, text))),
    )
    .await;
    assert_eq!(seen, ["0 1", "1000 2\n4", "2000 3", "3000 /help", "3000 5"]);
}

#[tokio::test(start_paused = true)]
async fn in_a_group_nobody_interrupts_another_sender() {
    let (seen, _) = run(Interrupt, paced([in_group("a", "1"), in_group("b", "2")])).await;
    assert_eq!(seen, ["0 1", "1000 2"]);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_arrives_just_as_a_turn_ends_runs_by_itself() {
    for mode in [Collect, Followup] {
        for (at, expected) in [(999, "1000 b"), (1_000, "1000 b"), (1_001, "1001 b")] {
            assert_eq!(
                run(mode, [(0, direct("a")), (at, direct("b"))]).await.0,
                ["0 a", expected]
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn status_overtakes_while_stop_and_new_cancel() {
    let cases = [
        (
            "/status",
            vec!["0 a", "200 /status", "1000 b\nc"],
            [Answered, Merged],
        ),
        ("/stop", vec!["0 a", "200 /stop", "300 c"], [Cancelled; 2]),
        ("/new", vec!["0 a", "200 /new", "300 c"], [Cancelled; 2]),
    ];
    for (command, expected, earlier) in cases {
        let (seen, outcomes) = run(Collect, paced(["a", "b", command, "c"].map(direct))).await;
        assert_eq!(seen, expected);
        assert_eq!(outcomes[..2], earlier);
    }
}

#[tokio::test(start_paused = true)]
async fn in_a_group_only_an_owner_stops_the_turns_of_others() {
    let cases = [
        (in_group("a", "/stop"), [Cancelled, Answered]),
        (in_group("b", "/stop"), [Answered, Cancelled]),
        (in_group("c", "/stop"), [Answered, Answered]),
        (
            in_group("c", "/stop").with_owner(true),
            [Cancelled, Cancelled],
        ),
        (in_group("a", "/stop@other"), [Answered, Answered]),
    ];
    for (stop, expected) in cases {
        let (_, outcomes) = run(
            Collect,
            paced([in_group("a", "1"), in_group("b", "2"), stop]),
        )
        .await;
        assert_eq!(outcomes[..2], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_line_is_reported_to_each_caller_and_once_to_the_chat() {
    let sink = RecordingSink::new();
    let notices = by_paragraph(Format::plain()).layer(sink.clone());
    let layer = QueueLayer::default()
        .with_max_depth(2)
        .with_overflow_notice(notices, "Busy.");
    let bot = layer.layer(Handler::taking(1_000));
    let admitted = ["a", "b", "c"].map(|text| call_at(0, &bot, direct(text)));
    for _ in 0..2 {
        let error = call_at(10, &bot, direct("d")).await.unwrap().unwrap_err();
        assert_eq!(
            error.to_string(),
            "the chat's queue is full, at its limit of 2"
        );
    }
    let line = layer.handle().chat(&chat());
    assert_eq!((line.running, line.waiting), (1, 2));
    assert_eq!(timeline(&sink), ["10 Busy."]);
    assert_eq!(bot.oneshot(direct("/new")).await.unwrap(), Answered);
    assert_eq!(responses(admitted).await, [Cancelled; 3]);
}

#[tokio::test(start_paused = true)]
async fn turns_are_bounded_over_all_chats_and_a_stop_still_works() {
    let bot = QueueLayer::default()
        .with_max_turns(1)
        .layer(Handler::taking(1_000));
    let first = call_at(0, &bot, direct("a"));
    let error = call_at(1, &bot, elsewhere("b")).await.unwrap().unwrap_err();
    assert!(error.find::<Overloaded>().is_some());
    assert_eq!(
        play(&bot, [(0, direct("/stop")), (1, elsewhere("b"))]).await,
        [Answered; 2]
    );
    assert_eq!(responses([first]).await, [Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_panics_or_is_dropped_frees_the_line() {
    let handler = Handler::taking(1_000);
    let bot = QueueLayer::new(Followup).layer(handler.clone());
    let [panics, dropped, last] =
        ["panic", "dropped", "last"].map(|text| call_at(0, &bot, direct(text)));
    assert!(
        panics
            .await
            .unwrap()
            .unwrap_err()
            .find::<Panicked>()
            .is_some()
    );
    sleep(ms(500)).await;
    dropped.abort();
    responses([last]).await;
    assert_eq!(handler.timeline(), ["0 panic", "1000 dropped", "1500 last"]);
}

#[tokio::test(start_paused = true)]
async fn talk_that_still_waits_for_the_inner_service_is_not_interrupted() {
    let handler = Handler::taking(100);
    let limited = tower::limit::ConcurrencyLimit::new(handler.clone(), 1);
    let bot = QueueLayer::new(QueueMode::Interrupt).layer(limited);
    let calls = [
        (0, in_group("bob", "x")),
        (10, direct("a")),
        (20, direct("b")),
    ];
    assert_eq!(play(&bot, calls).await, [Answered; 3]);
    assert_eq!(handler.timeline(), ["0 x", "100 a", "200 b"]);
}
