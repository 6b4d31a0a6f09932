//! `HandoffLayer` and `StaffLayer`, with guests on one channel and the staff on another.

mod failures;
mod relaying;
mod staff;
mod switching;

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, layer::util::Identity, service_fn};
use tower_reply::{
    AccessLayer, Address, ChunkLayer, DefaultStack, Delivery, Error, HandoffLayer, Inbound,
    InboxLayer, Outbound,
    handoff::{Channels, HandoffConfig},
    inbox::MemoryInbox,
    markup::Format,
    message::{BoxBot, BoxSink, Line, Quote, Receipts, SendErrorKind, Sender},
    store::{MemoryRecords, RecordStore, StoreFuture},
    testing::{Contract, RecordingSink, ScriptedModel},
};

use crate::support::{heap_growth, ms, send_error};

const LIMIT_MS: u64 = 600_000;

/// A platform that can be made to fail.
#[derive(Clone, Default)]
struct Platform {
    sink: RecordingSink,
    failure: Arc<Mutex<Option<SendErrorKind>>>,
}

impl Platform {
    fn fail_with(&self, kind: impl Into<Option<SendErrorKind>>) {
        *self.failure.lock().unwrap() = kind.into();
    }

    fn service(&self) -> BoxSink {
        let platform = self.clone();
        BoxSink::new(service_fn(move |piece: Outbound| {
            let (sink, failure) = (platform.sink.clone(), *platform.failure.lock().unwrap());
            async move {
                match failure {
                    Some(kind) => Err(Error::new(send_error(kind))),
                    None => sink.oneshot(piece).await,
                }
            }
        }))
    }
}

/// Counts the requests for records.
#[derive(Clone, Default)]
struct Counted(MemoryRecords, Arc<AtomicUsize>);

impl Counted {
    fn store(&self) -> &MemoryRecords {
        self.1.fetch_add(1, Relaxed);
        &self.0
    }
}

type Ttl = Option<std::time::Duration>;

impl RecordStore for Counted {
    fn get(&self, space: &str, key: &str) -> StoreFuture<Option<Bytes>> {
        self.store().get(space, key)
    }

    fn set(&self, space: &str, key: &str, value: Option<Bytes>, ttl: Ttl) -> StoreFuture<()> {
        self.store().set(space, key, value, ttl)
    }

    fn compare_and_swap(
        &self,
        space: &str,
        key: &str,
        old: Option<Bytes>,
        new: Option<Bytes>,
        ttl: Ttl,
    ) -> StoreFuture<bool> {
        self.store().compare_and_swap(space, key, old, new, ttl)
    }

    fn add(&self, space: &str, key: &str, amount: i64, ttl: Ttl) -> StoreFuture<i64> {
        self.store().add(space, key, amount, ttl)
    }

    fn list(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> StoreFuture<Vec<(String, Bytes)>> {
        self.store().list(space, prefix, after, limit)
    }
}

/// Both channels. A file's reference is its content, and only `line` takes no files.
struct Link {
    staff: Platform,
    format: Format,
    guests: Mutex<Option<BoxBot>>,
}

impl Channels for Link {
    fn post(&self, delivery: Delivery) -> BoxFuture<'_, Result<Receipts, Error>> {
        let sink = ChunkLayer::new(self.format.clone()).layer(self.staff.service());
        Box::pin(sink.oneshot(delivery))
    }

    fn submit(&self, _: &str, message: Inbound) -> BoxFuture<'_, Result<(), Error>> {
        let bot = self.guests.lock().unwrap().clone().unwrap();
        Box::pin(async { bot.oneshot(message).await.map(drop) })
    }

    fn download(
        &self,
        _: &str,
        reference: &str,
        most: usize,
    ) -> BoxFuture<'_, Result<Bytes, Error>> {
        let file = Some(Bytes::from(reference.to_owned())).filter(|it| it.len() <= most);
        Box::pin(async { file.ok_or_else(|| Error::new("too large")) })
    }

    fn takes_files(&self, channel: &str) -> bool {
        channel != "line"
    }
}

/// What a test may change of a [`Hotel`].
struct Setup {
    config: HandoffConfig,
    model: ScriptedModel,
    format: Format,
    has_inbox: bool,
    layer: fn(HandoffLayer) -> HandoffLayer,
    stack: fn(DefaultStack) -> DefaultStack,
}

impl Default for Setup {
    fn default() -> Self {
        let mut config = HandoffConfig::default();
        config.resume_after_ms = LIMIT_MS;
        Self {
            config,
            model: ScriptedModel::always("Bot here."),
            format: Format::plain(),
            has_inbox: true,
            layer: |layer| layer,
            stack: |stack| stack,
        }
    }
}

/// Olga is an owner and Mia a member. All others are guests.
struct Hotel {
    layer: HandoffLayer,
    model: ScriptedModel,
    records: Counted,
    guests: Platform,
    staff: Platform,
    guest_bot: BoxBot,
    staff_bot: BoxBot,
    ids: AtomicUsize,
}

fn staff_chat() -> Address {
    Address::new("telegram", "-100")
}

fn chat_of(guest: &str) -> Address {
    Address::new("whatsapp", format!("chat-{guest}"))
}

fn from(guest: &str, text: &str) -> Inbound {
    Inbound::new(chat_of(guest), Sender::new(guest).with_name(guest), text)
}

fn remark(sender: &str, text: &str) -> Inbound {
    let message = Inbound::new(staff_chat(), Sender::new(sender).with_name(sender), text);
    message.with_group(true).with_bot_name("bot")
}

