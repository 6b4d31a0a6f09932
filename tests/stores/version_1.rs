//! A file that the first release wrote, stopped in the middle of its work. Every release must go on
//! from it, and from the same state on a server, so the file is never made anew.
//!
//! The library wrote it, so it has what the program does not store, such as an image in a reply.
//! `tests/program/upgrading.rs` has the stores that the released program left.

use std::{fs, path::PathBuf, time::SystemTime};

use futures::future::join_all;
use rusqlite::types::ValueRef;
use tower::{Layer, ServiceExt};
use tower_reply::{
    BoxError, InboxLayer, Outcome, Prompt,
    dedupe::{ClaimStatus, DedupeStore},
    failover::{FailoverLayer, Grant, HealthStore, OAuth, Profile, ProfileState, RefreshToken},
    inbox::InboxStore,
    message::{Action, Attachment, ModelRef, Part, Think},
    session::{SaveTerms, SessionStore},
    store::{RecordStore, redis::RedisStore, sqlite::SqliteStore},
    testing::{RecordingSink, ScriptedModel},
};

use crate::support::*;

/// Each row of each query is a command. Together they lay the file out as the first release's keys.
const AS_KEYS: &str = "
    SELECT 'SET', 'last-id', seq FROM sqlite_sequence;
    SELECT 'HSET', 'inboxes', name, entries FROM inboxes;
    SELECT 'HSET', 'entry:' || id, 'inbox', inbox, 'chat', chat, 'at', stored_at,
        'message', message, 'progress', progress FROM entries;
    SELECT 'ZADD', 'in:3:bot:chat:' || chat, id, id FROM entries;
    SELECT 'ZADD', 'in:3:bot:due', 0, chat FROM chats;
    SELECT 'HSET', 'in:3:bot:lease:' || chat, 'holder', 1, 'token', 2 FROM chats;
    SELECT 'SET', 'in:3:bot:seen:' || key, '' FROM seen;
    SELECT 'HSET', 'dead:' || id, 'inbox', inbox, 'chat', chat, 'at', buried_at, 'reason', reason,
        'message', message, 'progress', progress FROM dead_letters;
    SELECT 'ZADD', 'dead-ids', id, id FROM dead_letters;
    SELECT 'ZADD', 'dead-ends', expires_at, id FROM dead_letters;
    SELECT 'HSET', 'session:' || name, 'revision', revision, 'state', state FROM sessions;
    SELECT 'HSET', 'health:' || key, 'version', version, 'record', record FROM health";

fn copy_of_the_file() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    fs::write(&path, include_bytes!("fixtures/version-1.db")).unwrap();
    (folder, path)
}

#[tokio::test]
async fn the_file_is_taken_up() {
    let (_folder, path) = copy_of_the_file();
    let store = SqliteStore::open(path).await.unwrap();
    take_up_keys_session_backlog_and_dead_letter(store.clone()).await;
    take_up_cooldown_and_rotated_tokens(store).await;
}

