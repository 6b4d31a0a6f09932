//! `DebounceLayer`.

use proptest::prelude::*;
use tokio::time::{sleep, timeout};
use tower::{Layer, Service, limit::ConcurrencyLimit, service_fn};
use tower_reply::{
    DebounceLayer, Error, Inbound,
    Outcome::{self, Answered, Cancelled, Merged},
    debounce::Handling,
    message::{Overloaded, Panicked, Quote},
};

use crate::{handler::Handler, support::*};

async fn run(layer: DebounceLayer, messages: &[(u64, &str)]) -> (Vec<String>, Vec<Outcome>) {
    let handler = Handler::taking(0);
    let calls = messages.iter().map(|(at, text)| (*at, direct(text)));
    let outcomes = play(&layer.layer(handler.clone()), calls).await;
    (handler.timeline(), outcomes)
}

fn default() -> DebounceLayer {
    DebounceLayer::default()
}

#[tokio::test(start_paused = true)]
async fn a_burst_becomes_one_request_a_window_after_its_end() {
    let (seen, outcomes) = run(default(), &[(0, "hello"), (200, "how are you"), (400, "?")]).await;
    assert_eq!(seen, ["900 hello\nhow are you\n?"]);
    assert_eq!(outcomes, [Merged, Merged, Answered]);
}

#[tokio::test(start_paused = true)]
async fn zero_is_off() {
    assert_eq!(
        run(DebounceLayer::new(ms(0)), &[(0, "a"), (0, "b")])
            .await
            .0,
        ["0 a", "0 b"]
    );
}

