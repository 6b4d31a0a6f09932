//! What the layers hold on to, counted at the allocator.

use allocation_counter::measure;
use futures::{StreamExt, stream};
use tokio::time::sleep;
use tower::{ServiceBuilder, ServiceExt, service_fn};
use tower_reply::{
    Address, ChunkLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer, DirectiveLayer,
    Error, HumanDelayLayer, Inbound, Outbound, PerRequestRetryLayer, Prompt, QueueLayer, Receipt,
    Reply, SessionLayer,
    failover::{FailoverLayer, Profile},
    markup::Format,
    message::{BoxBot, Event},
    session::MemorySessions,
};

use crate::support::*;

/// Every layer, between ends that keep nothing. It remembers 100 messages and 100 sessions.
fn bot(reply: impl Fn() -> Reply + Clone + Send + Sync + 'static) -> BoxBot {
    let sink = ServiceBuilder::new()
        .layer(ChunkLayer::new(Format::markdown()))
        .layer(HumanDelayLayer::natural())
        .layer(PerRequestRetryLayer::telegram())
        .service_fn(|_: Outbound| async { Ok::<_, Error>(Receipt::default()) });
    let bot = ServiceBuilder::new()
        .layer(DedupeLayer::new(ms(600_000), 100))
        .layer(DebounceLayer::default())
        .layer(DirectiveLayer::default())
        .layer(QueueLayer::default())
        .layer(DeliverLayer::new(sink))
        .layer(CommandLayer::default())
        .layer(SessionLayer::default().with_store(MemorySessions::new(100, usize::MAX)))
        .layer(FailoverLayer::new([Profile::api_key("a", "key")]))
        .layer(PerRequestRetryLayer::llm())
        .service(service_fn(move |_: Prompt| {
            std::future::ready(Ok::<_, Error>(reply()))
        }));
    BoxBot::new(bot)
}

fn from_chat(number: usize) -> Inbound {
    Inbound::new(Address::new("test", format!("{number:06}")), "ann", "hi").with_id("1")
}

fn deltas(count: usize) -> Vec<Event> {
    let words = ["Some", " words", " more", ".", "\n\n"].into_iter().cycle();
    words.take(count).map(Event::text).collect()
}

#[test]
fn memory_is_back_at_its_level_after_a_crowd() {
    let runtime = paused_runtime();
    let bot = bot(|| Reply::text("A line.\n\n".repeat(200)));
    let crowd = |chats: std::ops::Range<usize>| {
        runtime.block_on(async {
            let calls: Vec<_> = chats
                .map(|chat| (chat % 3 == 0, call_at(0, &bot, from_chat(chat))))
                .collect();
            for (_, call) in calls.iter().filter(|(is_dropped, _)| *is_dropped) {
                sleep(ms(3)).await;
                call.abort();
            }
            futures::future::join_all(calls.into_iter().map(|(_, call)| call)).await;
        });
    };
    let level = measure(|| crowd(0..300)).bytes_current;
    let growth = measure(|| crowd(300..2_300)).bytes_current;
    // One map entry left behind for each chat would be more than this.
    assert!(growth < 50_000, "{growth} bytes over a level of {level}");
}

#[test]
fn a_streaming_chat_takes_less_than_32_kb() {
    const CHATS: usize = 500;
    let runtime = paused_runtime();
    let bot = bot(|| {
        Reply::new(
            stream::iter(deltas(1_000))
                .map(Ok::<_, Error>)
                .chain(stream::pending()),
        )
    });
    let held = measure(|| {
        runtime.block_on(async {
            (0..CHATS).for_each(|chat| drop(call_at(0, &bot, from_chat(chat))));
            sleep(ms(20_000)).await;
        });
    });
    let each = held.bytes_current / CHATS as i64;
    assert!((1_000..32_000).contains(&each), "{each} bytes a chat");
}

#[test]
fn a_delta_costs_no_allocation() {
    let runtime = paused_runtime();
    let events = std::sync::Arc::new(std::sync::Mutex::new(deltas(20_000)));
    let bot = bot(move || Reply::from_events(std::mem::take(&mut *events.lock().unwrap())));
    let turn = measure(|| assert!(runtime.block_on(bot.oneshot(from_chat(0))).is_ok()));
    assert!(turn.count_total < 2_000, "{turn:?}");
}