fn server_with_the_keys() -> RedisServer {
    let ((_folder, path), server) = (copy_of_the_file(), RedisServer::start(&[]));
    let file = rusqlite::Connection::open(path).unwrap();
    let mut client = redis::Client::open(server.url()).unwrap();
    for query in AS_KEYS.split(';') {
        let mut query = file.prepare(query).unwrap();
        let columns = query.column_count();
        let mut rows = query.query([]).unwrap();
        while let Some(row) = rows.next().unwrap() {
            let word = |column| match row.get_ref_unwrap(column) {
                ValueRef::Integer(number) => number.to_string().into_bytes(),
                other => other.as_bytes().unwrap().to_vec(),
            };
            let mut words: Vec<Vec<u8>> = (0..columns).map(word).collect();
            words[1] = [&b"tower-reply:v1:"[..], &words[1]].concat();
            redis::Cmd::new().arg(words).exec(&mut client).unwrap();
        }
    }
    server
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn the_keys_are_taken_up() {
    let server = server_with_the_keys();
    let store = RedisStore::new(&server.url()).unwrap();
    take_up_keys_session_backlog_and_dead_letter(store.clone()).await;
    take_up_cooldown_and_rotated_tokens(store).await;
}

/// A session takes the new format when it is next saved.
async fn migrate_the_session(store: &impl SessionStore) {
    let key = chat().into();
    let state = store.load(&key).await.unwrap().unwrap();
    assert!(state.stamp().is_none());
    assert!(store.save(&key, state, SaveTerms::new(2)).await.unwrap());
    assert!(store.load(&key).await.unwrap().unwrap().stamp().is_some());
}

/// A crash leaves the file as it was, and some start of the log.
#[tokio::test]
async fn a_crash_at_any_step_of_the_files_migration_loses_nothing() {
    const LOG_HEADER: usize = 32;
    const FRAME: usize = 24 + 4_096;
    let (_folder, path) = copy_of_the_file();
    // A reader keeps the log from being moved into the file.
    let reader = rusqlite::Connection::open(&path).unwrap();
    let read = "PRAGMA journal_mode = WAL; BEGIN; SELECT count(*) FROM sessions";
    reader.execute_batch(read).unwrap();
    let store = SqliteStore::open(&path).await.unwrap();
    migrate_the_session(&store).await;
    let [file, log] = ["db", "db-wal"].map(|it| fs::read(path.with_extension(it)).unwrap());

    let frames = (LOG_HEADER..log.len()).step_by(FRAME);
    let commits = frames.filter(|start| log[start + 4..start + 8] != [0; 4]);
    let cuts: Vec<_> = commits.flat_map(|at| [at + 99, at + FRAME]).collect();
    assert!(cuts.len() >= 6, "the schema, the rebuild and the session");
    let recover = async |cut: usize| {
        let (_folder, path) = copy_of_the_file();
        fs::write(&path, &file).unwrap();
        fs::write(path.with_extension("db-wal"), &log[..cut]).unwrap();
        let store = SqliteStore::open(path).await.unwrap();
        let session = SessionStore::load(&store, &chat().into()).await.unwrap();
        assert_eq!(session.unwrap().stamp().is_some(), cut == log.len());
        take_up_keys_session_backlog_and_dead_letter(store.clone()).await;
        take_up_cooldown_and_rotated_tokens(store).await;
    };
    join_all(cuts.into_iter().map(recover)).await;
}

/// A crash leaves some start of the append-only file. A client that crashes leaves all or none of
/// a request, which are two of the same cuts.
#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_crash_at_any_step_of_the_servers_migration_loses_nothing() {
    let log_of = |server: &RedisServer| {
        let mut client = redis::Client::open(server.url()).unwrap();
        let folder = redis::cmd("CONFIG").arg(&["GET", "dir"]).query(&mut client);
        let (_, folder): (String, String) = folder.unwrap();
        PathBuf::from(folder).join("appendonlydir/appendonly.aof.1.incr.aof")
    };
    let server = server_with_the_keys();
    let start = fs::read(log_of(&server)).unwrap().len();
    migrate_the_session(&RedisStore::new(&server.url()).unwrap()).await;
    let log = fs::read(log_of(&server)).unwrap();

    let recover = async |cut: usize| {
        let mut server = RedisServer::start(&[]);
        let file = log_of(&server);
        server.kill();
        fs::write(file, &log[..cut]).unwrap();
        server.restart();
        let store = RedisStore::new(&server.url()).unwrap();
        let session = SessionStore::load(&store, &chat().into()).await.unwrap();
        assert_eq!(session.unwrap().stamp().is_some(), cut == log.len());
        take_up_keys_session_backlog_and_dead_letter(store.clone()).await;
        take_up_cooldown_and_rotated_tokens(store).await;
    };
    for sixths in 1..=6 {
        recover(start + (log.len() - start) * sixths / 6).await;
    }
}

#[tokio::test]
async fn a_session_is_read_from_a_file_that_is_not_migrated() {
    let (_folder, path) = copy_of_the_file();
    let store = SqliteStore::open_read_only(path).await.unwrap();
    let session = SessionStore::load(&store, &chat().into()).await.unwrap();
    assert_eq!(session.unwrap().messages().count(), 2);
}

