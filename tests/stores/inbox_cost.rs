//! What an inbox writes follows the work that it does.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::future::{pending, try_join_all};
use rusqlite::Connection;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    Address, ChunkLayer, Error, Inbound, InboxLayer,
    chunker::ChunkOptions,
    inbox::{InboxStore, MemoryInbox},
    markup::Format,
    message::{Attachment, Overloaded},
    session::MemorySessions,
    store::{redis::RedisStore, sqlite::SqliteStore},
    testing::{RecordingSink, Script, ScriptedModel},
};

use crate::support::*;

const SIZES: [usize; 2] = [100_000, 1_000_000];

/// Its model writes about `size` bytes, in paragraphs of 1,000.
fn world_with_reply(size: usize, sink: &RecordingSink) -> World {
    let paragraph = |number| format!("p{number:04} {}end\n\n", "word ".repeat(198));
    let model = ScriptedModel::always(Script::new().deltas((0..size / 1_000).map(paragraph)));
    let mut world = World::new(&model, sink);
    let options = ChunkOptions::default().with_max_chars(2_500);
    let format = Format::markdown().with_max_messages(usize::MAX);
    world.chunk = ChunkLayer::new(format).with_options(options);
    world
}

fn assert_whole(size: usize, sink: &RecordingSink) {
    let text = sink.texts().join("\n");
    let numbers = text
        .split('p')
        .skip(1)
        .map(|rest| rest[..4].parse::<usize>().unwrap());
    assert!(numbers.eq(0..size / 1_000));
}

fn assert_linear([small, large]: [usize; 2]) {
    println!("{small} and {large} bytes");
    assert!(small >= SIZES[0] && large <= 12 * small, "{small} {large}");
}

#[tokio::test(start_paused = true)]
async fn ten_times_the_reply_writes_at_most_twelve_times_the_bytes() {
    let platforms: [fn(usize) -> RecordingSink; 3] = [
        |_| RecordingSink::new(),
        |_| RecordingSink::new().with_latency(secs(2)),
        // A request fails for each 50 KB.
        |size| {
            let failing = (1..=size / 50_000).map(|number| size / 5_000 + number * 10);
            failing.fold(RecordingSink::new(), |sink, it| {
                sink.with_failure(it, unreachable())
            })
        },
    ];
    for platform in platforms {
        let mut written = [0; 2];
        for (size, written) in SIZES.into_iter().zip(&mut written) {
            let sink = platform(size);
            let mut world = world_with_reply(size, &sink);
            world.tune = |inbox| inbox.with_poll_interval(secs(5));
            let process = world.start();
            process.say("a").await;
            world.settle().await;
            assert_whole(size, &sink);
            *written = process.link.traffic().bytes;
            assert!(*written < 5 * size, "{written}");
        }
        assert_linear(written);
    }
}

async fn answer(store: impl InboxStore, size: usize, question: Inbound) {
    let (sink, inbox) = (RecordingSink::new(), InboxLayer::new(store, "bot"));
    let bot = world_with_reply(size, &sink).stack(inbox.clone(), MemorySessions::default());
    bot.clone().oneshot(question).await.unwrap();
    inbox.handle().drain().await;
    assert_whole(size, &sink);
}

/// A read that stays open keeps all that is written in the log.
async fn written_to_sqlite(size: usize, question: Inbound) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    store.checkpoint().await.unwrap();
    let reader = Connection::open(&path).unwrap();
    reader
        .execute_batch("BEGIN; SELECT count(*) FROM entries")
        .unwrap();
    answer(store.clone(), size, question).await;
    std::fs::metadata(path.with_extension("db-wal"))
        .unwrap()
        .len() as usize
}

