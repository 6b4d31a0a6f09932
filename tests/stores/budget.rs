//! Budgets under an inbox, and on the real stores.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, UNIX_EPOCH},
};

use bytes::Bytes;
use futures::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::{Layer, service_fn};
use tower_reply::{
    BoxError, BudgetLayer, FailoverLayer, ToolLayer,
    budget::{Account, Ledger, Limits},
    failover::Profile,
    message::{BoxAnswer, ErrorClass, Event, LlmError, Tool, Usage},
    store::{MemoryRecords, RecordStore, StoreFuture, redis::RedisStore, sqlite::SqliteStore},
    testing::{RecordingSink, Script, ScriptedModel},
    tools::ToolHandler,
};

use crate::support::*;

/// Its clock starts at midnight.
fn ledger(store: impl RecordStore) -> Ledger {
    Ledger::new(store).with_time(UNIX_EPOCH + secs(86_400 * 20_000))
}

fn budget(turns: u64, store: impl RecordStore) -> BudgetLayer {
    let limits = Limits::new().with_turns_per_minute(turns);
    let budget = BudgetLayer::new().with_total(limits.with_tokens_per_day(1_000));
    budget.with_ledger(ledger(store))
}

fn world(budget: &BudgetLayer, model: &ScriptedModel, sink: &RecordingSink) -> World {
    let look = service_fn(async |_| Ok::<_, BoxError>("found".to_owned()));
    let tools =
        ToolLayer::new().with_tool(ToolHandler::new(Tool::new("look", "", json!({})), look));
    let failover = FailoverLayer::new([Profile::api_key("a", "a")]);
    let model = tools.layer(failover.layer(budget.meter().layer(model.clone())));
    let (mut world, budget) = (World::new(&model, sink), budget.clone());
    world.below_deliver = Arc::new(move |answer| BoxAnswer::new(budget.layer(answer)));
    world
}

fn says(text: &str) -> Script {
    Script::new()
        .text(text)
        .event(Event::Usage(Usage::new(100, 20)))
}

/// The turns of this minute, and the tokens of this day.
async fn used(budget: &BudgetLayer) -> Vec<f64> {
    let levels = budget.ledger().levels(&budget.total()).await.unwrap();
    levels.iter().map(|level| level.used).collect()
}