#[tokio::test]
async fn dedupe_keys_in_the_file_keep_their_meaning() {
    let (_folder, path) = copy_of_the_file();
    let file = rusqlite::Connection::open(&path).unwrap();
    let keys = "INSERT INTO dedupe VALUES (x'61FF', 1, 9e12), (x'62FF', 0, 9e12)";
    file.execute(keys, []).unwrap();
    // No process of version 1 can still be there, so its claims end at once.
    let store = SqliteStore::open(path).await.unwrap();
    take_up_dedupe_keys(store, ClaimStatus::Granted).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn dedupe_keys_on_the_server_keep_their_meaning() {
    let server = RedisServer::start(&[]);
    for (key, state) in [("a", "committed"), ("b", "claimed")] {
        let set = format!(r#"SET "tower-reply:v1:dedupe:{key}\xff" {state} EX 1200"#);
        assert_eq!(server.command(&set), "+OK");
    }
    take_up_dedupe_keys(RedisStore::new(&server.url()).unwrap(), ClaimStatus::Taken).await;
    let left = server.command(r#"TTL "tower-reply:v1:dedupe:b\xff""#);
    assert!((1..=20).contains(&left[1..].parse::<i64>().unwrap()));
}

async fn take_up_dedupe_keys(store: impl DedupeStore + RecordStore, claimed: ClaimStatus) {
    for (key, expected) in [("a", ClaimStatus::Committed), ("b", claimed)] {
        let status = store.claim(&key.into(), 1, secs(20), secs(1_200)).await;
        assert_eq!(status.unwrap(), expected);
    }
    assert_eq!(store.add("new", "counter", 2, None).await.unwrap(), 2);
}

async fn take_up_keys_session_backlog_and_dead_letter(
    store: impl InboxStore + SessionStore + Clone,
) {
    let (model, sink) = (ScriptedModel::always("new"), RecordingSink::new());
    let inbox = InboxLayer::new(store.clone(), "bot");
    let bot = World::new(&model, &sink).stack(inbox.clone(), store.clone());
    let outcome = bot.clone().oneshot(message("What is this?")).await;
    assert_eq!(outcome.unwrap(), Outcome::Duplicate);
    bot.clone().oneshot(message("And now?")).await.unwrap();
    inbox.handle().drain().await;

    let sent = sink.sent().into_iter().map(|record| record.outbound);
    let rest: Vec<_> = sent.filter(|it| it.address().chat() == "half").collect();
    let texts: Vec<_> = rest.iter().map(|piece| piece.text()).collect();
    assert_eq!(texts, [Some("<b>two</b>"), Some("three"), None]);
    let key = rest[0].idempotency_key().to_string();
    assert_eq!(key, "79942372-1fd8-7aac-8fcd-22a57d6ed45e");
    let image = Attachment::image("image/png", &b"PNG"[..]);
    assert_eq!(rest[2].action(), &Action::Attachment(image.clone()));

    let mut prompts = model.prompts();
    prompts.sort_by_key(|prompt| prompt.messages().len());
    let [waiting, talk] = &prompts[..] else {
        panic!("{prompts:?}")
    };
    assert_eq!(waiting.address().unwrap().to_string(), "test@42:group#5");
    assert!(waiting.last_user_text().contains("waiting"));
    let history: Vec<_> = talk.messages().iter().map(|it| it.text()).collect();
    assert_eq!(history, ["What is this?", "A cat.", "And now?"]);
    assert_eq!(talk.messages()[0].parts()[1], Part::Image(image));
    assert_eq!(talk.think(), Some(Think::High));

    assert!(store.backlog().await.unwrap().entries.is_empty());
    let letter = store.dead_letters(0, 9).await.unwrap().remove(0);
    assert_eq!(letter.reason, "no model answered");
    assert_eq!(letter.to_inbound().unwrap().text(), "doomed");
}

async fn take_up_cooldown_and_rotated_tokens(store: impl HealthStore) {
    let refresher = tower::service_fn(|token: RefreshToken| async move {
        Ok::<_, BoxError>(Grant::new(format!("from {}", token.expose())))
    });
    let profiles = [
        Profile::oauth("me", OAuth::new("first-refresh", refresher)).with_provider("main"),
        Profile::api_key("key", "sk-example").with_provider("other"),
    ];
    // Its access token is due for a refresh by then, and its cooldown is not over.
    let failover = FailoverLayer::new(profiles)
        .with_model(ModelRef::new("main", "m"))
        .with_wall_clock(SystemTime::UNIX_EPOCH + secs(4_951_791_700))
        .with_store(store);
    failover.handle().sync().await.unwrap();
    assert_eq!(failover.handle().snapshot()[1].state, ProfileState::Cooling);

    let model = ScriptedModel::always("ok");
    let reply = failover.layer(model.clone()).oneshot(Prompt::user("hi"));
    reply.await.unwrap().into_text().await.unwrap();
    let prompt = model.prompts().remove(0);
    let credential = prompt.target().unwrap().credential().expose();
    assert_eq!(credential, "from rotated-refresh");
}
