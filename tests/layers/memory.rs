//! What the layers hold on to, counted at the allocator.

use std::{
    future::poll_fn,
    mem,
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use allocation_counter::measure;
use futures::{StreamExt, stream};
use tokio::{task::yield_now, time::sleep};
use tower::{ServiceBuilder, ServiceExt, service_fn};
use tower_reply::{
    AccessLayer, Address, ChunkLayer, CommandLayer, DebounceLayer, DedupeLayer, DeliverLayer,
    DirectiveLayer, Error, HumanDelayLayer, Inbound, InboxLayer, MentionLayer, Outbound,
    PerRequestRetryLayer, Prompt, QueueLayer, RateLimitLayer, Receipt, Reply, SessionLayer,
    chunk::Streaming,
    failover::{FailoverLayer, Profile},
    inbox::MemoryInbox,
    markup::Format,
    message::{BoxBot, Event},
    session::MemorySessions,
};

use crate::support::*;

fn bot(reply: impl Fn() -> Reply + Clone + Send + Sync + 'static) -> BoxBot {
    streaming_bot(Streaming::Block, reply)
}

/// Every layer below Inbox, between ends that keep nothing. It remembers 100 messages and sessions.
fn streaming_bot(
    streaming: Streaming,
    reply: impl Fn() -> Reply + Clone + Send + Sync + 'static,
) -> BoxBot {
    let sink = ServiceBuilder::new()
        .layer(ChunkLayer::new(Format::telegram()).with_streaming(streaming))
        .layer(HumanDelayLayer::natural())
        .layer(PerRequestRetryLayer::telegram())
        .layer(RateLimitLayer::per_chat())
        .service_fn(|_: Outbound| async { Ok::<_, Error>(Receipt::new("1")) });
    let bot = ServiceBuilder::new()
        .layer(DedupeLayer::new(ms(600_000), 100))
        .layer(DebounceLayer::default())
        .layer(DirectiveLayer::default())
        .layer(MentionLayer::default())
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

/// The allocations of a whole turn, from Access on, whose answer comes in deltas of `size` bytes.
fn allocations(streaming: Streaming, size: usize) -> u64 {
    let text = "Some **words** and `more`.\n\n".repeat(1_000);
    let deltas = text.as_bytes().chunks(size);
    let events: Vec<_> = deltas
        .map(|delta| Event::text(str::from_utf8(delta).unwrap()))
        .collect();
    let events = Arc::new(Mutex::new(events));
    let bot = streaming_bot(streaming, move || {
        // As from a network, each delta wakes the whole stack.
        let events = stream::iter(mem::take(&mut *events.lock().unwrap()));
        Reply::new(events.then(async |event| {
            yield_now().await;
            Ok::<_, Error>(event)
        }))
    });
    let runtime = paused_runtime();
    let turn = async {
        let inbox = InboxLayer::new(MemoryInbox::default(), "bot");
        let bot = ServiceBuilder::new()
            .layer(AccessLayer::new().with_allowed(["*"]))
            .layer(inbox.clone())
            .service(bot);
        bot.oneshot(from_chat(0)).await.unwrap();
        inbox.handle().drain().await;
    };
    measure(|| runtime.block_on(turn)).count_total
}

#[test]
fn a_delta_costs_no_allocation() {
    for streaming in [Streaming::Block, Streaming::Off, Streaming::Edit] {
        // 1,000 deltas and 14,000.
        let [few, many] = [28, 2].map(|size| allocations(streaming, size));
        println!("{streaming:?}: {few}, then {many}");
        assert!(
            few > 100 && many < few + 130,
            "{streaming:?}: {few}, then {many}"
        );
    }
}

/// A waker of a layer's own, such as a shared future's, would take a lock for each delta.
#[tokio::test(start_paused = true)]
async fn a_delta_wakes_its_task_directly() {
    let current = |cx: &mut Context<'_>| Poll::Ready(cx.waker().data().addr());
    let seen = Arc::new(Mutex::new(Vec::new()));
    let wakers = seen.clone();
    let bot = bot(move || {
        let wakers = wakers.clone();
        Reply::new(stream::once(async move {
            // The first wake decides which caller drives the merged call.
            tokio::time::sleep(ms(1)).await;
            let waker = poll_fn(current).await;
            wakers.lock().unwrap().push(waker);
            Ok::<_, Error>(Event::text("ok"))
        }))
    });
    let burst = ["a", "b"].map(|text| bot.clone().oneshot(direct(text)));
    futures::future::try_join_all(burst).await.unwrap();
    let own = poll_fn(current).await;
    assert_eq!(*seen.lock().unwrap(), [own]);
}
