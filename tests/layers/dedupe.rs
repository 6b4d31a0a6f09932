//! `DedupeLayer` and its cache.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, limit::ConcurrencyLimit, service_fn};
use tower_reply::{
    Address, DebounceLayer, DedupeLayer, Error, Inbound,
    Outcome::{Answered, Duplicate, Merged},
    QueueLayer,
    channel::Intake,
    dedupe::{ClaimStatus, DedupeCache, DedupeKey, DedupeStore, StillRunning},
    store::StoreFuture,
};

use crate::{handler::Handler, support::*};

const MINUTE: u64 = 60_000;

fn numbered(id: impl ToString) -> Inbound {
    let id = id.to_string();
    direct(&id).with_id(id)
}

/// Answers after 1 to 5 ms at random.
#[derive(Clone)]
pub struct SlowStore(Arc<Mutex<(DedupeCache, fastrand::Rng)>>);

impl SlowStore {
    pub fn seeded(seed: u64) -> Self {
        Self(Arc::new(Mutex::new((
            DedupeCache::default(),
            fastrand::Rng::with_seed(seed),
        ))))
    }

    fn later<T>(
        &self,
        key: &DedupeKey,
        act: impl FnOnce(&mut DedupeCache, DedupeKey, std::time::Instant) -> T + Send + 'static,
    ) -> StoreFuture<T> {
        let (state, key) = (self.0.clone(), key.clone());
        let wait = ms(state.lock().unwrap().1.u64(1..=5));
        StoreFuture::new(async move {
            sleep(wait).await;
            Ok::<_, Error>(act(
                &mut state.lock().unwrap().0,
                key,
                Instant::now().into_std(),
            ))
        })
    }
}

impl DedupeStore for SlowStore {
    fn claim(&self, key: &DedupeKey, _: u64, _: Duration, _: Duration) -> StoreFuture<ClaimStatus> {
        self.later(key, |cache, key, now| {
            // It serves one process, so any claim is that process's own.
            cache.release(&key);
            match cache.claim(key, now) {
                true => ClaimStatus::Granted,
                false => ClaimStatus::Committed,
            }
        })
    }

    fn commit(&self, key: &DedupeKey, _: Duration) -> StoreFuture<()> {
        self.later(key, DedupeCache::commit)
    }