#[tokio::test(start_paused = true)]
async fn someone_who_keeps_typing_is_answered_after_five_windows() {
    let typing: Vec<_> = (0..8).map(|number| (number * 400, "a")).collect();
    assert_eq!(
        run(default(), &typing).await.0,
        ["2500 a\na\na\na\na\na\na", "3300 a"]
    );
    let (seen, _) = run(default().with_max_windows(None), &typing).await;
    assert_eq!(seen, ["3300 a\na\na\na\na\na\na\na"]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_capped_in_count_and_bytes() {
    let messages = [(0, "aa"), (1, "bb"), (2, "cc"), (3, "too large")];
    let (seen, _) = run(default().with_max_messages(3), &messages).await;
    assert_eq!(seen, ["2 aa\nbb\ncc", "503 too large"]);
    let (seen, _) = run(default().with_max_bytes(5), &messages).await;
    assert_eq!(seen, ["2 aa\nbb", "3 cc", "3 too large"]);
}

#[tokio::test(start_paused = true)]
async fn senders_and_threads_are_never_merged() {
    let handler = Handler::taking(0);
    let in_thread = Inbound::new(
        in_group("a", "").address().clone().with_thread("1"),
        "a",
        "aside",
    );
    let calls = [
        (0, in_group("a", "deploy?")),
        (100, in_group("b", "no")),
        (200, in_thread),
    ];
    play(&default().layer(handler.clone()), calls).await;
    assert_eq!(handler.timeline(), ["500 deploy?", "600 no", "700 aside"]);
    assert_eq!(
        handler
            .take()
            .iter()
            .map(|seen| seen.sender().id())
            .collect::<String>(),
        "aba"
    );
}

#[tokio::test(start_paused = true)]
async fn a_merge_keeps_every_id_quote_and_turn() {
    let handler = Handler::taking(0);
    let parts = ["1", "2"].map(|id| direct("a").with_id(id).with_quote(Quote::new(None, id)));
    let turns = parts.each_ref().map(|part| part.turn().clone());
    play(
        &default().layer(handler.clone()),
        parts.map(|part| (0, part)),
    )
    .await;
    let merged = handler.take().remove(0);
    assert_eq!(
        (merged.ids().collect::<String>(), merged.quotes().len()),
        ("12".into(), 2)
    );
    merged.turn().mark_visible();
    assert!(turns.iter().all(|turn| turn.is_visible()));
}

#[tokio::test(start_paused = true)]
async fn a_command_flushes_passes_or_cancels_the_waiting_text() {
    let cases = [
        (
            "@bot /help",
            vec!["100 a", "100 @bot /help", "700 b"],
            Answered,
        ),
        ("/status", vec!["100 /status", "700 a\nb"], Merged),
        ("/stop", vec!["100 /stop", "700 b"], Cancelled),
    ];
    for (command, expected, outcome) in cases {
        let (seen, outcomes) = run(default(), &[(0, "a"), (100, command), (200, "b")]).await;
        assert_eq!(seen, expected);
        assert_eq!(outcomes, [outcome, Answered, Answered]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_leaves_other_senders_text_alone() {
    let handler = Handler::taking(0);
    play(
        &default().layer(handler.clone()),
        [(0, in_group("a", "hi")), (1, in_group("b", "/stop"))],
    )
    .await;
    assert_eq!(handler.timeline(), ["1 /stop", "500 hi"]);
}

#[tokio::test(start_paused = true)]
async fn an_owners_stop_cancels_everyones_text_in_that_group_only() {
    let handler = Handler::taking(0);
    let stop = in_group("b", "/stop").with_owner(true);
    let calls = [
        (0, in_group("a", "hi")),
        (0, direct("elsewhere")),
        (1, stop),
    ];
    let outcomes = play(&default().layer(handler.clone()), calls).await;
    assert_eq!(outcomes, [Cancelled, Answered, Answered]);
    assert_eq!(handler.timeline(), ["1 /stop", "500 elsewhere"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_cancels_text_that_waits_for_the_inner_service() {
    let handler = Handler::taking(5_000);
    let bot = default().layer(ConcurrencyLimit::new(handler.clone(), 1));
    let outcomes = play(
        &bot,
        [
            (0, direct("a")),
            (600, direct("b")),
            (2_000, direct("/stop")),
        ],
    )
    .await;
    assert_eq!(outcomes, [Answered, Cancelled, Answered]);
    assert_eq!(handler.timeline(), ["500 a", "5500 /stop"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_reaches_a_burst_that_is_just_being_handed_on() {
    let layer = default();
    let stopper = layer.layer(Handler::taking(0));
    let bot = layer.layer(service_fn(move |burst: Inbound| {
        // As another thread could, before the layers below know of the burst.
        drop(stopper.clone().call(direct("/stop")));
        async move { Ok::<_, Error>(Some(burst.turn().is_stopped())) }
    }));
    assert_eq!(play(&bot, [(0, direct("a"))]).await, [Some(true)]);
}

#[tokio::test(start_paused = true)]
async fn the_others_are_answered_when_the_first_caller_is_dropped() {
    for (dropped_at, expected) in [(200, "600 b\nc"), (650, "600 a\nb\nc")] {
        let handler = Handler::taking(100);
        let bot = default().layer(handler.clone());
        let first = call_at(0, &bot, direct("a"));
        let others = [
            call_at(50, &bot, direct("b")),
            call_at(100, &bot, direct("c")),
        ];
        sleep(ms(dropped_at)).await;
        first.abort();
        assert_eq!(responses(others).await, [Merged, Answered]);
        assert_eq!(handler.timeline(), [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_or_a_panic_reaches_every_caller_of_the_burst() {
    let bot = default().layer(Handler::taking(0));
    for text in ["fail", "panic"] {
        for call in [
            call_at(0, &bot, direct("a")),
            call_at(1, &bot, direct(text)),
        ] {
            let error = call.await.unwrap().unwrap_err();
            assert_eq!(error.find::<Panicked>().is_some(), text == "panic");
        }
    }
    assert_eq!(play(&bot, [(0, direct("b"))]).await, [Answered]);
}

#[tokio::test(start_paused = true)]
async fn a_full_backlog_turns_talk_away_but_not_a_stop() {
    let bot = default().with_max_backlog(1).layer(Handler::taking(0));
    let calls =
        [(0, "a"), (2, "/stop"), (3, "c")].map(|(at, text)| call_at(at, &bot, direct(text)));
    let error = call_at(1, &bot, direct("b")).await.unwrap().unwrap_err();
    assert!(error.find::<Overloaded>().is_some());
    assert_eq!(responses(calls).await, [Cancelled, Answered, Answered]);
}

#[tokio::test(start_paused = true)]
async fn any_request_can_be_debounced() {
    let layer = DebounceLayer::custom(
        ms(10),
        |number: &u32| number % 2,
        |sum, later| *sum += later,
    )
    .with_classifier(|number| {
        if *number > 99 {
            Handling::Pass
        } else {
            Handling::Hold
        }
    });
    let service = layer.layer(service_fn(|sum| async move { Ok::<_, Error>(Some(sum)) }));
    let sums = play(&service, [1, 2, 3, 100, 4].map(|number| (0, number))).await;
    assert_eq!(sums, [None, None, Some(4), Some(100), Some(6)]);
}

/// What the rules say of one sender's messages, with a window of 500 ms and a cap of four.
fn expected(messages: &[(u64, String)]) -> Vec<String> {
    let (mut requests, mut burst) = (Vec::new(), Vec::<&str>::new());
    let (mut first, mut closes) = (0, 0);
    let mut flush = |at: u64, burst: &mut Vec<&str>| {
        if !burst.is_empty() {
            requests.push(format!("{at} {}", std::mem::take(burst).join("\n")));
        }
    };
    for (at, text) in messages {
        let is_command = text.starts_with('/');
        if *at >= closes || is_command {
            flush(closes.min(*at), &mut burst);
            first = *at;
        }
        burst.push(text);
        let is_over = is_command || burst.len() == 4;
        closes = if is_over {
            *at
        } else {
            (at + 500).min(first + 1_000)
        };
    }
    flush(closes, &mut burst);
    requests
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn bursts_follow_the_rules_for_any_timing(
        arrivals in prop::collection::vec((1..8_u64, 0..2_usize, prop::bool::weighted(0.1)), 1..30),
    ) {
        let (mut by_sender, mut calls, mut now) = ([Vec::new(), Vec::new()], Vec::new(), 0);
        for (number, (gap, sender, is_command)) in arrivals.into_iter().enumerate() {
            now += gap * 50;
            let text = format!("{}s{sender}_{number}", if is_command { "/" } else { "" });
            calls.push((now, in_group(&sender.to_string(), &text)));
            by_sender[sender].push((now, text));
        }
        let (seen, outcomes) = paused_runtime().block_on(async {
            let handler = Handler::taking(300);
            let layer = default().with_max_windows(Some(2)).with_max_messages(4);
            let outcomes = play(&layer.layer(handler.clone()), calls).await;
            (handler.timeline(), outcomes)
        });
        for (sender, messages) in by_sender.iter().enumerate() {
            let theirs = seen.iter().filter(|request| request.contains(&format!("s{sender}_")));
            prop_assert_eq!(theirs.cloned().collect::<Vec<_>>(), expected(messages));
        }
        prop_assert_eq!(outcomes.iter().filter(|outcome| **outcome == Answered).count(), seen.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_needs_only_one_of_its_calls_to_be_polled() {
    let handler = Handler::taking(100);
    let mut bot = DebounceLayer::default().layer(handler.clone());
    let [a, b, c] = ["a", "b", "c"].map(|text| bot.call(direct(text)));
    assert_eq!(b.await.unwrap(), Merged);
    assert_eq!((c.await.unwrap(), a.await.unwrap()), (Answered, Merged));
    assert_eq!(handler.timeline(), ["500 a\nb\nc"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_polled_and_set_aside_does_not_hold_up_its_burst() {
    // While the window is open, and once the inner call has been made.
    for set_aside_at in [200, 550] {
        let handler = Handler::taking(100);
        let mut bot = DebounceLayer::default().layer(handler.clone());
        let [mut a, b] = ["a", "b"].map(|text| bot.call(direct(text)));
        assert!(timeout(ms(set_aside_at), &mut a).await.is_err());
        let b = timeout(ms(10_000), b).await.expect("the burst is stuck");
        assert_eq!((a.await.unwrap(), b.unwrap()), (Merged, Answered));
        assert_eq!(handler.timeline(), ["500 a\nb"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_running_call_is_handed_on_when_its_driver_is_dropped() {
    let mut bot = default().layer(service_fn(async |_: Inbound| {
        for _delta in 0..10 {
            sleep(ms(10)).await;
        }
        Ok::<_, Error>(Answered)
    }));
    let [mut a, b] = ["a", "b"].map(|text| bot.call(direct(text)));
    assert!(timeout(ms(555), &mut a).await.is_err());
    let b = tokio::spawn(timeout(ms(10_000), b));
    sleep(ms(100)).await;
    drop(a);
    assert_eq!(b.await.unwrap().unwrap().unwrap(), Answered);
}

#[tokio::test(start_paused = true)]
async fn without_a_window_messages_keep_their_order_while_the_inner_service_is_busy() {
    let handler = Handler::taking(100);
    let bot = DebounceLayer::new(ms(0)).layer(ConcurrencyLimit::new(handler.clone(), 1));
    let messages = [(0, "a"), (10, "b"), (20, "c"), (200, "d"), (500, "e")];
    play(&bot, messages.map(|(at, text)| (at, direct(text)))).await;
    assert_eq!(
        handler.timeline(),
        ["0 a", "100 b", "200 c", "300 d", "500 e"]
    );
}