fn to_bot(id: &str) -> Quote {
    Quote::new(None, "…")
        .with_from_bot(true)
        .with_message_id(id)
}

fn reply(sender: &str, id: &str, text: &str) -> Inbound {
    remark(sender, text)
        .with_quote(to_bot(id))
        .with_mention(true)
}

/// A line as a plain platform shows it, about the chat of Ann.
fn said(line: Line) -> String {
    let text = line.default_text().replace("{chat}", "whatsapp chat-ann");
    match line.key() {
        "handoff_started" | "handoff_full" => {
            format!("{text} To go back to the bot, send /resume.")
        }
        _ => Format::plain().render(&text),
    }
}

impl Setup {
    fn build(self) -> Hotel {
        let (guests, staff, records) =
            (Platform::default(), Platform::default(), Counted::default());
        let link = Arc::new(Link {
            staff: staff.clone(),
            format: self.format,
            guests: Mutex::default(),
        });
        let layer = HandoffLayer::new(staff_chat(), link.clone()).with_store(records.clone());
        let layer = (self.layer)(layer.with_config(self.config).unwrap());
        let build = |platform: &Platform| {
            let access = AccessLayer::new()
                .with_owners(["olga"])
                .with_allowed(["mia", "*"]);
            let stack = DefaultStack::new(self.model.clone(), platform.service(), Format::plain())
                .with_access(access)
                .with_human_delay(Identity::new())
                .with_send_retry(Identity::new())
                .with_handoff(layer.clone());
            let stack = match self.has_inbox {
                true => stack.with_inbox(InboxLayer::new(MemoryInbox::default(), "bot")),
                false => stack,
            };
            (self.stack)(stack).build()
        };
        let (guest_bot, staff_bot) = (build(&guests), build(&staff));
        *link.guests.lock().unwrap() = Some(guest_bot.clone());
        Hotel {
            layer,
            model: self.model,
            records,
            guests,
            staff,
            guest_bot,
            staff_bot,
            ids: AtomicUsize::new(0),
        }
    }
}

impl Hotel {
    fn new() -> Self {
        Setup::default().build()
    }

    /// With Ann's chat handed over. Its opening is the staff chat's message 1.
    async fn with_ann(self) -> Self {
        self.say(from("ann", "/human")).await;
        self
    }

    /// Delivers a message as a receiver does, and waits 10 ms.
    async fn send(&self, mut message: Inbound) {
        if message.id().is_none() {
            message = message.with_id(format!("m{}", self.ids.fetch_add(1, Relaxed)));
        }
        let bot = match message.address().channel() {
            "telegram" => self.staff_bot.clone(),
            _ => self.guest_bot.clone(),
        };
        tokio::spawn(bot.oneshot(message));
        sleep(ms(10)).await;
    }

    /// The same, with time for all that follows.
    async fn say(&self, message: Inbound) {
        self.send(message).await;
        sleep(ms(4_000)).await;
    }

    fn sent_to(&self, chat: &Address) -> Vec<String> {
        let sent = self.guests.sink.sent().into_iter().map(|it| it.outbound);
        let sent = sent.filter(|piece| piece.address() == chat);
        Vec::from_iter(sent.filter_map(|piece| piece.text().map(Into::into)))
    }

    fn heard_by(&self, guest: &str) -> Vec<String> {
        self.sent_to(&chat_of(guest))
    }

    fn staff_texts(&self) -> Vec<String> {
        self.staff.sink.texts()
    }

    fn last_for_staff(&self) -> String {
        self.staff_texts().pop().unwrap()
    }

    /// How many messages of the staff chat have `words`.
    fn relays_of(&self, words: &str) -> usize {
        let texts = self.staff_texts();
        texts.iter().filter(|text| text.contains(words)).count()
    }

    async fn is_paused(&self, guest: &str) -> bool {
        self.layer.is_paused(&chat_of(guest)).await.unwrap()
    }

    /// All that the model read in its latest call.
    fn last_prompt(&self) -> String {
        crate::support::last_prompt(&self.model).join("\n")
    }
}

#[test]
fn every_layer_keeps_the_contract() {
    let layer = |staff| {
        let link = Link {
            staff: Platform::default(),
            format: Format::plain(),
            guests: Mutex::default(),
        };
        HandoffLayer::new(staff, link)
    };
    let contract = || Contract::admit().with_memory_gauge(heap_growth);
    contract().check(|| layer(staff_chat()));
    contract().check(|| layer(staff_chat()).refusals());
    let stop = |chat, name: &str| Inbound::new(chat, "ann", format!("/stop {name}"));
    (contract().with_request(stop)).check(|| layer(staff_chat()).intents());
    // A reply to a colleague takes the way that asks the store.
    let to_colleague = |chat, name: &str| {
        Inbound::new(chat, "ann", name).with_quote(Quote::new(None, "hi").with_message_id("1"))
    };
    (contract().with_request(to_colleague)).check(|| layer(Address::new("test", "1")).staff());
}

#[tokio::test(start_paused = true)]
async fn a_chat_that_is_not_paused_costs_one_read_a_message() {
    let hotel = Hotel::new();
    hotel.say(from("ann", "hello")).await;
    hotel.say(remark("mia", "hello").with_mention(true)).await;
    hotel.say(remark("mia", "lunch?")).await;
    assert_eq!((hotel.model.calls(), hotel.records.1.load(Relaxed)), (2, 2));
}
