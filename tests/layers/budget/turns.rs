//! Who is refused, what they are told, and what still works.

use tower_reply::message::Lines;

use super::*;
use crate::support::{call_at, last_prompt, responses};

#[tokio::test(start_paused = true)]
async fn a_sender_is_held_across_chats_told_once_in_each_and_answered_in_the_next_minute() {
    let rig = Rig::new(BudgetLayer::new().with_sender(turns(2)));
    let mut seen = Vec::new();
    for chat in [0, 1, 2, 2, 3] {
        seen.push(rig.send(in_chat(chat, "ann", "hi")).await);
    }
    let (answered, refused) = (Outcome::Answered, Outcome::Refused);
    let expected = [
        (answered, "ok"),
        (answered, "ok"),
        (refused, TOO_FAST),
        (refused, ""),
        (refused, TOO_FAST),
    ];
    assert_eq!(
        seen,
        expected.map(|(outcome, text)| (outcome, text.to_owned()))
    );

    assert_eq!(rig.say("bob", "hi").await, "ok");
    let elsewhere = Inbound::new(Address::new("other", "0"), "ann", "hi");
    assert_eq!(rig.send(elsewhere).await.1, "ok");
    let other_bot = Inbound::new(Address::new("test", "0").with_account("b"), "ann", "hi");
    assert_eq!(rig.send(other_bot).await.0, refused);

    sleep(ms(60_000)).await;
    assert_eq!(rig.send(in_chat(2, "ann", "again")).await.1, "ok");
    assert_eq!(last_prompt(&rig.model), ["again"]);
}

#[tokio::test(start_paused = true)]
async fn a_day_ends_at_midnight_and_the_line_says_how_far_off_that_is() {
    let rig = Rig::new(BudgetLayer::new().with_sender(tokens(200)));
    for expected in ["ok", "ok", SPENT, ""] {
        assert_eq!(rig.say("ann", "hi").await, expected);
    }
    sleep(HOUR * 13 + HOUR / 2).await;
    assert_eq!(rig.say("ann", "hi").await, "");
    for expected in ["ok", "ok", &SPENT.replace("14 h", "30 min")] {
        assert_eq!(rig.say("bob", "hi").await, expected);
    }
    sleep(HOUR / 2).await;
    assert_eq!(rig.say("ann", "hi").await, "ok");
}

#[tokio::test(start_paused = true)]
async fn a_chat_shares_its_budget_with_its_threads_and_each_sender_is_told() {
    let rig = Rig::new(BudgetLayer::new().with_chat(turns(2)));
    let in_thread =
        |sender| Inbound::new(Address::new("test", "g").with_thread(sender), sender, "hi");
    for (sender, expected) in [
        ("a", "ok"),
        ("b", "ok"),
        ("c", TOO_FAST),
        ("a", TOO_FAST),
        ("c", ""),
    ] {
        assert_eq!(rig.send(in_thread(sender)).await.1, expected);
    }
    assert_eq!(rig.say("a", "hi").await, "ok");
}

