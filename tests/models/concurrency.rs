//! `ConcurrencyLimitLayer`, alone and below Failover and Retry.
#![cfg(all(feature = "concurrency-limit", feature = "testing"))]

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_reply::{
    BoxError, ConcurrencyLimitLayer, Error, FailoverLayer, PerRequestRetryLayer, Prompt, Reply,
    Turn,
    concurrency_limit::Limiter,
    failover::Profile,
    message::{BoxLlm, Cancelled, ErrorClass, Event, LlmError, ModelRef, Panicked},
    testing::{Contract, Script, ScriptedModel},
};

use crate::support::{ask, class, hi, hours, mins, refusal, secs, typed};

const LATENCY: Duration = Duration::from_millis(50);

/// A provider that takes so many calls at once, and refuses the rest.
#[derive(Clone, Default)]
struct Provider(Arc<Mutex<Load>>);

#[derive(Default)]
struct Load {
    capacity: usize,
    capacity_of_key: HashMap<&'static str, usize>,
    retry_after: Option<Duration>,
    /// The key of each call that runs.
    running: Vec<String>,
    peak: usize,
    refused: usize,
}

struct Running(Provider, String);

impl Drop for Running {
    fn drop(&mut self) {
        let mut load = self.0.load();
        let position = load.running.iter().position(|key| *key == self.1);
        load.running.swap_remove(position.unwrap());
    }
}

impl Provider {
    fn taking(capacity: usize) -> Self {
        let provider = Self::default();
        provider.load().capacity = capacity;
        provider
    }

    fn load(&self) -> std::sync::MutexGuard<'_, Load> {
        self.0.lock().unwrap()
    }

    fn admit(&self, prompt: &Prompt) -> Result<Running, LlmError> {
        let key = prompt.target().map_or("", |target| target.profile());
        let mut load = self.load();
        let of_key = load.running.iter().filter(|other| *other == key).count();
        let is_key_full = load
            .capacity_of_key
            .get(key)
            .is_some_and(|&most| of_key >= most);
        if is_key_full || load.running.len() >= load.capacity || prompt.last_user_text() == "huge" {
            load.refused += 1;
            let error = LlmError::new(ErrorClass::RateLimit, "busy").with_status(429);
            return Err(load
                .retry_after
                .into_iter()
                .fold(error, LlmError::with_retry_after));
        }
        load.running.push(key.to_owned());
        load.peak = load.peak.max(load.running.len());
        Ok(Running(self.clone(), key.to_owned()))
    }

    /// Each reply takes from one to two times `length`.
    fn service(&self, length: Duration) -> BoxLlm {
        let (provider, random) = (
            self.clone(),
            Arc::new(Mutex::new(fastrand::Rng::with_seed(1))),
        );
        BoxLlm::new(service_fn(move |prompt: Prompt| {
            let admitted = provider.admit(&prompt);
            let length = length.mul_f64(1.0 + random.lock().unwrap().f64());
            async move {
                sleep(LATENCY).await;
                let running = admitted?;
                Ok::<_, LlmError>(Reply::new(stream::once(async move {
                    sleep(length).await;
                    Ok::<_, BoxError>(Event::text(&running.1))
                })))
            }
        }))
    }
}

fn keys(ids: &[&str]) -> FailoverLayer {
    let profiles = ids
        .iter()
        .map(|&id| Profile::api_key(id, format!("secret-{id}")));
    FailoverLayer::new(profiles).with_model(ModelRef::new("main", "m"))
}

fn stack(failover: &FailoverLayer, limiter: &Limiter, provider: BoxLlm) -> BoxLlm {
    let layers = ServiceBuilder::new()
        .layer(failover.clone())
        .layer(PerRequestRetryLayer::llm())
        .layer(ConcurrencyLimitLayer::from(limiter.clone()));
    BoxLlm::new(layers.service(provider))
}

