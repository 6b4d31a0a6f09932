//! A stored message waits for a model that is down, and one that makes it fail is given up.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, layer::util::Identity};
use tower_reply::{
    AccessLayer, Address, DefaultStack, FailoverLayer, Inbound, InboxLayer, PerRequestRetryLayer,
    Prompt,
    failover::Profile,
    inbox::{InboxStore, OutageTracker},
    markup::Format,
    message::{BoxLlm, ErrorClass, LlmError, ModelRef, Trust},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

fn down() -> LlmError {
    LlmError::new(ErrorClass::Overloaded, "unavailable").with_status(503)
}

/// An echo behind Failover and Retry, with two keys.
struct Rig {
    world: World,
    sink: RecordingSink,
    /// When each call came.
    calls: Arc<Mutex<Vec<Duration>>>,
}

impl Rig {
    /// `fails` gets each prompt, and the seconds since the start.
    fn new(fails: impl Fn(&Prompt, u64) -> Option<LlmError> + Send + Sync + 'static) -> Self {
        Self::failing_after(Duration::ZERO, &["a", "b"], fails)
    }

    /// A call that fails takes `delay` longer than one that succeeds.
    fn failing_after(
        delay: Duration,
        keys: &[&str],
        fails: impl Fn(&Prompt, u64) -> Option<LlmError> + Send + Sync + 'static,
    ) -> Self {
        let (began, calls) = (Instant::now(), Arc::<Mutex<Vec<_>>>::default());
        let log = calls.clone();
        let model = ScriptedModel::from_fn(move |prompt| {
            log.lock().unwrap().push(began.elapsed());
            let script = Script::new().pause(Duration::from_millis(200));
            match fails(prompt, began.elapsed().as_secs()) {
                Some(error) => script.pause(delay).fail(error),
                None => script.text(prompt.last_user_text().replace('\n', "+")),
            }
        });
        let keys = keys.iter().map(|&id| Profile::api_key(id, id));
        let failover = FailoverLayer::new(keys).with_model(ModelRef::new("p", "main"));
        let model = failover.layer(PerRequestRetryLayer::llm().with_seed(1).layer(model));
        let sink = RecordingSink::new();
        let world = World::new(&model, &sink);
        Self { world, sink, calls }
    }

    fn down_during(seconds: Range<u64>) -> Self {
        Self::new(move |_, now| seconds.contains(&now).then(down))
    }

    fn calls_during(&self, seconds: Range<u64>) -> usize {
        let calls = self.calls.lock().unwrap();
        let during = calls.iter().filter(|at| seconds.contains(&at.as_secs()));
        during.count()
    }

    /// What a chat got, and at which second.
    fn seen_in(&self, chat: &str) -> Vec<(String, u64)> {
        let sent = self.sink.sent().into_iter();
        sent.filter(|it| it.outbound.address().chat() == chat)
            .map(|it| (it.outbound.text().unwrap().into(), it.at.as_secs()))
            .collect()
    }

    fn texts_in(&self, chat: &str) -> Vec<String> {
        self.seen_in(chat).into_iter().map(|it| it.0).collect()
    }

    /// Waits for the inbox to empty, and counts the dead letters.
    async fn settle(&self) -> usize {
        self.world.settle().await;
        self.world.dead_letters().await.len()
    }
}

async fn say_in(process: &Process, chat: impl ToString, text: &str) {
    let message = Inbound::new(Address::new("test", chat.to_string()), "ann", text);
    process.send(message).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn ten_chats_are_answered_after_ten_seconds_of_any_failure_that_may_pass() {
    let errors: [fn() -> LlmError; 6] = [
        down,
        || LlmError::connection("refused"),
        || LlmError::new(ErrorClass::Timeout, "silent"),
        || LlmError::new(ErrorClass::Auth, "refused").with_status(401),
        || LlmError::new(ErrorClass::Billing, "no credit"),
        || LlmError::new(ErrorClass::Unknown, "a proxy's page").with_status(407),
    ];
    for error in errors {
        let rig = Rig::new(move |_, now| (now < 10).then(error));
        let process = rig.world.start();
        for chat in 0..10 {
            say_in(&process, chat, "hi").await;
        }
        assert_eq!(rig.settle().await, 0, "{}", error());
        assert_eq!(rig.sink.texts(), ["hi"; 10], "{}", error());
    }
}

#[tokio::test(start_paused = true)]
async fn a_named_wait_is_kept_and_the_chat_is_told_once_after_thirty_seconds() {
    let limited = || LlmError::new(ErrorClass::RateLimit, "slow down").with_retry_after(secs(65));
    let rig = Rig::new(move |_, now| (now < 65).then(limited));
    let process = rig.world.start();
    process.say("a").await;
    sleep(secs(40)).await;
    process.say("b").await;
    assert_eq!(rig.settle().await, 0);
    let seen = rig.seen_in("1");
    assert_eq!(seen[0], (DELAYED.into(), 30));
    assert_eq!(rig.texts_in("1")[1..], ["a", "b"]);
    assert!((65..75).contains(&seen[1].1), "{seen:?}");
    assert_eq!(rig.calls_during(5..65), 0);
    assert_eq!(rig.world.history().await, ["a", "a", "b", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_neither_repeats_the_notice_nor_starts_the_hour_over() {
    let rig = Rig::down_during(0..u64::MAX);
    let process = rig.world.start();
    process.say("a").await;
    sleep(secs(600)).await;
    process.say("b").await;
    process.crash_after(600_000).await;
    let _process = rig.world.start();
    assert_eq!(rig.settle().await, 2);
    let seen = rig.seen_in("1");
    assert_eq!(rig.texts_in("1"), [DELAYED, FAILED, FAILED]);
    // Each has waited its own hour.
    assert!((3_600..3_620).contains(&seen[1].1), "{seen:?}");
    assert!((4_200..4_220).contains(&seen[2].1), "{seen:?}");
}

#[tokio::test(start_paused = true)]
async fn a_backlog_probes_an_outage_lightly_and_returns_gently() {
    let rig = Rig::down_during(0..300);
    let process = rig.world.start();
    for chat in 0..300 {
        say_in(&process, chat, "hi").await;
    }
    assert_eq!(rig.settle().await, 0);
    assert!(
        rig.calls_during(180..300) <= 40,
        "{}",
        rig.calls_during(180..300)
    );
    let answers = (0..300).map(|chat| rig.seen_in(&chat.to_string()));
    let mut times: Vec<u64> = answers
        .inspect(|seen| assert_eq!((seen.len(), &*seen[1].0), (2, "hi")))
        .map(|seen| seen[1].1)
        .collect();
    times.sort_unstable();
    assert!(rig.calls_during(times[0]..times[0] + 2) <= 5, "{times:?}");
    assert!(times[0] <= 320 && times[299] <= 350, "{times:?}");
}

#[tokio::test(start_paused = true)]
async fn a_message_that_fails_while_others_succeed_is_given_up_within_two_minutes() {
    // A busy bot, a quiet one, and one with only two other messages.
    for (others, pause) in [(150, 1), (8, 20), (2, 15)] {
        let rig = Rig::new(|prompt, _| (prompt.last_user_text() == "poison").then(down));
        let process = rig.world.start();
        process.say("poison").await;
        sleep(secs(5)).await;
        process.say("next").await;
        for chat in 0..others {
            say_in(&process, chat + 100, "hi").await;
            sleep(secs(pause)).await;
        }
        assert_eq!(rig.settle().await, 1);
        assert_eq!(rig.texts_in("1"), [DELAYED, FAILED, "next"]);
        assert!(rig.seen_in("1")[2].1 < 120, "{:?}", rig.seen_in("1"));
    }
}

#[tokio::test(start_paused = true)]
async fn so_is_one_whose_calls_fail_slowly() {
    for (delay, keys) in [(20, &["a"][..]), (15, &["a", "b"])] {
        let is_poison = |prompt: &Prompt| prompt.last_user_text() == "poison";
        let rig = Rig::failing_after(secs(delay), keys, move |it, _| is_poison(it).then(down));
        let process = rig.world.start();
        process.say("poison").await;
        for chat in 0..40 {
            sleep(secs(7)).await;
            say_in(&process, chat + 100, "hi").await;
        }
        assert_eq!(rig.settle().await, 1);
        let seen = rig.seen_in("1");
        assert_eq!(rig.texts_in("1"), [DELAYED, FAILED]);
        assert!(seen[0].1 == 30 && seen[1].1 < 120, "{keys:?} {seen:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_slow_failures_blames_no_message_whenever_it_ends() {
    for end in [50, 75, 100, 115, 150] {
        let rig = Rig::failing_after(secs(20), &["a"], move |_, now| (now < end).then(down));
        let process = rig.world.start();
        for chat in 0..25 {
            say_in(&process, chat, "hi").await;
            sleep(secs(7)).await;
        }
        assert_eq!(rig.settle().await, 0, "{end}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_chat_is_told_during_a_try_and_not_again_after_a_crash() {
    let rig = Rig::failing_after(secs(20), &["a"], |_, now| (now < 300).then(down));
    let process = rig.world.start();
    process.say("a").await;
    process.crash_after(35_000).await;
    assert_eq!(rig.seen_in("1"), [(DELAYED.into(), 30)]);
    let _process = rig.world.start();
    assert_eq!(rig.settle().await, 0);
    assert_eq!(rig.texts_in("1"), [DELAYED, "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_chat_is_told_while_failover_waits_and_no_answer_passes_the_notice() {
    let limited = || LlmError::new(ErrorClass::RateLimit, "slow down").with_retry_after(secs(25));
    let rig = Rig::new(move |_, now| (now < 40).then(limited));
    let process = rig.world.start();
    for chat in 0..5 {
        say_in(&process, chat, "hi").await;
        sleep(secs(2)).await;
    }
    assert_eq!(rig.settle().await, 0);
    for chat in 0..5 {
        let seen = rig.seen_in(&chat.to_string());
        assert_eq!(rig.texts_in(&chat.to_string()), [DELAYED, "hi"]);
        assert!(seen[0].1 - 2 * chat <= 32, "{chat} {seen:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_is_only_slow_causes_no_notice() {
    let model = ScriptedModel::always(Script::new().pause(secs(100)).text("answer"));
    let sink = RecordingSink::new();
    let world = World::new(&model, &sink);
    let process = world.start();
    process.say("a").await;
    world.settle().await;
    assert_eq!(sink.texts(), ["answer"]);
}

#[cfg(all(feature = "openai", feature = "agent"))]
#[tokio::test(start_paused = true)]
async fn a_vendor_that_does_not_respond_causes_the_notice_and_an_agent_at_work_does_not() {
    use tower_reply::llm::{Agent, OpenAi};
    let silent = || {
        tower::service_fn(
            async |_: http::Request<http_body_util::Full<bytes::Bytes>>| {
                std::future::pending::<Result<http::Response<String>, std::io::Error>>().await
            },
        )
    };
    let models = [
        (BoxLlm::new(OpenAi::new(silent())), vec![DELAYED]),
        (BoxLlm::new(Agent::new(silent())), vec![]),
    ];
    for (model, expected) in models {
        let sink = RecordingSink::new();
        let world = World::new(&model, &sink);
        let process = world.start();
        process.say("a").await;
        sleep(secs(32)).await;
        assert_eq!(sink.texts(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn several_such_messages_neither_pass_for_an_outage_nor_hold_up_other_chats() {
    let rig = Rig::new(|prompt, _| (prompt.last_user_text() == "poison").then(down));
    let (process, began) = (rig.world.start(), Instant::now());
    for chat in 0..20 {
        say_in(&process, chat, "poison").await;
    }
    let mut asked = Vec::new();
    for chat in 100..130 {
        sleep(secs(4)).await;
        asked.push((chat.to_string(), began.elapsed().as_secs()));
        say_in(&process, chat, "hi").await;
    }
    assert_eq!(rig.world.dead_letters().await.len(), 20);
    rig.settle().await;
    for (chat, at) in &asked[1..] {
        assert!(
            matches!(rig.seen_in(chat)[..], [(_, answered)] if answered <= at + 3),
            "{chat}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_retries_of_a_message_that_fails_slowly_keep_no_chat_from_the_wanted_model() {
    let model = ScriptedModel::from_fn(|prompt| match &*prompt.last_user_text() {
        "poison" => Script::new().pause(secs(10)).fail(down()),
        _ => Script::new().text(prompt.target().unwrap().model().model()),
    });
    let failover = FailoverLayer::new([Profile::api_key("a", "a")])
        .with_model(ModelRef::new("p", "main"))
        .with_fallbacks([ModelRef::new("p", "spare")]);
    let sink = RecordingSink::new();
    let world = World::new(&failover.layer(model), &sink);
    let process = world.start();
    process.say("poison").await;
    sleep(secs(25)).await;
    for chat in 0..30 {
        say_in(&process, chat + 100, "hi").await;
        sleep(secs(3)).await;
        assert_eq!(
            sink.texts().iter().filter(|it| *it == "main").count(),
            chat + 1
        );
    }
    world.settle().await;
    assert_eq!(world.dead_letters().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_proxys_page_in_front_of_the_model_is_an_outage_under_any_status() {
    let pages = [
        (404, "404 page not found"),
        (404, ""),
        (400, "<html>Bad</html>"),
        (200, "<html>Soon</html>"),
    ];
    for (status, page) in pages {
        let (head, ()) = http::Response::builder()
            .status(status)
            .body(())
            .unwrap()
            .into_parts();
        let error = move || LlmError::from_response(&head, page, &Default::default());
        let rig = Rig::new(move |_, now| (now < 10).then(&error));
        let process = rig.world.start();
        for chat in 0..10 {
            say_in(&process, chat, "hi").await;
        }
        assert_eq!(rig.settle().await, 0, "{status}");
    }
}

#[cfg(feature = "concurrency-limit")]
#[tokio::test(start_paused = true)]
async fn a_drain_that_stops_starting_turns_keeps_those_in_line_for_the_model() {
    let model = ScriptedModel::always(Script::new().pause(secs(10)).text("answer"));
    let sink = RecordingSink::new();
    let limit = tower_reply::ConcurrencyLimitLayer::new(2);
    let world = World::new(&limit.layer(model.clone()), &sink);
    let process = world.start();
    for chat in 0..10 {
        say_in(&process, chat, "hi").await;
    }
    let halt = async {
        sleep(secs(15)).await;
        process.inbox.stop_starting_turns();
    };
    tokio::join!(process.inbox.drain(), halt);
    assert_eq!((sink.texts().len(), model.calls()), (4, 4));
    let _process = world.start();
    world.settle().await;
    assert_eq!(sink.texts(), ["answer"; 10]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_in_another_inbox_counts_if_they_share_a_tracker() {
    let rig = Rig::new(|prompt, _| (prompt.last_user_text() == "poison").then(down));
    let tracker = OutageTracker::default();
    let bots = ["one", "two"].map(|name| {
        let inbox = InboxLayer::new(rig.world.store.clone(), name);
        let inbox = inbox.with_outage_tracker(tracker.clone());
        rig.world.stack(inbox, rig.world.sessions.clone())
    });
    bots[0].clone().oneshot(message("poison")).await.unwrap();
    for _ in 0..8 {
        sleep(secs(15)).await;
        let other = Inbound::new(Address::new("other", "2"), "bob", "hi");
        bots[1].clone().oneshot(other).await.unwrap();
    }
    assert_eq!(rig.world.dead_letters().await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn commands_and_answers_of_another_model_do_not_make_a_message_the_culprit() {
    let is_main = |prompt: &Prompt| prompt.target().unwrap().model().model() == "main";
    let rig = Rig::new(move |prompt, now| (now < 400 && is_main(prompt)).then(down));
    let process = rig.world.start();
    process.say("a").await;
    for _ in 0..30 {
        sleep(secs(10)).await;
        say_in(&process, 2, "/model p/other hi").await;
        say_in(&process, 1, "/status").await;
    }
    assert_eq!(rig.settle().await, 0);
    assert_eq!(
        rig.texts_in("2").iter().filter(|it| *it == "hi").count(),
        30
    );
    let texts = rig.texts_in("1");
    assert!(
        texts.len() > 30 && texts.last().unwrap() == "a",
        "{texts:?}"
    );
    assert_eq!(texts.iter().filter(|it| *it == DELAYED).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn stop_ends_the_wait() {
    let rig = Rig::down_during(0..100);
    let process = rig.world.start();
    process.say("a").await;
    sleep(secs(20)).await;
    process.say("/stop").await;
    assert_eq!(rig.settle().await, 0);
    sleep(secs(200)).await;
    assert_eq!(rig.texts_in("1"), ["Stopped."]);
}

#[tokio::test(start_paused = true)]
async fn the_apology_comes_at_once_where_waiting_cannot_help_or_is_not_wanted() {
    let refused = Rig::new(|_, _| Some(LlmError::new(ErrorClass::Format, "refused")));
    let with_effect = Rig::new(|prompt, _| {
        prompt.turn().mark_effect();
        Some(down())
    });
    let mut impatient = Rig::down_during(0..100);
    impatient.world.tune = |inbox| inbox.with_model_outage(Duration::ZERO);
    for rig in [refused, with_effect, impatient] {
        let (process, began) = (rig.world.start(), Instant::now());
        process.say("a").await;
        assert_eq!(rig.settle().await, 1);
        assert_eq!(rig.texts_in("1"), [FAILED]);
        assert!(began.elapsed() < secs(10));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_refuses_the_prompt_does_not_end_the_wait_for_the_wanted_model() {
    let began = Instant::now();
    let model =
        ScriptedModel::from_fn(
            move |prompt| match prompt.target().unwrap().model().model() {
                "main" if began.elapsed() > secs(20) => Script::new().text("answer"),
                "main" => Script::new().fail(down()),
                _ => Script::new().fail(LlmError::new(ErrorClass::ModelNotFound, "gone")),
            },
        );
    let failover = FailoverLayer::new([Profile::api_key("a", "a")])
        .with_model(ModelRef::new("p", "main"))
        .with_fallbacks([ModelRef::new("p", "retired")]);
    let sink = RecordingSink::new();
    let world = World::new(&BoxLlm::new(failover.layer(model)), &sink);
    let process = world.start();
    process.say("a").await;
    world.settle().await;
    assert_eq!(sink.texts().last().unwrap(), "answer");
}

#[tokio::test(start_paused = true)]
async fn a_drain_leaves_the_chats_that_wait_for_the_model_to_the_next_process_at_once() {
    let rig = Rig::down_during(0..200);
    let (process, began) = (rig.world.start(), Instant::now());
    for chat in 0..10 {
        say_in(&process, chat, "hi").await;
    }
    sleep(secs(190)).await;
    process.inbox.drain().await;
    assert!(began.elapsed() < secs(195));
    let _process = rig.world.start();
    assert_eq!(rig.settle().await, 0);
    assert!(began.elapsed() < secs(230));
    assert!((0..10).all(|chat| rig.texts_in(&chat.to_string()) == [DELAYED, "hi"]));
}

#[tokio::test(start_paused = true)]
async fn a_quota_that_lets_only_some_through_blames_no_message() {
    let latest = Mutex::new(0);
    let rig = Rig::new(move |_, now| {
        let mut latest = latest.lock().unwrap();
        if now < *latest + 6 {
            return Some(LlmError::new(ErrorClass::RateLimit, "slow down").with_status(429));
        }
        *latest = now;
        None
    });
    let process = rig.world.start();
    for chat in 0..100 {
        say_in(&process, chat, "hi").await;
    }
    assert_eq!(rig.settle().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_few_answers_as_an_outage_begins_blame_no_message() {
    for pauses in [&[6][..], &[1, 5], &[1, 3, 3]] {
        let rig = Rig::new(|prompt, now| (prompt.last_user_text() == "a" && now < 600).then(down));
        let process = rig.world.start();
        process.say("a").await;
        for (chat, pause) in pauses.iter().enumerate() {
            sleep(secs(*pause)).await;
            say_in(&process, chat + 2, "lucky").await;
        }
        assert_eq!(rig.settle().await, 0, "{pauses:?}");
        assert_eq!(rig.texts_in("1"), [DELAYED, "a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_is_told_once_whoever_writes_or_stops() {
    let rig = Rig::failing_after(secs(20), &["a"], |_, now| (now < 300).then(down));
    let process = rig.world.start();
    let script = [
        (0, "ann", "a"),
        (100, "bob", "b"),
        (300, "ann", "c"),
        (70_000, "bob", "/stop"),
    ];
    for (pause, sender, text) in script {
        sleep(Duration::from_millis(pause)).await;
        let message = Inbound::new(chat(), sender, text).with_group(true);
        process.send(message.with_mention(true)).await.unwrap();
    }
    assert_eq!(rig.settle().await, 0);
    let texts = rig.texts_in("1");
    assert_eq!(
        texts.iter().filter(|it| *it == DELAYED).count(),
        1,
        "{texts:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_stops_starting_turns_finishes_the_running_one_and_keeps_the_rest() {
    let slow = |prompt: &Prompt| Script::new().pause(secs(10)).text(prompt.last_user_text());
    let (model, sink) = (ScriptedModel::from_fn(slow), RecordingSink::new());
    let world = World::new(&model, &sink);
    let process = world.start();
    let from = |text: &str| Inbound::new(chat(), text, text);
    for text in ["a", "b", "c", "d"] {
        process.send(from(text)).await.unwrap();
        sleep(secs(1)).await;
    }
    let halt = async {
        sleep(secs(12)).await;
        process.inbox.stop_starting_turns();
    };
    tokio::join!(process.inbox.drain(), halt);
    assert_eq!(
        (sink.texts(), model.calls()),
        (vec!["a".into(), "b".into()], 2)
    );
    let _process = world.start();
    world.settle().await;
    assert_eq!(sink.texts(), ["a", "b", "c", "d"]);
}

#[tokio::test(start_paused = true)]
async fn a_stored_message_is_judged_by_the_access_lists_of_the_process_that_answers_it() {
    let rig = Rig::down_during(0..u64::MAX);
    let (store, sink) = (rig.world.store.clone(), RecordingSink::new());
    let start = |model: BoxLlm, access: AccessLayer| {
        let inbox = InboxLayer::new(store.clone(), "bot");
        let stack = DefaultStack::new(model, sink.clone(), Format::markdown())
            .with_human_delay(Identity::new())
            .with_access(access);
        (inbox.handle(), stack.with_inbox(inbox).build())
    };
    let everyone = AccessLayer::new()
        .with_allowed(["ann"])
        .with_owners(["bob"]);
    let (inbox, bot) = start(rig.world.model.clone(), everyone);
    for sender in ["ann", "bob"] {
        let message = Inbound::new(Address::new("test", sender), sender, "hi");
        bot.clone().oneshot(message).await.unwrap();
    }
    inbox.drain().await;
    assert_eq!(store.backlog().await.unwrap().entries["bot"], 2);

    let model = ScriptedModel::always("answer");
    let _bot = start(
        BoxLlm::new(model.clone()),
        AccessLayer::new().with_allowed(["bob"]),
    );
    assert_eq!(rig.settle().await, 0);
    assert_eq!(sink.texts(), ["answer"]);
    assert_eq!(model.prompts()[0].trust(), Trust::Member);
}