#[tokio::test(start_paused = true)]
async fn an_owner_is_held_only_to_the_total_and_a_member_not_to_the_guests_limits() {
    let budget = BudgetLayer::new()
        .with_guest(turns(1))
        .with_sender(turns(2));
    let rig = Rig::new(budget.with_chat(turns(3)).with_total(turns(7)));
    for (sender, answers) in [("ann", 1), ("mia", 2), ("olga", 4)] {
        for _ in 0..answers {
            assert_eq!(rig.say(sender, "hi").await, "ok", "{sender}");
        }
        assert_eq!(rig.say(sender, "hi").await, TOO_FAST, "{sender}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_on_two_replicas_is_told_once_and_leaves_the_total_to_others() {
    let rig = Rig::new(
        BudgetLayer::new()
            .with_sender(turns(3))
            .with_total(turns(5)),
    );
    let replicas = [rig.replica(), rig.replica()];
    let flood = (0..100).map(|n| call_at(0, &replicas[n % 2], in_thread(n, "eve", "hi")));
    let flood = Vec::from_iter(flood);
    let others = ["ann", "bob"].map(|name| call_at(1, &rig.bot, from(name, "hi")));
    assert_eq!(responses(others).await, [Outcome::Answered; 2]);
    responses(flood).await;
    let told = rig.sink.texts().into_iter().filter(|text| text == TOO_FAST);
    assert_eq!((rig.model.calls(), told.count()), (5, 1));
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_the_chat_refuses_costs_its_sender_nothing() {
    let rig = Rig::new(BudgetLayer::new().with_sender(turns(2)).with_chat(turns(1)));
    for _ in 0..5 {
        rig.say("ann", "hi").await;
    }
    assert_eq!(rig.send(in_chat(2, "ann", "hi")).await.1, "ok");
}

#[tokio::test(start_paused = true)]
async fn commands_still_work_and_none_of_them_refills_or_spends() {
    let rig = Rig::new(BudgetLayer::new().with_sender(tokens(100)));
    assert_eq!(rig.say("ann", "hi").await, "ok");
    assert_eq!(rig.say("ann", "hi").await, SPENT);
    assert_eq!(rig.say("ann", "/compact").await, SPENT);
    for command in ["/help", "/whoami", "/status", "/think low", "/stop", "/new"] {
        let (outcome, text) = rig.send(from("ann", command)).await;
        assert!(
            outcome == Outcome::Answered && text != SPENT,
            "{command}: {text}"
        );
    }
    let new = rig.say("ann", "/new").await;
    assert_eq!(rig.say("ann", "/new and hello").await, new);
    for text in ["hi", "/think low hi", "/start payload", "/unknown"] {
        assert_eq!(
            rig.send(from("ann", text)).await,
            (Outcome::Refused, String::new())
        );
    }
    assert_eq!(rig.model.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_line_that_never_reached_the_chat_is_said_at_the_next_refusal() {
    let rig = Rig::new(BudgetLayer::new().with_sender(turns(0)));
    let gone = crate::support::send_error(tower_reply::message::SendErrorKind::ChatGone);
    let blocked = stack(
        &rig.budget,
        &rig.model,
        &RecordingSink::new().with_failure(1, gone),
    );
    assert!(blocked.build().oneshot(from("ann", "hi")).await.is_err());
    assert_eq!(rig.say("ann", "hi").await, TOO_FAST);
}

#[tokio::test(start_paused = true)]
async fn the_lines_can_be_reworded_or_left_out() {
    let lines = Lines::from_iter([
        ("budget_minute", ""),
        ("budget_day_hours", "อีก {count} ชั่วโมง"),
    ]);
    let budget = BudgetLayer::new()
        .with_guest(turns(0))
        .with_total(tokens(1));
    let rig = Rig::with(budget, ScriptedModel::always(ok()), |it| {
        it.with_lines(lines)
    });
    assert_eq!(
        rig.send(from("ann", "hi")).await,
        (Outcome::Refused, String::new())
    );
    assert_eq!(rig.say("mia", "hi").await, "ok");
    assert_eq!(rig.say("mia", "hi").await, "อีก 14 ชั่วโมง");
}

#[tokio::test(start_paused = true)]
async fn status_shows_each_what_they_may_know() {
    let own = turns(5)
        .with_tokens_per_day(1_000)
        .with_dollars_per_day(4.0);
    let budget = BudgetLayer::new().with_sender(own).with_chat(tokens(240));
    let rig = Rig::new(budget.with_total(Limits::new().with_dollars_per_day(20.0)));
    for (sender, expected) in [
        (
            "ann",
            "\nYour budget: 1/5 turns this minute · 30% used today\nThis chat's budget: 50% used today",
        ),
        (
            "mia",
            "\nYour budget: 1/5 turns this minute · 120/1000 tokens today · $1.20/$4.00 today\n\
             This chat's budget: 120/240 tokens today",
        ),
        ("olga", "\nTotal budget: $3.60/$20.00 today"),
    ] {
        rig.say(sender, "hi").await;
        let status = rig.say(sender, "/status").await;
        assert!(status.ends_with(expected), "{status}");
        assert_eq!(
            status.matches("budget").count(),
            expected.matches("budget").count()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_programs_prompts_count_only_in_the_total_and_wait_for_their_minute() {
    let budget = BudgetLayer::new()
        .with_sender(turns(0))
        .with_chat(tokens(0));
    let rig = Rig::new(budget.with_total(turns(1).with_tokens_per_day(200)));
    let prompt = || Inbound::send_prompt(Address::new("test", "ann"), "Remind her.");
    let started = tokio::time::Instant::now();
    for _ in 0..2 {
        assert_eq!(rig.send(prompt()).await.1, "ok");
    }
    assert_eq!(started.elapsed().as_secs(), 115);
    let error = rig.bot.clone().oneshot(prompt()).await.unwrap_err();
    assert!(error.find::<tower_reply::budget::OverBudget>().is_some());
    let text = Inbound::send_text(Address::new("test", "ann"), "See you.");
    rig.send(text).await;
    assert_eq!(rig.sink.texts(), ["ok", "ok", "See you."]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_takes_four_requests_or_none_and_leaves_no_id_and_nothing_for_long() {
    let rig = Rig::new(BudgetLayer::new().with_guest(turns(1).with_tokens_per_day(9_000)));
    rig.say("mia", "hi").await;
    rig.say("olga", "hi").await;
    assert_eq!(rig.store.requests.load(Relaxed), 0);
    rig.say("+66812345678", "hi").await;
    assert_eq!(rig.store.requests.load(Relaxed), 4);

    assert_eq!(rig.say("+66812345678", "hi").await, TOO_FAST);
    let keys = rig.store.keys().await;
    assert!(
        keys.len() == 3 && !keys.concat().contains("812345678"),
        "{keys:?}"
    );
    sleep(HOUR * 14 + ms(61_000)).await;
    assert_eq!(rig.store.keys().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn without_its_store_it_fails_and_asks_no_model() {
    let rig = Rig::new(BudgetLayer::new().with_sender(tokens(9_000)));
    rig.say("ann", "hi").await;
    rig.store.is_down.store(true, Relaxed);
    for text in ["hi", "/compact"] {
        let error = rig
            .bot
            .clone()
            .oneshot(from("ann", text))
            .await
            .unwrap_err();
        assert!(error.find::<tower_reply::store::StoreError>().is_some());
    }
    assert_eq!(rig.model.calls(), 1);
    assert!(rig.say("ann", "/status").await.contains("Queue"));
}

#[tokio::test(start_paused = true)]
async fn a_sender_who_was_told_in_a_group_is_told_of_their_own_chats_limit() {
    let rig = Rig::new(BudgetLayer::new().with_chat(tokens(100)));
    rig.send(in_chat("g", "eve", "hi")).await;
    assert_eq!(rig.send(in_chat("g", "ann", "hi")).await.1, SPENT);
    for expected in ["ok", SPENT, ""] {
        assert_eq!(rig.say("ann", "hi").await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_days_last_minute_is_told_apart_from_the_day() {
    let budget = BudgetLayer::new().with_chat(turns(1));
    let rig = Rig::new(budget.with_sender(tokens(200)));
    sleep(HOUR * 14 - ms(30_000)).await;
    for expected in ["ok", TOO_FAST] {
        assert_eq!(rig.say("ann", "hi").await, expected);
    }
    rig.send(in_chat(2, "ann", "hi")).await;
    assert_eq!(rig.say("ann", "hi").await, SPENT.replace("14 h", "1 min"));
}

#[tokio::test(start_paused = true)]
async fn the_programs_waiting_prompts_take_only_the_turns_that_people_leave() {
    let rig = Rig::new(BudgetLayer::new().with_total(turns(2)));
    let prompt = |chat: usize| Inbound::send_prompt(Address::new("test", chat.to_string()), "Hi.");
    let batch = (0..6).map(|chat| call_at(0, &rig.bot, prompt(chat)));
    let guest = call_at(90_000, &rig.bot, from("ann", "hi"));
    let outcomes = responses(Vec::from_iter(batch.chain([guest]))).await;
    assert_eq!(outcomes, [Outcome::Answered; 7]);
}
