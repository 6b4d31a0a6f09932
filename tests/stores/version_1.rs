//! A file that the first release wrote, stopped in the middle of its work. Every release must go on
//! from it, and from the same state on a server, so the file is never made anew.

use std::{path::PathBuf, time::SystemTime};

use rusqlite::types::ValueRef;
use tower::{Layer, ServiceExt};
use tower_reply::{
    BoxError, InboxLayer, Outcome, Prompt,
    dedupe::{ClaimStatus, DedupeStore},
    failover::{FailoverLayer, Grant, HealthStore, OAuth, Profile, ProfileState, RefreshToken},
    inbox::InboxStore,
    message::{Action, Attachment, ModelRef, Part, Think},
    session::SessionStore,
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
    std::fs::write(&path, include_bytes!("fixtures/version-1.db")).unwrap();
    (folder, path)
}

#[tokio::test]
async fn the_file_is_taken_up() {
    let (_folder, path) = copy_of_the_file();
    let store = SqliteStore::open(path).await.unwrap();
    take_up_keys_session_backlog_and_dead_letter(store.clone()).await;
    take_up_cooldown_and_rotated_tokens(store).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn the_keys_are_taken_up() {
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
    let store = RedisStore::new(&server.url()).unwrap();
    take_up_keys_session_backlog_and_dead_letter(store.clone()).await;
    take_up_cooldown_and_rotated_tokens(store).await;
}

#[tokio::test]
async fn dedupe_keys_in_the_file_keep_their_meaning() {
    let (_folder, path) = copy_of_the_file();
    let file = rusqlite::Connection::open(&path).unwrap();
    let keys = "INSERT INTO dedupe VALUES (x'61FF', 1, 9e12), (x'62FF', 0, 9e12)";
    file.execute(keys, []).unwrap();
    // A process of version 1 is still there. Without one, its claims end at once.
    let presence = std::fs::File::create(path.with_extension("db-lock")).unwrap();
    presence.lock_shared().unwrap();

    take_up_dedupe_keys(SqliteStore::open(path).await.unwrap()).await;
    let left = "SELECT expires_at / 1000 - unixepoch() FROM dedupe WHERE key = x'62FF'";
    assert!(
        file.query_row(left, [], |row| row.get::<_, i64>(0))
            .unwrap()
            <= 20
    );
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn dedupe_keys_on_the_server_keep_their_meaning() {
    let server = RedisServer::start(&[]);
    for (key, state) in [("a", "committed"), ("b", "claimed")] {
        let set = format!(r#"SET "tower-reply:v1:dedupe:{key}\xff" {state} EX 1200"#);
        assert_eq!(server.command(&set), "+OK");
    }
    take_up_dedupe_keys(RedisStore::new(&server.url()).unwrap()).await;
    let left = server.command(r#"TTL "tower-reply:v1:dedupe:b\xff""#);
    assert!((1..=20).contains(&left[1..].parse::<i64>().unwrap()));
}

async fn take_up_dedupe_keys(store: impl DedupeStore + RecordStore) {
    for (key, expected) in [("a", ClaimStatus::Committed), ("b", ClaimStatus::Taken)] {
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