#[tokio::test]
async fn sqlite_writes_in_step_with_the_reply_and_does_not_write_its_message_again() {
    let small = written_to_sqlite(SIZES[0], message("a")).await;
    assert_linear([small, written_to_sqlite(SIZES[1], message("a")).await]);

    // In base64 it is stored once, and overwritten once.
    let photo = Attachment::image("image/png", vec![7; 1_000_000]);
    let with_photo = written_to_sqlite(SIZES[0], message("a").with_attachment(photo)).await;
    assert!(with_photo < small + 4_000_000, "{small} {with_photo}");
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn redis_writes_in_step_with_the_reply() {
    let mut written = [0; 2];
    for (size, written) in SIZES.into_iter().zip(&mut written) {
        let server = RedisServer::start(&[]);
        answer(RedisStore::new(&server.url()).unwrap(), size, message("a")).await;
        let mut client = redis::Client::open(server.url()).unwrap();
        let info = redis::cmd("INFO").query::<redis::InfoDict>(&mut client);
        *written = info.unwrap().get("aof_current_size").unwrap();
    }
    assert_linear(written);
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_is_written_once_however_often_its_message_is_tried() {
    let (link, calls) = (
        Flaky::new(&MemoryInbox::default(), 0),
        Arc::new(AtomicUsize::new(0)),
    );
    let counter = calls.clone();
    let inner = service_fn(move |message: Inbound| {
        counter.fetch_add(1, SeqCst);
        async move {
            message
                .turn()
                .save_checkpoint("big", vec![1; 300_000])
                .await?;
            Err::<(), _>(Error::new(Overloaded::new("the tool", 1)))
        }
    });
    let bot = InboxLayer::new(link.clone(), "bot").layer(inner);
    bot.clone().oneshot(message("a")).await.unwrap();
    sleep(secs(10)).await;
    assert!(calls.load(SeqCst) > 10);
    let written = link.traffic().bytes;
    assert!((400_000..410_000).contains(&written), "{written}");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_repeated_after_a_lost_answer_adds_nothing() {
    for seed in 0..10 {
        let sink = down_for(20..=20);
        let world = world_with_reply(SIZES[0], &sink);
        let process = world.start_with(Flaky::new(&world.store, seed), world.sessions.clone());
        process.say("a").await;
        process.link.fail(0.2);
        world.settle().await;
        assert_whole(SIZES[0], &sink);
    }
}

#[tokio::test(start_paused = true)]
async fn thousands_of_waiting_chats_cost_as_much_as_one() {
    for chats in [1, 5_600] {
        let link = Flaky::new(&MemoryInbox::default(), 0);
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = calls.clone();
        let waits = service_fn(move |_| {
            counter.fetch_add(1, SeqCst);
            pending::<Result<(), Error>>()
        });
        let bot = InboxLayer::new(link.clone(), "bot").layer(waits);
        let post = |chat: usize| {
            let name = chat.to_string();
            let message = Inbound::new(Address::new("test", &name), &*name, "hi");
            bot.clone().oneshot(message)
        };
        try_join_all((0..chats).map(post)).await.unwrap();
        sleep(Duration::from_millis(500)).await;
        link.traffic();

        sleep(secs(60)).await;
        let traffic = link.traffic();
        assert_eq!((traffic.writes, traffic.reads), (0, 0));
        assert!((15..=22).contains(&traffic.upkeep), "{traffic:?}");
        assert_eq!(calls.load(SeqCst), chats);
    }
}

/// While the only blocking thread is busy, whatever needs it waits.
#[test]
fn what_is_large_is_encoded_and_decoded_off_the_runtime() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().max_blocking_threads(1).build();
    runtime.unwrap().block_on(async {
        let (done, mut answers) = tokio::sync::mpsc::unbounded_channel();
        let inner = service_fn(move |message: Inbound| {
            let (done, name) = (done.clone(), message.address().chat().to_owned());
            async move {
                let size = if name == "progress" { 100_000 } else { 10 };
                message.turn().save_checkpoint("a", vec![1; size]).await?;
                done.send(name).map_err(Error::new)
            }
        });
        let in_chat =
            |name: &str, size| Inbound::new(Address::new("test", name), "ann", "a".repeat(size));
        let store = MemoryInbox::default();
        let earlier = InboxLayer::new(store.clone(), "bot");
        earlier.handle().stop_starting_turns();
        let never = service_fn(|_| pending::<Result<(), Error>>());
        let stores = earlier.layer(never);
        stores.oneshot(in_chat("read", 100_000)).await.unwrap();
        earlier.handle().drain().await;

        let (free, busy) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || busy.recv());
        let bot = InboxLayer::new(store, "bot").layer(inner);
        let large = tokio::spawn(bot.clone().oneshot(in_chat("message", 100_000)));
        for name in ["progress", "small"] {
            bot.clone().oneshot(in_chat(name, 1)).await.unwrap();
        }
        assert_eq!(answers.recv().await.unwrap(), "small");
        sleep(Duration::from_millis(100)).await;
        assert!(answers.is_empty() && !large.is_finished());

        drop(free);
        let mut rest = Vec::new();
        while rest.len() < 3 {
            rest.extend(answers.recv().await);
        }
        rest.sort();
        assert_eq!(rest, ["message", "progress", "read"]);
    });
}
