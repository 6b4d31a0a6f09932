//! A session that one run stores, and the next resumes.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tower_reply::{
    BoxError, Inbound,
    channel::{Cursor, Intake},
    store::{MemoryRecords, RecordStore, StoreFuture},
};

use super::{
    message,
    session::{Listening, dispatch, keep_alive},
    success,
};
use crate::support::{FakeHttp, Peer};

const SECOND: Duration = Duration::from_secs(1);

/// Holds the cursor and the messages, and can be away for either.
#[derive(Clone, Default)]
struct Store {
    records: MemoryRecords,
    messages: Arc<Mutex<Vec<Inbound>>>,
    refuses_records: Arc<AtomicBool>,
    refuses_messages: Arc<AtomicBool>,
    writes: Arc<AtomicUsize>,
}

impl Store {
    fn cursor(&self) -> Cursor {
        Cursor::new(self.clone(), "discord")
    }

    fn listen(&self) -> Listening {
        self.listen_with_content(false)
    }

    fn listen_with_content(&self, content: bool) -> Listening {
        let store = self.clone();
        let bot = tower::service_fn(move |message: Inbound| {
            let is_away = store.refuses_messages.load(Relaxed);
            let stored = (!is_away).then(|| store.messages.lock().unwrap().push(message));
            async move { stored.ok_or(BoxError::from("away")) }
        });
        let intake = Intake::new(bot).with_wait(true);
        Listening::with(&FakeHttp::new(success), intake, |discord| {
            let discord = discord.with_message_content(content);
            discord.with_cursor(self.cursor())
        })
    }

    /// What a process that started now would send first.
    async fn introduction(&self) -> Value {
        let mut bot = self.listen();
        let (_peer, introduction) = bot.greet().await;
        bot.task.abort();
        introduction
    }

    fn unless_away<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> StoreFuture<T>,
    ) -> StoreFuture<T> {
        match self.refuses_records.load(Relaxed) {
            true => StoreFuture::new(async { Err("away") }),
            false => call(),
        }
    }
}

impl RecordStore for Store {
    fn get(&self, space: &str, key: &str) -> StoreFuture<Option<Bytes>> {
        self.unless_away(|| self.records.get(space, key))
    }

