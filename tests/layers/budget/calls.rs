//! What each kind of model call is charged, and how far a limit can be overshot.

use futures::{StreamExt, stream};
use tower::{Layer, service_fn};
use tower_reply::{
    ConcurrencyLimitLayer, FailoverLayer, Prompt, Reply,
    budget::Unpriced,
    concurrency_limit::Limiter,
    failover::Profile,
    message::{
        Attachment, ErrorClass, Event, LlmError, MediaKind, MediaSource, Message, ModelRef, Part,
        Role, Usage, UsageListeners,
    },
};

use super::*;
use crate::support::{asks_for_summary, call_at, llm_error, responses};

const PLENTY: u64 = 1 << 40;
/// Ten tokens, by its length.
const QUESTION: &str = "0123456789012345678901234567890123456789";

fn counting() -> BudgetLayer {
    BudgetLayer::new().with_total(tokens(PLENTY).with_dollars_per_day(1e6))
}

fn failover(model: &str) -> FailoverLayer {
    let keys = ["sk-a", "sk-b"].map(|id| Profile::api_key(id, id));
    FailoverLayer::new(keys).with_model(ModelRef::new("p", model))
}

#[tokio::test(start_paused = true)]
async fn a_call_is_charged_what_it_reports_and_else_an_estimate() {
    let (script, broken) = (Script::new, || LlmError::connection("lost"));
    let long = "x".repeat(200);
    let cases = [
        (ok(), 120),
        (ok().event(usage(5, 5)), 130),
        (script().text(&long), 60),
        (script().text(&long).event(usage(0, 0)), 60),
        (script().text(&long).event(usage(100, 7)), 107),
        (script().text(&long).fail(broken()), 60),
        (
            script().text(&long).event(usage(100, 1)).fail(broken()),
            150,
        ),
        (script().fail(llm_error(ErrorClass::Timeout)), 10),
        (script().fail(llm_error(ErrorClass::EmptyReply)), 10),
        (script().fail("a failure of unknown kind"), 10),
        (script().fail(broken()), 0),
        (script().fail(llm_error(ErrorClass::RateLimit)), 0),
        (
            script().fail(llm_error(ErrorClass::Timeout).with_status(504)),
            0,
        ),
    ];
    for (script, expected) in cases {
        let rig = Rig::with(counting(), ScriptedModel::always(script.clone()), |it| it);
        let metered = rig.budget.meter().layer(rig.model.clone());
        if let Ok(reply) = metered.oneshot(Prompt::user(QUESTION)).await {
            _ = reply.into_text().await;
        }
        let expected = f64::from(expected);
        assert_eq!(rig.used().await, [expected, expected / 100.0], "{script:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn cached_tokens_count_in_full_and_cost_their_own_price() {
    let mut cached = Usage::new(1_000, 0);
    cached.cached_tokens = 1_000;
    let mut stated = cached;
    stated.cost = Some(0.25);
    let mut absurd = cached;
    absurd.cost = Some(f64::NAN);
    for (usage, dollars) in [(cached, 1.0), (stated, 0.25), (absurd, 1.0)] {
        let script = Script::new().event(Event::Usage(usage));
        let rig = Rig::new(counting());
        let metered = rig.budget.meter().layer(ScriptedModel::always(script));
        let reply = metered.oneshot(Prompt::user("hi")).await.unwrap();
        reply.into_text().await.unwrap();
        assert_eq!(rig.used().await, [1_000.0, dollars]);
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_provider_tells_its_listeners_is_charged() {
    struct TellsOnDrop(Prompt);
    impl Drop for TellsOnDrop {
        fn drop(&mut self) {
            UsageListeners::tell(&self.0, &Usage::new(700, 70));
        }
    }
    let model = service_fn(async |prompt: Prompt| {
        let (text, tells) = (prompt.last_user_text(), TellsOnDrop(prompt));
        match &*text {
            "fails" => Err(llm_error(ErrorClass::Format)),
            "hangs" => std::future::pending().await,
            _ => Ok(Reply::new(stream::poll_fn(move |_| {
                let _held = &tells;
                std::task::Poll::<Option<Result<Event, Error>>>::Pending
            }))),
        }
    });
    for text in ["fails", "hangs", "begins"] {
        let rig = Rig::new(counting());
        let call = rig.budget.meter().layer(model).oneshot(Prompt::user(text));
        drop(tokio::time::timeout(ms(100), call).await);
        assert_eq!(rig.used().await[0], 770.0, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_recording_is_charged_by_its_size_where_no_usage_comes() {
    let rig = Rig::new(counting());
    let minute = MediaSource::Bytes(vec![0; 120_000].into());
    let note = Attachment::new(MediaKind::Audio, minute).with_duration(Duration::ZERO);
    let prompt = Prompt::new([Message::new(Role::User, [Part::File(note)])]);
    let metered = rig.budget.meter().layer(ScriptedModel::always("four"));
    let reply = metered.oneshot(prompt).await.unwrap();
    reply.into_text().await.unwrap();
    assert_eq!(rig.used().await[0], 1_001.0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_attempt_counts_and_a_refused_one_cools_nothing() {
    let breaks = Script::new().text("par").event(usage(50, 10));
    let breaks = breaks.fail(llm_error(ErrorClass::Overloaded));
    for (limit, expected, used) in [(PLENTY, "ok", 180.0), (60, SPENT, 60.0)] {
        let model = ScriptedModel::new([breaks.clone(), ok()]);
        let (budget, failover) = (BudgetLayer::new().with_total(tokens(limit)), failover("m"));
        let rig = Rig::with(budget, model, |it| it.with_failover(failover.clone()));
        assert_eq!(rig.say("ann", "hi").await, expected);
        assert_eq!(rig.used().await, [used]);
        let profiles = failover.handle().snapshot();
        assert!(profiles[1].cooldowns.is_empty(), "{profiles:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stopped_turn_pays_for_its_prompt_and_what_may_have_been_written() {
    let (writes, thinks) = (Script::new().text("x".repeat(400)), Script::new);
    for (script, millis, max_tokens, used) in [
        (writes.clone(), 100, None, 110.0),
        (writes, 5_000, None, 1_010.0),
        (thinks(), 100, None, 30.0),
        (thinks(), 5_000, None, 1_010.0),
        (thinks(), 5_000, Some(300), 310.0),
    ] {
        let budget = counting().with_max_tokens(move |_| max_tokens);
        let rig = Rig::with(budget, ScriptedModel::always(script.hang()), |it| it);
        let question = call_at(0, &rig.bot, from("ann", QUESTION));
        responses([question, call_at(millis, &rig.bot, from("ann", "/stop"))]).await;
        // The store takes a token's time of it.
        let charged = rig.used().await[0];
        assert!((used - 1.0..=used).contains(&charged), "{used}: {charged}");
    }
}

#[tokio::test(start_paused = true)]
async fn stopping_each_turn_is_no_way_round_a_budget() {
    let thinks = Script::new().pause(ms(60_000)).event(usage(10, 6_000));
    let budget = BudgetLayer::new().with_guest(tokens(10_000));
    let rig = Rig::with(budget, ScriptedModel::always(thinks), |it| it);
    for _ in 0..5 {
        let question = call_at(0, &rig.bot, from("ann", QUESTION));
        responses([question, call_at(30_000, &rig.bot, from("ann", "/stop"))]).await;
        sleep(ms(10)).await;
    }
    assert_eq!(rig.model.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_slow_failure_pays_for_its_time_unless_it_is_an_outage() {
    let (slow, lost) = (
        || Script::new().pause(ms(5_000)),
        || LlmError::connection("lost"),
    );
    for (script, used) in [
        (slow().fail(lost().with_prompt_sent(true)), 1_010.0),
        (slow().fail(llm_error(ErrorClass::Timeout)), 10.0),
        (slow().event(usage(100, 1)).fail(lost()), 1_100.0),
        (slow().text("ok").event(usage(100, 20)), 120.0),
        (slow().fail(lost()), 0.0),
        (slow().fail(llm_error(ErrorClass::Overloaded)), 0.0),
    ] {
        let rig = Rig::new(counting());
        // As a provider does, it fails before its reply if it has nothing to give.
        let scripted = ScriptedModel::always(script.clone());
        let model = service_fn(move |prompt: Prompt| {
            let call = scripted.clone().oneshot(prompt);
            async move {
                let mut reply: Reply = call.await.map_err(Error::new)?;
                let first = reply.next().await.unwrap()?;
                Ok::<_, Error>(Reply::new(stream::iter([Ok(first)]).chain(reply)))
            }
        });
        let metered = rig.budget.meter().layer(model);
        if let Ok(reply) = metered.oneshot(Prompt::user(QUESTION)).await {
            _ = reply.into_text().await;
        }
        assert_eq!(rig.used().await[0], used, "{script:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_slot_is_free() {
    for (is_dropped, free_at, used) in [
        (true, 9_000, 0.0),
        (false, 9_000, 0.0),
        (true, 4_000, 210.0),
    ] {
        let (rig, limiter) = (Rig::new(counting()), Limiter::new(1));
        let model = ConcurrencyLimitLayer::from(limiter.clone())
            .layer(ScriptedModel::always(Script::new().hang()));
        let mut other = service_fn(async |()| Ok::<_, Error>(()));
        let ((), slot) = limiter.call(&mut other, (), None, None).await.unwrap();
        tokio::spawn(async move {
            sleep(ms(free_at)).await;
            drop(slot);
        });
        let prompt = Prompt::user(QUESTION);
        let (turn, metered) = (prompt.turn().clone(), rig.budget.meter().layer(model));
        let call = tokio::spawn(async { metered.oneshot(prompt).await?.into_text().await });
        sleep(ms(5_000)).await;
        match is_dropped {
            true => call.abort(),
            false => turn.stop(),
        }
        assert_eq!(rig.used().await[0], used, "{is_dropped} {free_at}");
    }
}

#[tokio::test(start_paused = true)]
async fn summaries_are_charged_and_only_one_that_is_asked_for_is_a_turn() {
    let overflowed = AtomicBool::new(false);
    let model = ScriptedModel::from_fn(move |prompt| {
        let is_long = prompt.messages().len() > 1 && !asks_for_summary(prompt);
        match is_long && !overflowed.swap(true, Relaxed) {
            true => Script::new().fail(llm_error(ErrorClass::ContextOverflow)),
            false => ok(),
        }
    });
    let budget = BudgetLayer::new().with_total(turns(3).with_tokens_per_day(PLENTY));
    let rig = Rig::with(budget, model, |it| it);
    for _ in 0..2 {
        assert_eq!(rig.say("ann", "hi").await, "ok");
    }
    assert_eq!(rig.used().await, [2.0, 360.0]);
    rig.say("ann", "/compact").await;
    assert_eq!(rig.used().await, [3.0, 480.0]);
}

#[tokio::test(start_paused = true)]
async fn dollars_run_out_and_a_model_without_prices_is_not_called() {
    let budget = || BudgetLayer::new().with_sender(Limits::new().with_dollars_per_day(2.0));
    let rig = Rig::new(budget());
    for expected in ["ok", "ok", SPENT] {
        assert_eq!(rig.say("ann", "hi").await, expected);
    }
    let model = ScriptedModel::always(ok());
    let rig = Rig::with(budget(), model, |it| it.with_failover(failover("free")));
    let error = rig
        .bot
        .clone()
        .oneshot(from("ann", "hi"))
        .await
        .unwrap_err();
    assert!(error.find::<Unpriced>().is_some() && rig.model.calls() == 0);
}

#[tokio::test(start_paused = true)]
async fn concurrent_calls_overshoot_by_one_prompt_and_their_outputs_at_most() {
    const LIMIT: u64 = 1_000;
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let model = ScriptedModel::from_fn(|prompt| {
            let input = prompt.last_user_text().len() as u64 / 4;
            let script = Script::new().pause(ms(input));
            script.text("ok").event(usage(input, 20))
        });
        let rig = Rig::with(BudgetLayer::new().with_total(tokens(LIMIT)), model, |it| it);
        let replicas = [rig.replica(), rig.replica()];
        let spread = random.u64(1..600);
        let calls = (0..60).map(|chat| {
            let message = in_thread(chat, "ann", &"word".repeat(random.usize(10..=100)));
            call_at(random.u64(0..spread), &replicas[chat % 2], message)
        });
        responses(calls).await;

        let prompts = rig.model.prompts();
        let inputs = prompts
            .iter()
            .map(|it| it.last_user_text().len() as u64 / 4);
        let (inputs, outputs) = (inputs.sum::<u64>(), 20 * prompts.len() as u64);
        assert_eq!(rig.used().await, [(inputs + outputs) as f64], "seed {seed}");
        assert!(
            inputs < LIMIT + 100 && inputs + outputs >= LIMIT,
            "seed {seed}"
        );
        let told = rig.sink.texts().into_iter().filter(|text| text == SPENT);
        assert_eq!(told.count(), 1, "seed {seed}");
    }
}
