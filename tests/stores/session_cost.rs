//! A turn writes what it adds to its session, and a large session holds up nothing else.

use std::{fs, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, copy},
    net::{TcpListener, TcpStream},
    sync::Notify,
};
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, Inbound, SessionLayer,
    message::{Attachment, Part},
    session::{SaveTerms, SessionKey, SessionState, SessionStore},
    store::{RecordStore, redis::RedisStore, sqlite::SqliteStore},
    testing::ScriptedModel,
};

use crate::support::{RedisServer, chat, secs};

const PHOTO: usize = 200_000;

fn photo(seed: u8) -> Attachment {
    Attachment::image("image/jpeg", vec![seed; PHOTO])
}

/// A summary and 100 exchanges, of which 30 have a photo, as version 1 stored them.
fn long_chat() -> Vec<u8> {
    let exchange = |number: u8| {
        let mut question = vec![json!({ "text": format!("{number:>100}") })];
        if number < 30 {
            let source = json!({ "base64": BASE64_STANDARD.encode(vec![number; PHOTO]) });
            let image = json!({ "kind": "image", "source": source, "media_type": "image/jpeg" });
            question.push(json!({ "image": image }));
        }
        json!({ "question": question, "answer": [{ "text": "a".repeat(600) }] })
    };
    let exchanges: Vec<_> = (0..100).map(exchange).collect();
    let session = json!({ "v1": {
        "revision": 100, "summary": "s".repeat(16_000), "exchanges": exchanges,
        "settings": {}, "compactions": 1, "resets": 0,
    }});
    session.to_string().into()
}

async fn store_long_chat(store: &impl SessionStore) {
    let state = SessionState::from_bytes(&long_chat()).unwrap();
    let saved = store.save(&chat().into(), state, SaveTerms::new(0));
    assert!(saved.await.unwrap());
}

/// `written` gives the bytes that have reached the store so far.
async fn a_turn_writes_what_it_adds(store: impl SessionStore + Clone, written: impl Fn() -> u64) {
    store_long_chat(&store).await;
    let model = ScriptedModel::always("a".repeat(600));
    let layer = SessionLayer::default().with_max_exchanges(200);
    let session = layer.with_store(store.clone()).layer(model);
    let cost_of = async |message: Inbound| {
        let before = written();
        let reply = session.clone().oneshot(message).await.unwrap();
        reply.into_text().await.unwrap();
        written() - before
    };
    let question = |address| Inbound::new(address, "ann", "q".repeat(100));

    // Several turns, since some of them split a page.
    let (mut new, mut long) = (0, 0);
    for number in 0..10 {
        new += cost_of(question(Address::new("new", number.to_string()))).await;
        long += cost_of(question(chat())).await;
    }
    println!("a turn: {} bytes, in a new chat {}", long / 10, new / 10);
    assert!(new > 7_000 && long < 2 * new, "{long} against {new}");

    let known = cost_of(question(chat()).with_attachment(photo(7))).await;
    let other = cost_of(question(chat()).with_attachment(photo(99))).await;
    let size = PHOTO as u64;
    assert!(known < size / 3, "a photo is stored once: {known}");
    assert!((size..size * 5 / 2).contains(&other), "{other}");

    let state = store.load(&chat().into()).await.unwrap().unwrap();
    let parts = state.messages().flat_map(|it| it.parts().to_vec());
    let photos = parts.filter(|part| matches!(part, Part::Image(_)));
    assert!(photos.eq((0..30).chain([7, 99]).map(photo).map(Part::Image)));
    assert_eq!(state.messages().count(), 1 + 2 * 112);
}

#[tokio::test]
async fn a_turn_writes_what_it_adds_to_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    // Every write goes to the log, and a reader keeps that from being emptied.
    let reader = rusqlite::Connection::open(&path).unwrap();
    let read = "BEGIN; SELECT count(*) FROM sessions";
    reader.execute_batch(read).unwrap();
    let log = path.with_extension("db-wal");
    a_turn_writes_what_it_adds(store, || fs::metadata(&log).unwrap().len()).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_turn_writes_what_it_adds_to_the_server() {
    let server = RedisServer::start(&[]);
    let written = || {
        let mut client = redis::Client::open(server.url()).unwrap();
        let info: redis::InfoDict = redis::cmd("INFO").query(&mut client).unwrap();
        let figures = ["total_net_input_bytes", "aof_current_size"];
        figures.map(|it| info.get::<u64>(it).unwrap()).iter().sum()
    };
    a_turn_writes_what_it_adds(RedisStore::new(&server.url()).unwrap(), written).await;
}

#[test]
fn a_large_session_is_neither_decoded_nor_encoded_on_the_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = runtime.block_on(SqliteStore::open(&path)).unwrap();
    let key = SessionKey::from(chat());
    let insert =
        "INSERT INTO sessions (name, revision, expires_at, state) VALUES (?, 100, 9e15, ?)";
    let file = rusqlite::Connection::open(path).unwrap();
    file.execute(insert, (key.to_name(), long_chat())).unwrap();

    // It counts this thread alone. The first round reads version 1, and the second the parts.
    let allocated = allocation_counter::measure(|| {
        runtime.block_on(async {
            for _ in 0..2 {
                let state = store.load(&key).await.unwrap().unwrap();
                assert!(state.size() > 30 * PHOTO);
                assert!(store.save(&key, state, SaveTerms::new(100)).await.unwrap());
            }
        })
    });
    assert!(allocated.bytes_total < 20_000, "{allocated:?}");
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_large_session_on_its_way_holds_up_no_other_request() {
    let server = RedisServer::start(&[]);
    store_long_chat(&RedisStore::new(&server.url()).unwrap()).await;

    // A network on which each connection stalls after a megabyte of answers.
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let store = RedisStore::new(&format!("redis://{}", listener.local_addr().unwrap())).unwrap();
    let (address, stalled) = (
        server.url().replace("redis://", ""),
        Arc::new(Notify::new()),
    );
    let on_stall = stalled.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut server = TcpStream::connect(&address).await.unwrap();
            let on_stall = on_stall.clone();
            tokio::spawn(async move {
                let (mut requests, mut to_client) = client.split();
                let (answers, mut to_server) = server.split();
                let answer = async {
                    let _ = copy(&mut answers.take(1 << 20), &mut to_client).await;
                    on_stall.notify_one();
                };
                let _ = tokio::join!(copy(&mut requests, &mut to_server), answer);
            });
        }
    });

    let _load = tokio::spawn(SessionStore::load(&store, &chat().into()));
    let stall = tokio::time::timeout(secs(60), stalled.notified());
    stall.await.unwrap();
    assert_eq!(store.add("n", "k", 1, None).await.unwrap(), 1);
    let small = SessionStore::load(&store, &Address::new("new", "1").into());
    assert!(small.await.unwrap().is_none());
}
