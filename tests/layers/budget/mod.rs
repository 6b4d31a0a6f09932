//! `BudgetLayer`, its meter and its ledger.

mod calls;
mod ledger;
#[cfg(feature = "tools")]
mod tools;
mod turns;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, UNIX_EPOCH},
};

use bytes::Bytes;
use tokio::time::sleep;
use tower::{ServiceExt, layer::util::Identity};
use tower_reply::{
    AccessLayer, Address, BudgetLayer, DefaultStack, Error, Inbound, Outcome,
    budget::{Ledger, Limits},
    markup::Format,
    message::BoxBot,
    store::{MemoryRecords, RecordStore, StoreFuture},
    testing::{Contract, RecordingSink, Script, ScriptedModel},
};

use crate::support::{bare_sessions, heap_growth, ms, usage};

const TOO_FAST: &str =
    "That is more messages than I can answer right now. Please try again in a minute.";
const SPENT: &str = "The daily usage limit has been reached. Please come back in 14 h.";
const HOUR: Duration = Duration::from_secs(3_600);

/// A store that takes a millisecond each way, counts its requests, and can be down.
#[derive(Clone, Default)]
struct Remote {
    records: MemoryRecords,
    requests: Arc<AtomicUsize>,
    is_down: Arc<AtomicBool>,
}

impl Remote {
    fn request<T: Send + 'static>(
        &self,
        namespace: &str,
        key: &str,
        work: impl FnOnce(&MemoryRecords, &str, &str) -> StoreFuture<T> + Send + 'static,
    ) -> StoreFuture<T> {
        self.requests.fetch_add(1, Relaxed);
        let (this, namespace, key) = (self.clone(), namespace.to_owned(), key.to_owned());
        StoreFuture::new(async move {
            sleep(ms(1)).await;
            if this.is_down.load(Relaxed) {
                return Err(Error::new("down"));
            }
            let answer = work(&this.records, &namespace, &key).await;
            sleep(ms(1)).await;
            answer
        })
    }

    /// Its clock starts at ten in the morning.
    fn ledger(&self) -> Ledger {
        Ledger::new(self.clone()).with_time(UNIX_EPOCH + HOUR * (24 * 20_000 + 10))
    }

    async fn keys(&self) -> Vec<String> {
        let records = self.records.list("budget", "", None, 1_000).await.unwrap();
        records.into_iter().map(|(key, _)| key).collect()
    }
}

type Ttl = Option<Duration>;

impl RecordStore for Remote {
    fn get(&self, namespace: &str, key: &str) -> StoreFuture<Option<Bytes>> {
        self.request(namespace, key, |it, space, key| it.get(space, key))
    }

    fn set(&self, namespace: &str, key: &str, value: Option<Bytes>, ttl: Ttl) -> StoreFuture<()> {
        self.request(namespace, key, move |it, space, key| {
            it.set(space, key, value, ttl)
        })
    }

    fn compare_and_swap(
        &self,
        namespace: &str,
        key: &str,
        expected: Option<Bytes>,
        value: Option<Bytes>,
        ttl: Ttl,
    ) -> StoreFuture<bool> {
        self.request(namespace, key, move |it, space, key| {
            it.compare_and_swap(space, key, expected, value, ttl)
        })
    }

    fn add(&self, namespace: &str, key: &str, amount: i64, ttl: Ttl) -> StoreFuture<i64> {
        self.request(namespace, key, move |it, space, key| {
            it.add(space, key, amount, ttl)
        })
    }

    fn list(
        &self,
        _: &str,
        _: &str,
        _: Option<&str>,
        _: usize,
    ) -> StoreFuture<Vec<(String, Bytes)>> {
        unreachable!("a budget lists nothing")
    }
}

fn turns(count: u64) -> Limits {
    Limits::new().with_turns_per_minute(count)
}

fn tokens(count: u64) -> Limits {
    Limits::new().with_tokens_per_day(count)
}

/// It reads 100 tokens, and writes 20.
fn ok() -> Script {
    Script::new().text("ok").event(usage(100, 20))
}

/// A message in the sender's own chat. `olga` is an owner, and `mia` a member.
fn from(sender: &str, text: &str) -> Inbound {
    in_chat(sender, sender, text)
}

fn in_chat(chat: impl ToString, sender: &str, text: &str) -> Inbound {
    Inbound::new(Address::new("test", chat.to_string()), sender, text)
}

/// A message in one of the threads of one chat.
fn in_thread(thread: usize, sender: &str, text: &str) -> Inbound {
    let thread = Address::new("test", "g").with_thread(thread.to_string());
    Inbound::new(thread, sender, text)
}

struct Rig {
    store: Remote,
    budget: BudgetLayer,
    model: ScriptedModel,
    sink: RecordingSink,
    bot: BoxBot,
}

impl Rig {
    fn new(budget: BudgetLayer) -> Self {
        Self::with(budget, ScriptedModel::always(ok()), |stack| stack)
    }

    /// A token costs a cent, or a tenth of that from the cache. The model `free` has no prices.
    fn with(
        budget: BudgetLayer,
        model: ScriptedModel,
        tune: impl FnOnce(DefaultStack) -> DefaultStack,
    ) -> Self {
        let (store, sink) = (Remote::default(), RecordingSink::new());
        let ledger = store.ledger().with_prices(|model, usage| {
            let tokens = (usage.input_tokens as f64) + (usage.output_tokens as f64);
            (model.model() != "free").then_some((tokens - usage.cached_tokens as f64 * 0.9) / 100.0)
        });
        let budget = budget.with_ledger(ledger);
        let bot = tune(stack(&budget, &model, &sink)).build();
        Self {
            store,
            budget,
            model,
            sink,
            bot,
        }
    }

    fn replica(&self) -> BoxBot {
        stack(&self.budget, &self.model, &self.sink).build()
    }

    /// The message's outcome, and all that its chat is sent.
    async fn send(&self, message: Inbound) -> (Outcome, String) {
        let before = self.sink.texts().len();
        let outcome = self.bot.clone().oneshot(message).await.unwrap();
        (outcome, self.sink.texts()[before..].join("|"))
    }

    async fn say(&self, sender: &str, text: &str) -> String {
        self.send(from(sender, text)).await.1
    }

    /// What the total has used of each of its limits, once every charge has been made.
    async fn used(&self) -> Vec<f64> {
        sleep(ms(10)).await;
        let levels = self.budget.ledger().levels(&self.budget.total()).await;
        levels.unwrap().iter().map(|level| level.used).collect()
    }
}

fn stack(budget: &BudgetLayer, model: &ScriptedModel, sink: &RecordingSink) -> DefaultStack {
    let access = AccessLayer::new().with_allowed(["*", "mia"]);
    DefaultStack::new(
        model.clone(),
        sink.clone(),
        Format::plain().with_buttons(3, 1_000),
    )
    .with_access(access.with_owners(["olga"]))
    .with_debounce(Identity::new())
    .with_human_delay(Identity::new())
    .with_session(bare_sessions())
    .with_budget(budget.clone())
}

#[test]
fn its_layers_keep_the_contract() {
    // The records of a chat are in the store, which has a bound of its own.
    let limits = turns(1 << 30).with_tokens_per_day(1 << 40);
    let budget = || {
        let budget = BudgetLayer::new().with_sender(limits).with_total(limits);
        budget.with_ledger(Remote::default().ledger())
    };
    let answer = Contract::answer().with_memory_gauge(heap_growth);
    answer.check(budget);
    answer.check(|| budget().for_commands());
    let model = Contract::model().with_memory_gauge(heap_growth);
    model.check(|| budget().meter());
}