#[tokio::test(start_paused = true)]
async fn a_message_that_waits_out_an_outage_is_one_turn_and_pays_once() {
    for outage in [20, 1_000] {
        let began = Instant::now();
        let model = ScriptedModel::from_fn(move |_| match began.elapsed() < secs(outage) {
            true => Script::new().fail(LlmError::new(ErrorClass::Overloaded, "").with_status(503)),
            false => says("ok"),
        });
        let (budget, sink) = (budget(1, MemoryRecords::default()), RecordingSink::new());
        let world = world(&budget, &model, &sink);
        let process = world.start();
        process.say("hi").await;
        world.settle().await;
        assert_eq!(sink.texts().last().unwrap(), "ok");
        assert!(model.calls() > 1);
        assert_eq!(used(&budget).await[1], 120.0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_resumed_or_continued_is_no_new_turn() {
    let round = says("One moment.").tool_call("look", "{}");
    let resumed = (vec![says("a\n\nb")], down_for(2..=3), ["a", "b"]);
    let continued = (
        vec![round, Script::new().hang(), says("b")],
        RecordingSink::new(),
        ["One moment.", "b"],
    );
    for (scripts, sink, expected) in [resumed, continued] {
        let budget = budget(1, MemoryRecords::default());
        let world = world(&budget, &ScriptedModel::new(scripts), &sink);
        let first = world.start();
        first.say("hi").await;
        first.crash_after(2_500).await;
        let _second = world.start();
        world.settle().await;
        assert_eq!(sink.texts(), expected);
        assert_eq!(used(&budget).await[0], 1.0);
    }
}

/// Fails every write from when it is told to.
#[derive(Clone, Default)]
struct ReadOnly(MemoryRecords, Arc<AtomicBool>);

type Ttl = Option<Duration>;

impl RecordStore for ReadOnly {
    fn get(&self, namespace: &str, key: &str) -> StoreFuture<Option<Bytes>> {
        self.0.get(namespace, key)
    }

    fn set(&self, _: &str, _: &str, _: Option<Bytes>, _: Ttl) -> StoreFuture<()> {
        unreachable!()
    }

    fn compare_and_swap(
        &self,
        _: &str,
        _: &str,
        _: Option<Bytes>,
        _: Option<Bytes>,
        _: Ttl,
    ) -> StoreFuture<bool> {
        unreachable!()
    }

    fn add(&self, namespace: &str, key: &str, amount: i64, ttl: Ttl) -> StoreFuture<i64> {
        match self.1.load(Relaxed) {
            true => StoreFuture::new(async { Err("the disk is full") }),
            false => self.0.add(namespace, key, amount, ttl),
        }
    }

    fn list(
        &self,
        _: &str,
        _: &str,
        _: Option<&str>,
        _: usize,
    ) -> StoreFuture<Vec<(String, Bytes)>> {
        unreachable!()
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_waits_while_its_turn_or_its_call_cannot_be_counted() {
    let tokens = Limits::new().with_tokens_per_day(1_000);
    for limits in [tokens, tokens.with_turns_per_minute(1)] {
        let (store, sink) = (ReadOnly::default(), RecordingSink::new());
        let budget = BudgetLayer::new().with_total(limits);
        let budget = budget.with_ledger(ledger(store.clone()));
        let model = ScriptedModel::always(says("ok"));
        let world = world(&budget, &model, &sink);
        let process = world.start();
        store.1.store(true, Relaxed);
        process.say("hi").await;
        sleep(secs(20)).await;
        assert_eq!(model.calls(), 0);
        store.1.store(false, Relaxed);
        world.settle().await;
        assert_eq!(sink.texts(), ["ok"]);
        assert_eq!(used(&budget).await.pop(), Some(120.0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_sender_is_told_once_wherever_the_process_dies() {
    for millis in (0..3_000).step_by(100) {
        let budget = budget(0, MemoryRecords::default());
        let (model, sink) = (ScriptedModel::always("ok"), RecordingSink::new());
        let mut world = world(&budget, &model, &sink);
        let gate = world.below_deliver.clone();
        let slow = tower::util::ThenLayer::new(async |reply: Result<_, tower_reply::Error>| {
            sleep(Duration::from_millis(500)).await;
            reply
        });
        world.below_deliver = Arc::new(move |it| BoxAnswer::new(slow.layer(gate(it))));
        let first = world.start();
        first.say("a").await;
        first.crash_after(millis).await;
        let second = world.start();
        world.settle().await;
        second.say("b").await;
        world.settle().await;
        assert_eq!((sink.texts().len(), model.calls()), (1, 0), "{millis} ms");
    }
}

/// Its limits are for a day, and its clock starts at midnight, so real time does not matter.
async fn replicas_share_the_last_dollar(stores: [impl RecordStore; 2]) {
    let ledgers = stores.map(ledger);
    let app = [Account::new(
        "app",
        Limits::new().with_dollars_per_day(500_000.0),
    )];
    let mut usage = Usage::new(1, 1);
    usage.cost = Some(50_000.000_000_001);
    let calls = (0..40).map(|call| ledgers[call % 2].reserve(&app, &usage));
    let admitted = Vec::from_iter(join_all(calls).await.into_iter().flatten());
    assert_eq!(admitted.len(), 10);
    usage.cost = Some(0.000_000_001);
    join_all(admitted.into_iter().map(|call| call.settle(&usage))).await;
    assert_eq!(ledgers[0].levels(&app[0]).await.unwrap()[0].used, 1e-8);
}

#[tokio::test]
async fn replicas_share_a_budget_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let open = async || SqliteStore::open(folder.path().join("state.db")).await;
    replicas_share_the_last_dollar([open().await.unwrap(), open().await.unwrap()]).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn replicas_share_a_budget_on_redis() {
    let server = RedisServer::start(&[]);
    replicas_share_the_last_dollar([0, 1].map(|_| RedisStore::new(&server.url()).unwrap())).await;
}
