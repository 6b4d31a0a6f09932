//! What the layers hold, counted at the allocator: for each streaming chat, and after a crowd.

mod support;

use std::{ops::Range, time::Duration};

use allocation_counter::measure;
use futures::{StreamExt, stream};
use tokio::{
    runtime::{Builder, Runtime},
    task::JoinSet,
};
use tower::ServiceExt;
use tower_reply::{
    Address, Error, Inbound, Outcome, Reply,
    message::{BoxBot, Event},
};

use self::support::{ANSWER, QUESTION, every_layer};

const REPLY: &str = include_str!("data/reply-100kb.md");

fn main() {
    // `cargo test` passes no `--bench`, and only wants to see that this works.
    let is_trial = !std::env::args().any(|arg| arg == "--bench");
    let at_once = if is_trial { 100 } else { 10_000 };
    println!("| Memory in the layers | Bytes |\n| --- | --- |");
    streaming(at_once);
    crowd(at_once);
}

fn runtime() -> Runtime {
    let mut builder = Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}

fn start(bot: &BoxBot, chats: Range<usize>) -> JoinSet<Result<Outcome, Error>> {
    let message = |chat: usize| {
        Inbound::new(Address::new("bench", format!("{chat:07}")), "ann", QUESTION).with_id("1")
    };
    let calls = chats.map(|chat| bot.clone().oneshot(message(chat)));
    calls.collect()
}

/// 4,000 characters, four at a time, and then silence.
fn unfinished_reply() -> Reply {
    let deltas = stream::unfold(REPLY, async |rest| {
        tokio::task::yield_now().await;
        let (delta, rest) = rest.split_at(rest.char_indices().nth(4)?.0);
        Some((Ok::<_, Error>(Event::text(delta)), rest))
    });
    Reply::new(deltas.take(1_000).chain(stream::pending()))
}

fn streaming(chats: usize) {
    let (runtime, bot) = (runtime(), every_layer(unfinished_reply));
    let held = measure(|| {
        runtime.block_on(async {
            let mut turns = start(&bot, 0..chats);
            tokio::time::sleep(Duration::from_secs(20)).await;
            assert!(turns.try_join_next().is_none(), "a turn has ended");
        });
    });
    let each = held.bytes_max / chats as u64;
    println!("| Each of {chats} chats that stream at once, at the peak | {each} |");
}

fn crowd(at_once: usize) {
    let (runtime, bot) = (runtime(), every_layer(|| Reply::text(ANSWER)));
    let mut level = 0;
    for wave in 1..=100 {
        let chats = (wave - 1) * at_once..wave * at_once;
        let growth = measure(|| {
            let outcomes = runtime.block_on(async { start(&bot, chats).join_all().await });
            let is_answered = |outcome| matches!(outcome, Ok(Outcome::Answered));
            assert!(outcomes.into_iter().all(is_answered));
        });
        level += growth.bytes_current;
        if [10, 25, 50, 100].contains(&wave) {
            let messages = wave * at_once;
            println!("| After {messages} messages from distinct chats | {level} |");
        }
    }
}