    fn set(
        &self,
        space: &str,
        key: &str,
        value: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<()> {
        self.writes.fetch_add(1, Relaxed);
        self.unless_away(|| self.records.set(space, key, value, ttl))
    }

    fn compare_and_swap(
        &self,
        space: &str,
        key: &str,
        old: Option<Bytes>,
        new: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<bool> {
        self.records.compare_and_swap(space, key, old, new, ttl)
    }

    fn add(&self, space: &str, key: &str, amount: i64, ttl: Option<Duration>) -> StoreFuture<i64> {
        self.records.add(space, key, amount, ttl)
    }

    fn list(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> StoreFuture<Vec<(String, Bytes)>> {
        self.records.list(space, prefix, after, limit)
    }
}

async fn write(peer: &mut Peer, sequence: u64) {
    dispatch(peer, sequence, "MESSAGE_CREATE", message(json!({}))).await;
}

/// A store with the session `s1` at sequence number 1, and no process.
async fn with_a_session() -> Store {
    let store = Store::default();
    let mut bot = store.listen();
    let _peer = bot.ready().await;
    bot.task.abort();
    store
}

#[tokio::test(start_paused = true)]
async fn the_next_run_resumes_and_knows_who_the_bot_is() {
    let store = Store::default();
    let mut first = store.listen();
    let mut peer = first.ready().await;
    let renamed = json!({ "id": "99", "username": "Renamed" });
    dispatch(&mut peer, 2, "USER_UPDATE", renamed).await;
    keep_alive(&mut peer, 2 * SECOND).await;
    first.task.abort();

    let mut second = store.listen();
    let (mut peer, resume) = second.greet().await;
    assert!(peer.url.starts_with("http://127.0.0.1:3/"));
    assert_eq!(
        (&resume["d"]["session_id"], &resume["d"]["seq"]),
        (&json!("s1"), &json!(2))
    );
    let own = message(json!({ "author": { "id": "99" } }));
    let mention = message(json!({ "content": "<@99> hi", "mentions": [{ "id": "99" }] }));
    dispatch(&mut peer, 3, "MESSAGE_CREATE", own).await;
    dispatch(&mut peer, 4, "MESSAGE_CREATE", mention).await;
    dispatch(&mut peer, 5, "RESUMED", json!(null)).await;
    let messages = store.messages.lock().unwrap();
    assert_eq!(
        Vec::from_iter(messages.iter().map(Inbound::text)),
        ["@Renamed hi"]
    );
    assert_eq!(second.health.problem(), None);
}

#[tokio::test(start_paused = true)]
async fn neither_the_stored_position_nor_a_heartbeat_passes_a_message_that_is_not_stored() {
    let store = Store::default();
    let mut bot = store.listen();
    let mut peer = bot.ready().await;
    write(&mut peer, 2).await;
    store.refuses_messages.store(true, Relaxed);
    write(&mut peer, 3).await;
    dispatch(&mut peer, 4, "TYPING_START", json!({})).await;
    write(&mut peer, 5).await;
    keep_alive(&mut peer, 100 * SECOND).await;
    assert_eq!(peer.next().await, Ok(json!({ "op": 1, "d": 2 })));
    peer.send(json!({ "op": 11 })).await;
    assert_eq!(store.introduction().await["d"]["seq"], 2);

    store.refuses_messages.store(false, Relaxed);
    keep_alive(&mut peer, 10 * SECOND).await;
    assert_eq!(store.messages.lock().unwrap().len(), 3);
    assert_eq!(store.introduction().await["d"]["seq"], 5);
}

#[tokio::test(start_paused = true)]
async fn a_message_of_a_voided_session_does_not_place_the_next_one() {
    let store = Store::default();
    let mut bot = store.listen();
    let mut peer = bot.ready().await;
    store.refuses_messages.store(true, Relaxed);
    dispatch(&mut peer, 50, "TYPING_START", json!({})).await;
    write(&mut peer, 51).await;
    peer.close(4009).await;
    let mut peer = bot.ready().await;
    write(&mut peer, 2).await;
    keep_alive(&mut peer, 5 * SECOND).await;
    assert_eq!(store.introduction().await["d"]["seq"], 1);
}

#[tokio::test(start_paused = true)]
async fn a_position_is_written_once_a_second_and_again_after_the_stores_absence() {
    let store = Store::default();
    let mut bot = store.listen();
    let mut peer = bot.ready().await;
    store.refuses_records.store(true, Relaxed);
    for sequence in 2..=2_000 {
        dispatch(&mut peer, sequence, "TYPING_START", json!({})).await;
    }
    assert!(store.writes.load(Relaxed) <= 5);
    keep_alive(&mut peer, 10 * SECOND).await;
    store.refuses_records.store(false, Relaxed);
    keep_alive(&mut peer, 2 * SECOND).await;
    let writes = store.writes.load(Relaxed);
    keep_alive(&mut peer, 600 * SECOND).await;
    assert_eq!(store.writes.load(Relaxed), writes);
    assert_eq!(store.introduction().await["d"]["seq"], 2_000);
}

#[tokio::test(start_paused = true)]
async fn a_run_waits_for_the_store_and_does_not_start_a_new_session() {
    let store = with_a_session().await;
    store.refuses_records.store(true, Relaxed);
    let mut bot = store.listen();
    assert!(timeout(60 * SECOND, bot.sockets.accept()).await.is_err());
    assert!(bot.health.problem().unwrap().contains("could not be read"));
    store.refuses_records.store(false, Relaxed);
    assert_eq!(bot.greet().await.1["op"], 6);
}

#[tokio::test(start_paused = true)]
async fn a_stored_session_that_is_of_no_use_gives_way_to_a_new_one() {
    let store = with_a_session().await;
    assert_eq!(store.listen_with_content(true).greet().await.1["op"], 2);

    let store = with_a_session().await;
    store.cursor().save(Some("damaged".into())).await.unwrap();
    assert_eq!(store.introduction().await["op"], 2);

    let store = with_a_session().await;
    let mut bot = store.listen();
    let (mut peer, _) = bot.greet().await;
    peer.send(json!({ "op": 9, "d": false })).await;
    sleep(2 * SECOND).await;
    assert_eq!(store.cursor().load().await.unwrap(), None);
    assert_eq!(bot.greet().await.1["op"], 2);

    let mut bot = with_a_session().await.listen();
    for _ in 0..8 {
        assert_eq!(bot.greet().await.1["op"], 6);
    }
    assert_eq!(bot.greet().await.1["op"], 2);
}