fn failures(failover: &FailoverLayer) -> u64 {
    let profiles = failover.handle().snapshot();
    profiles.iter().map(|profile| profile.failures).sum()
}

async fn crowd(llm: &BoxLlm, chats: usize) -> Vec<String> {
    let calls = join_all((0..chats).map(|_| tokio::spawn(ask(llm, hi())))).await;
    let answers = calls.into_iter().map(|call| call.unwrap().unwrap());
    answers.collect()
}

#[test]
fn it_keeps_the_contract() {
    let gauge = |work: &mut dyn FnMut()| allocation_counter::measure(work).bytes_current;
    for max in [1, 256] {
        let contract = Contract::model().with_memory_gauge(gauge);
        contract.check(|| ConcurrencyLimitLayer::new(max));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slot_is_kept_for_the_whole_reply_and_shared_by_clones() {
    for length in [secs(1), mins(1)] {
        let (provider, layer) = (Provider::taking(1_000), ConcurrencyLimitLayer::new(7));
        let [one, other] =
            [0, 1].map(|_| BoxLlm::new(layer.clone().layer(provider.service(length))));
        tokio::join!(crowd(&one, 15), crowd(&other, 15));
        assert_eq!(provider.load().peak, 7);
    }
}

#[tokio::test(start_paused = true)]
async fn five_hundred_chats_are_answered_by_a_provider_that_takes_fifty() {
    let preferring = || keys(&["a", "b"]).with_preferred_profile("a");
    let setups: [&dyn Fn() -> FailoverLayer; 4] = [
        &|| keys(&["a"]),
        &|| keys(&["a", "b"]),
        &|| keys(&["a", "b", "c", "d"]),
        &preferring,
    ];
    for (setup, failover) in setups.into_iter().enumerate() {
        for retry_after in [None, Some(secs(1)), Some(secs(5))] {
            for length in [LATENCY * 4, secs(2), secs(20)] {
                let (provider, limiter) = (Provider::taking(50), Limiter::default());
                provider.load().retry_after = retry_after;
                let (failover, start) = (failover(), Instant::now());
                crowd(&stack(&failover, &limiter, provider.service(length)), 500).await;

                let (took, refused) = (start.elapsed(), provider.load().refused);
                let case =
                    format!("{setup} {retry_after:?} {length:?}: {took:?}, {refused} refused");
                // Ten rounds of one and a half times the length are the least. A spare key has to
                // be refused for each chat, and then to grow from a limit of one.
                let has_spare = setup == 3;
                let slack =
                    secs(if has_spare { 12 } else { 2 }) + retry_after.unwrap_or_default() * 8;
                assert!(took < length * 22 + slack, "{case}");
                // The first burst, and then at most a probe a second on each key.
                let most = if has_spare { 1_000 } else { 256 } + 4 * took.as_secs();
                assert!(refused as u64 <= most, "{case}");
                assert!(setup > 0 || failures(&failover) == 0, "{case}");
                assert_eq!((limiter.running(), limiter.waiting()), (0, 0));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_grows_back_under_load() {
    for length in [secs(1), mins(2)] {
        let provider = Provider::taking(2);
        let llm = stack(&keys(&["a"]), &Limiter::new(64), provider.service(length));
        let lift = async {
            sleep(secs(5)).await;
            assert_eq!(provider.load().peak, 2);
            provider.load().capacity = 1_000;
            sleep(secs(40)).await;
            assert_eq!(provider.load().peak, 64);
        };
        tokio::join!(
            crowd(&llm, if length == secs(1) { 1_000 } else { 100 }),
            lift
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_refused_does_not_slow_another() {
    let provider = Provider::taking(1_000);
    provider.load().capacity_of_key.insert("a", 3);
    let (failover, start) = (keys(&["a", "b"]), Instant::now());
    let llm = stack(&failover, &Limiter::default(), provider.service(secs(30)));
    let answers = crowd(&llm, 100).await;
    assert_eq!(answers.iter().filter(|key| *key == "a").count(), 3);
    assert!(start.elapsed() < secs(61));
    assert_eq!(failures(&failover), 0);
}

#[tokio::test(start_paused = true)]
async fn a_call_goes_back_to_a_full_key_when_the_other_fails() {
    let provider = Provider::taking(1_000);
    provider.load().capacity_of_key.extend([("a", 3), ("b", 0)]);
    let llm = stack(
        &keys(&["a", "b"]),
        &Limiter::default(),
        provider.service(secs(5)),
    );
    assert_eq!(crowd(&llm, 30).await, ["a"; 30]);
}

#[tokio::test(start_paused = true)]
async fn a_429_that_fewer_calls_would_not_avoid_is_passed_on() {
    let provider = Provider::taking(0);
    let llm = ConcurrencyLimitLayer::new(8).layer(provider.service(secs(100)));
    assert_eq!(typed(&refusal(&llm, hi()).await).status(), Some(429));
    assert_eq!(provider.load().refused, 1);

    provider.load().capacity = 1;
    provider.load().retry_after = Some(secs(65));
    let _running = llm.clone().oneshot(hi()).await.unwrap();
    assert_eq!(
        typed(&refusal(&llm, hi()).await).retry_after(),
        Some(secs(65))
    );
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_is_always_refused_does_not_take_the_limit_down() {
    let provider = Provider::taking(1_000);
    let llm = BoxLlm::new(ConcurrencyLimitLayer::new(40).layer(provider.service(secs(1))));
    let huge = async {
        sleep(secs(2)).await;
        let error = refusal(&llm, Prompt::user("huge")).await;
        (class(&error), provider.load().running.len())
    };
    let late = async {
        sleep(secs(3)).await;
        crowd(&llm, 1_000).await
    };
    let ((class, running), ..) = tokio::join!(huge, crowd(&llm, 200), late);
    assert_eq!(class, ErrorClass::RateLimit);
    assert!(running > 25, "{running}");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_had_an_effect_is_not_made_again() {
    let model = ScriptedModel::from_fn(|prompt| match &*prompt.last_user_text() {
        "hi" => Script::new().text("a").hang(),
        _ => {
            prompt.turn().mark_effect();
            Script::new().fail(LlmError::new(ErrorClass::RateLimit, "busy"))
        }
    });
    let llm = ConcurrencyLimitLayer::new(8).layer(model.clone());
    let _running = llm.clone().oneshot(hi()).await.unwrap();
    refusal(&llm, Prompt::user("pay")).await;
    assert_eq!(model.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn turns_are_served_in_the_order_of_their_first_call() {
    let model = ScriptedModel::always(Script::new().pause(secs(1)).text("ok"));
    let llm = ConcurrencyLimitLayer::new(1).layer(model.clone());
    let chats = (0..5).map(async |chat| {
        sleep(LATENCY * chat).await;
        let prompt = Prompt::user(chat.to_string());
        ask(&llm, prompt.clone()).await.unwrap();
        if chat == 0 {
            ask(&llm, prompt).await.unwrap();
        }
    });
    join_all(chats).await;
    let order: String = model.prompts().iter().map(Prompt::last_user_text).collect();
    assert_eq!(order, "010234");
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_bounded_in_time_and_number_and_cools_nothing() {
    let model = ScriptedModel::always(Script::new().text("a").hang());
    for (time_limit, waited) in [(mins(15), mins(10)), (mins(1), mins(1))] {
        let failover = keys(&["a"]).with_time_limit(time_limit);
        let limiter = Limiter::new(1).with_max_waiting(1);
        let llm = stack(&failover, &limiter, BoxLlm::new(model.clone()));
        let _running = llm.clone().oneshot(hi()).await.unwrap();
        let start = Instant::now();
        let timed = async || (refusal(&llm, hi()).await, start.elapsed());
        let (in_line, one_too_many) = futures::future::join(timed(), timed()).await;

        assert_eq!((in_line.1, one_too_many.1), (waited, Duration::ZERO));
        assert!(matches!(
            class(&in_line.0),
            ErrorClass::Overloaded | ErrorClass::Timeout
        ));
        assert_eq!(class(&one_too_many.0), ErrorClass::Overloaded);
        assert_eq!((failures(&failover), limiter.waiting()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_the_wait_and_a_dropped_reply_frees_its_slot() {
    let (model, limiter) = (
        ScriptedModel::always(Script::new().text("a").hang()),
        Limiter::new(1),
    );
    let llm = ConcurrencyLimitLayer::from(limiter.clone()).layer(model.clone());
    let running = llm.clone().oneshot(hi()).await.unwrap();
    let turn = Turn::new();
    let waiting = tokio::spawn(ask(&llm, hi().with_turn(turn.clone())));
    sleep(mins(1)).await;
    assert_eq!(limiter.waiting(), 1);

    turn.stop();
    assert!(
        waiting
            .await
            .unwrap()
            .unwrap_err()
            .find::<Cancelled>()
            .is_some()
    );
    drop(running);
    assert_eq!((limiter.running(), limiter.waiting()), (0, 0));
    assert_eq!((model.calls(), model.in_flight()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_not_read_frees_its_slot_and_loses_nothing() {
    let text = "word ".repeat(40_000);
    let script = Script::new().tokens(&text, 4).pause(secs(30)).text("end");
    let llm = ConcurrencyLimitLayer::new(1).layer(ScriptedModel::always(script));
    let (unread, start) = (llm.clone().oneshot(hi()).await.unwrap(), Instant::now());
    let next = llm.clone().oneshot(hi()).await.unwrap();
    assert_eq!(start.elapsed(), secs(40));

    assert_eq!(next.into_text().await.unwrap(), text.clone() + "end");
    sleep(hours(1)).await;
    assert_eq!(unread.into_text().await.unwrap(), text + "end");
}

#[tokio::test(start_paused = true)]
async fn what_is_read_ahead_is_bounded_and_a_panic_there_reaches_the_reader() {
    for panics in [false, true] {
        let model = service_fn(move |_: Prompt| async move {
            Ok::<_, BoxError>(Reply::new(stream::repeat_with(move || {
                assert!(!panics, "scripted");
                Ok::<_, BoxError>(Event::text("x".repeat(1_000)))
            })))
        });
        let limiter = Limiter::new(1);
        let llm = ConcurrencyLimitLayer::from(limiter.clone()).layer(model);
        let unread = llm.oneshot(hi()).await.unwrap();
        sleep(mins(1)).await;
        assert_eq!(limiter.running(), 0);

        let mut items: Vec<Result<Event, Error>> = unread.collect().await;
        let error = items.pop().unwrap().unwrap_err();
        assert_eq!(error.find::<Panicked>().is_some(), panics);
        assert!(panics || matches!(&items[..], [Ok(Event::Text(text))] if text.len() < 5 << 20));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lack_of_descriptors_lowers_the_limit_too() {
    let provider = Provider::taking(700);
    let short = provider.service(secs(10));
    let short = BoxLlm::new(short.map_err(|_| LlmError::local("out of descriptors")));
    let failover = keys(&["a", "b"]);
    crowd(&stack(&failover, &Limiter::new(2_000), short), 1_500).await;
    assert_eq!(failures(&failover), 0);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_that_has_waited_out_a_retry_after_gets_in_line() {
    for ids in [&["a"][..], &["a", "b"]] {
        let provider = Provider::taking(0);
        provider.load().retry_after = Some(secs(20));
        let llm = stack(&keys(ids), &Limiter::new(256), provider.service(secs(2)));
        let reopen = async {
            sleep(secs(15)).await;
            let mut load = provider.load();
            (load.capacity, load.retry_after) = (50, None);
        };
        assert_eq!(tokio::join!(crowd(&llm, 500), reopen).0.len(), 500);
    }
}