    fn release(&self, key: &DedupeKey, _: u64) -> StoreFuture<()> {
        self.later(key, |cache, key, _| cache.release(&key))
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_lasts_twenty_minutes_from_when_it_was_last_seen() {
    let bot = DedupeLayer::default().layer(Handler::taking(0));
    let times = [0, 20 * MINUTE - 1, 40 * MINUTE - 2, 60 * MINUTE - 2];
    let outcomes = play(&bot, times.map(|at| (at, numbered(1)))).await;
    assert_eq!(outcomes, [Answered, Duplicate, Duplicate, Answered]);
}

#[tokio::test(start_paused = true)]
async fn past_five_thousand_keys_the_least_recently_seen_goes() {
    let bot = DedupeLayer::default().layer(Handler::taking(0));
    let fill = (0..5_000).map(|id| (id, Answered));
    let probes = [
        (0, Duplicate),
        (5_000, Answered),
        (0, Duplicate),
        (2, Duplicate),
        (1, Answered),
    ];
    for (id, expected) in fill.chain(probes) {
        assert_eq!(
            bot.clone().oneshot(numbered(id)).await.unwrap(),
            expected,
            "{id}"
        );
    }
}

#[test]
fn claims_in_flight_are_outside_the_cap_and_the_expiry() {
    let (mut cache, now) = (DedupeCache::new(ms(10), 1), Instant::now().into_std());
    assert!(cache.claim("held", now) && cache.insert("a", now) && cache.insert("b", now));
    assert_eq!(cache.len(), 1);
    assert!(!cache.claim("held", now + ms(1_000)) && !cache.insert("held", now + ms(1_000)));
    assert!(cache.is_empty());
    cache.release(&"held");
    assert!(cache.claim("held", now + ms(1_000)));
}

#[tokio::test(start_paused = true)]
async fn each_field_of_the_key_counts_by_itself() {
    let bot = DedupeLayer::default().layer(Handler::taking(0));
    let at = |address, id: &str| Inbound::new(address, "ann", "hi").with_id(id);
    let long = "x".repeat(500);
    let distinct = [
        at(Address::new("a", "c"), "1"),
        at(Address::new("z", "c"), "1"),
        at(Address::new("a", "c").with_account("b"), "1"),
        at(Address::new("a", "c"), "1").with_session("b"),
        at(Address::new("a", "c").with_thread("b"), "1"),
        at(Address::new("a", "c").with_thread(""), "1"),
        at(Address::new("a", "c|b"), "1"),
        at(Address::new("a", "c"), "b|1"),
        at(Address::new("a", "c"), "1").with_event_id("1"),
        at(Address::new("a", "c"), &format!("{long}1")),
        at(Address::new("a", "c"), &format!("{long}2")),
    ];
    assert_eq!(
        play(&bot, distinct.map(|message| (0, message))).await,
        [Answered; 11]
    );
    let repeats = [
        at(Address::new(" A ", "c"), "1"),
        at(Address::new("a", "c"), &format!("{long}1")),
    ];
    assert_eq!(
        play(&bot, repeats.map(|message| (0, message))).await,
        [Duplicate; 2]
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_without_an_id_always_passes() {
    let bot = DedupeLayer::default().layer(Handler::taking(0));
    let messages = [direct("a"), direct("a"), numbered(""), numbered("")];
    assert_eq!(
        play(&bot, messages.map(|message| (0, message))).await,
        [Answered; 4]
    );
}

#[tokio::test(start_paused = true)]
async fn a_closure_keys_any_request() {
    let layer = DedupeLayer::default().with_key(|order: &u64| (*order > 0).then_some(*order));
    let service = layer.layer(service_fn(
        |order| async move { Ok::<_, Error>(Some(order)) },
    ));
    let answers = play(&service, [7, 7, 0, 0].map(|order| (0, order))).await;
    assert_eq!(answers, [Some(7), None, Some(0), Some(0)]);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_waits_without_a_permit_and_holds_up_no_later_message() {
    let handler = Handler::taking(100);
    let bot = DedupeLayer::default().layer(ConcurrencyLimit::new(handler.clone(), 2));
    let start = Instant::now();
    let calls = [(0, 1), (10, 1), (20, 2)].map(|(at, id)| call_at(at, &bot, numbered(id)));
    let [_, repeat, later] = calls;
    assert_eq!(repeat.await.unwrap().unwrap(), Duplicate);
    assert_eq!(start.elapsed(), ms(100));
    assert_eq!(later.await.unwrap().unwrap(), Answered);
    assert_eq!(handler.timeline(), ["0 1", "20 2"]);
}

#[tokio::test(start_paused = true)]
async fn one_waiting_repeat_runs_when_the_call_fails() {
    let handler = Handler::taking(100);
    let bot = DedupeLayer::default().layer(handler.clone());
    let first = call_at(0, &bot, direct("fail").with_id("1"));
    let repeats = play(&bot, [(10, numbered(1)), (20, numbered(1))]).await;
    assert!(first.await.unwrap().is_err());
    assert!(repeats.contains(&Answered) && repeats.contains(&Duplicate));
    assert_eq!(handler.timeline(), ["0 fail", "100 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_cannot_wait_is_an_error() {
    let layer = DedupeLayer::default()
        .with_max_wait(ms(50))
        .with_max_waiters(1);
    let (bot, start) = (layer.layer(Handler::taking(100)), Instant::now());
    let [_, waits, refused] = [0, 10, 20].map(|at| call_at(at, &bot, numbered(1)));
    for (repeat, at) in [(refused, 20), (waits, 60)] {
        let error = repeat.await.unwrap().unwrap_err();
        assert!(error.find::<StillRunning>().is_some(), "{error}");
        assert_eq!(start.elapsed(), ms(at));
    }
}

#[tokio::test(start_paused = true)]
async fn a_receiver_acknowledges_a_waiting_repeat_at_once() {
    let (handler, start) = (Handler::taking(100), Instant::now());
    let intake = Intake::new(DedupeLayer::default().layer(handler.clone()));
    let repeat = async {
        intake.accept(numbered(1)).await.unwrap();
        assert_eq!(start.elapsed(), ms(0));
    };
    // No layer holds the first delivery, so its receiver learns that it failed.
    let (first, ()) = tokio::join!(biased; intake.accept(direct("fail").with_id("1")), repeat);
    assert!(first.is_err());
    intake.drain().await;
    assert_eq!(handler.timeline(), ["0 fail", "100 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_message_in_a_merged_call_is_handled_by_it_though_its_caller_left() {
    let handler = Handler::taking(2_000);
    let bot = DedupeLayer::default().layer(DebounceLayer::default().layer(handler.clone()));
    let impatient = tokio::spawn(timeout(ms(1_000), bot.clone().oneshot(numbered("a"))));
    let outcomes = play(&bot, [(1, numbered("b")), (1_001, numbered("a"))]).await;
    assert!(impatient.await.unwrap().is_err());
    assert_eq!(outcomes, [Answered, Duplicate]);
    assert_eq!(handler.timeline(), ["501 a\nb"]);

    let handler = Handler::taking(2_000);
    let bot = DedupeLayer::default().layer(QueueLayer::default().layer(handler.clone()));
    let calls = [(0, "a"), (1, "b"), (2, "c"), (3_001, "b")];
    let calls = calls.map(|(at, id)| call_at(at, &bot, numbered(id)));
    sleep(ms(3_000)).await;
    calls[1].abort();
    let [.., repeat] = calls;
    assert_eq!(repeat.await.unwrap().unwrap(), Duplicate);
    assert_eq!(handler.timeline(), ["0 a", "2000 b\nc"]);
}

#[tokio::test(start_paused = true)]
async fn below_debounce_a_burst_is_a_duplicate_only_if_all_of_it_is() {
    let bot = DebounceLayer::default().layer(DedupeLayer::default().layer(Handler::taking(0)));
    for (burst, expected) in [
        ([numbered(1), numbered(2)], Answered),
        ([numbered(2), numbered(1)], Duplicate),
        ([numbered(3), numbered(1)], Answered),
        ([direct("no id"), numbered(1)], Answered),
        ([numbered(1), direct("no id")], Answered),
    ] {
        let outcomes = play(&bot, (0..).zip(burst)).await;
        assert_eq!(outcomes, [Merged, expected]);
    }

    let by_id =
        DedupeLayer::default().with_key(|message: &Inbound| message.id().map(str::to_owned));
    let bot = DebounceLayer::default().layer(by_id.layer(Handler::taking(0)));
    assert_eq!(play(&bot, [(0, numbered(1))]).await, [Answered]);
    let outcomes = play(&bot, [(0, numbered(2)), (1, numbered(1))]).await;
    assert_eq!(outcomes, [Merged, Answered]);
}

#[tokio::test(start_paused = true)]
async fn a_claim_is_released_only_before_the_first_send() {
    for text in ["fail", "panic", "dropped"] {
        for (release, visible, expected) in [
            (true, false, Answered),
            (true, true, Duplicate),
            (false, false, Duplicate),
        ] {
            let layer = DedupeLayer::default().with_release_on_failure(release);
            let (bot, message) = (layer.layer(Handler::taking(100)), direct(text).with_id("1"));
            if visible {
                message.turn().mark_visible();
            }
            let patience = ms(if text == "dropped" { 50 } else { 200 });
            let first = tokio::spawn(timeout(patience, bot.clone().oneshot(message))).await;
            assert!(!matches!(first, Ok(Ok(Ok(_)))));
            assert_eq!(bot.oneshot(numbered(1)).await.unwrap(), expected, "{text}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_keeps_a_burst_in_order() {
    for seed in 0..30 {
        let handler = Handler::taking(0);
        let bot = DedupeLayer::default()
            .with_store(SlowStore::seeded(seed))
            .layer(handler.clone());
        let burst = [
            numbered(1),
            numbered(2),
            numbered(1),
            direct("no id"),
            numbered(3),
        ];
        play(&bot, burst.map(|message| (0, message))).await;
        let seen = handler.take();
        assert_eq!(
            seen.iter().map(Inbound::text).collect::<Vec<_>>(),
            ["1", "2", "no id", "3"]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_store_knows_of_a_failure_before_the_caller_does() {
    for seed in 0..10 {
        let bot = DedupeLayer::default()
            .with_store(SlowStore::seeded(seed))
            .layer(Handler::taking(0));
        bot.clone()
            .oneshot(direct("fail").with_id("1"))
            .await
            .unwrap_err();
        assert_eq!(bot.oneshot(numbered(1)).await.unwrap(), Answered);
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_comes_after_its_caller_left_is_released() {
    let bot = DedupeLayer::default()
        .with_store(SlowStore::seeded(0))
        .layer(Handler::taking(0));
    timeout(ms(0), bot.clone().oneshot(numbered(1)))
        .await
        .unwrap_err();
    assert_eq!(play(&bot, [(20, numbered(1))]).await, [Answered]);
}

#[tokio::test(start_paused = true)]
async fn a_hanging_store_fails_open_and_holds_up_no_stop() {
    struct Hanging;
    impl DedupeStore for Hanging {
        fn claim(
            &self,
            _: &DedupeKey,
            _: u64,
            _: Duration,
            _: Duration,
        ) -> StoreFuture<ClaimStatus> {
            StoreFuture::new(std::future::pending::<Result<_, Error>>())
        }
        fn commit(&self, _: &DedupeKey, _: Duration) -> StoreFuture<()> {
            StoreFuture::new(async { Err("down") })
        }
        fn release(&self, _: &DedupeKey, _: u64) -> StoreFuture<()> {
            StoreFuture::new(async { Err("down") })
        }
    }
    let handler = Handler::taking(0);
    let bot = DedupeLayer::default()
        .with_store(Hanging)
        .layer(handler.clone());
    assert_eq!(
        play(&bot, [(0, numbered(1)), (5, direct("/stop"))]).await,
        [Answered; 2]
    );
    assert_eq!(handler.timeline(), ["5 /stop", "10000 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_is_a_duplicate_as_soon_as_the_call_is_visible() {
    for layer in [
        DedupeLayer::default(),
        DedupeLayer::default().with_store(SlowStore::seeded(0)),
    ] {
        let (bot, start) = (layer.layer(Handler::taking(1_000)), Instant::now());
        let message = direct("fail").with_id("1");
        let turn = message.turn().clone();
        let (first, waiting) = (call_at(0, &bot, message), call_at(10, &bot, numbered(1)));
        sleep(ms(100)).await;
        turn.mark_visible();
        assert_eq!(waiting.await.unwrap().unwrap(), Duplicate);
        assert_eq!(play(&bot, [(0, numbered(1))]).await, [Duplicate]);
        assert!(start.elapsed() < ms(200));
        first.await.unwrap().unwrap_err();
        assert_eq!(play(&bot, [(0, numbered(1))]).await, [Duplicate]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_follows_its_burst_into_the_next_merge() {
    for (last, expected) in [("d", Duplicate), ("fail", Answered)] {
        let handler = Handler::taking(5_000);
        let below = DebounceLayer::default().layer(QueueLayer::default().layer(handler.clone()));
        let bot = DedupeLayer::default().layer(below);
        // "b" and "c" are one burst, which Queue merges with the last message at 5,500 ms.
        let calls = [(0, "a"), (1_000, "b"), (1_001, "c"), (3_000, last)];
        let calls = calls.map(|(at, id)| call_at(at, &bot, numbered(id)));
        sleep(ms(2_000)).await;
        calls[1].abort();
        sleep(ms(4_000)).await;
        calls[2].abort();
        assert_eq!(play(&bot, [(1, numbered("b"))]).await, [expected]);
        assert_eq!(handler.timeline()[1], format!("5500 b\nc\n{last}"));
    }
}
