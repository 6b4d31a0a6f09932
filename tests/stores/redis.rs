//! What only a server can go through.

use tower_reply::{
    dedupe::{ClaimStatus, DedupeStore},
    inbox::{Change, InboxStore, Insertion, LeaseUpdate, NewEntry},
    store::{RecordStore, StoreError, redis::RedisStore},
};

use crate::support::{RedisServer, secs};

fn entry(key: u64) -> NewEntry {
    NewEntry::new("a", "text").with_key(key.into(), secs(60))
}

#[test]
fn a_bad_url_is_refused_without_being_shown() {
    for url in [
        "redis://:hunter2@",
        "redis://:hunter2@host:port",
        "http://:hunter2@host",
        "redis://:hunter2@host/x",
        "redis+sentinel://:hunter2@host",
        "redis+sentinel://:hunter2@host/",
        "redis+sentinel://:hunter2@one,,two/main",
        "redis+sentinel://:hunter2@one,two:port/main",
        "redis+sentinel://:hunter2@host/main/x",
        "redis+sentinel://:hunter2@host/main#insecure",
        "redis+sentinel://me:1/hunter2@host",
        "redis+sentinel://host/main?sentinel_pasword=hunter2",
        "http+sentinel://:hunter2@host/main",
    ] {
        let error = RedisStore::new(url).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
    for url in [
        "rediss://me:hunter2@127.0.0.1:1/2",
        "rediss+sentinel://me:hunter2@127.0.0.1:1,[::1]/main/2?sentinel_password=hunter2",
        "VALKEY+Sentinel://127.0.0.1/main",
    ] {
        let store = RedisStore::new(url).unwrap();
        assert!(!format!("{store:?}").contains("hunter2"));
    }
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn it_fails_while_the_server_is_away_and_then_finds_all_that_was_acknowledged() {
    let mut server = RedisServer::start(&[]);
    let store = RedisStore::new(&server.url()).unwrap();
    store.insert("bot", entry(1), 9).await.unwrap();
    let lease = store
        .acquire("bot", 1, 1, secs(60), 9)
        .await
        .unwrap()
        .remove(0);

    server.kill();
    for _ in 0..2 {
        let error = store.insert("bot", entry(2), 9).await.unwrap_err();
        assert!(error.find::<StoreError>().is_some(), "{error:#}");
    }
    server.restart();
    assert_eq!(
        store.insert("bot", entry(1), 9).await.unwrap(),
        Insertion::Duplicate
    );
    assert_eq!(store.read(&lease, 0, 9).await.unwrap().len(), 1);
    assert!(
        store
            .write(&lease, vec![], LeaseUpdate::Keep)
            .await
            .unwrap()
    );
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_server_without_memory_refuses_messages_and_lets_the_rest_finish() {
    let server = RedisServer::start(&[]);
    let store = RedisStore::new(&server.url()).unwrap();
    store
        .insert("bot", NewEntry::new("a", "text"), 9)
        .await
        .unwrap();
    assert_eq!(server.command("CONFIG SET maxmemory 1"), "+OK");
    let error = store.insert("bot", entry(2), 9).await.unwrap_err();
    assert!(format!("{error:#}").contains("OOM"), "{error:#}");

    let lease = store
        .acquire("bot", 1, 1, secs(60), 9)
        .await
        .unwrap()
        .remove(0);
    let seen = store.read(&lease, 0, 9).await.unwrap()[0].id;
    let changes = vec![Change::Progress(seen, "half".into()), Change::Remove(seen)];
    let release = LeaseUpdate::Release {
        seen,
        wait: secs(0),
    };
    assert!(store.write(&lease, changes, release).await.unwrap());
    assert_eq!(
        server.command("KEYS tower-reply:v1:*"),
        "*1",
        "only the latest id is left"
    );
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn each_user_stays_within_its_prefix_and_no_error_shows_a_password() {
    let server = RedisServer::start(&[]);
    let at = |login: &str| server.url().replace("://", &format!("://{login}@"));
    for name in ["one", "two"] {
        let user = format!("ACL SETUSER {name} on >hunter2 ~{name}:* +@all");
        assert_eq!(server.command(&user), "+OK");
        let store = RedisStore::new(&at(&format!("{name}:hunter2"))).unwrap();
        let store = store.with_prefix(format!("{name}:"));
        assert_eq!(
            store.insert("bot", entry(1), 9).await.unwrap(),
            Insertion::Stored
        );
        assert_eq!(
            store.acquire("bot", 1, 1, secs(60), 9).await.unwrap().len(),
            1
        );
    }
    let refused = RedisStore::new(&at("one:hunter3")).unwrap().backlog().await;
    let error = refused.unwrap_err();
    assert!(
        !format!("{error:#} {error:?}").contains("hunter"),
        "{error:#}"
    );
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn keys_of_a_newer_layout_are_refused_and_left_untouched() {
    let server = RedisServer::start(&[]);
    assert_eq!(server.command("SET tower-reply:version 3"), "+OK");
    let store = RedisStore::new(&server.url()).unwrap();
    let error = store.insert("bot", entry(1), 9).await.unwrap_err();
    let error = format!("{error:#}");
    assert!(
        error.contains("a newer release wrote these keys"),
        "{error}"
    );
    assert_eq!(server.command("DBSIZE"), ":1");
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn the_version_is_raised_by_the_first_write_that_needs_it() {
    let server = RedisServer::start(&[]);
    let store = RedisStore::new(&server.url()).unwrap();
    store.backlog().await.unwrap();
    store.get("a", "key").await.unwrap();
    assert_eq!(
        server.command("DBSIZE"),
        ":0",
        "looking in stops no older process"
    );

    let status = store.claim(&"1".into(), 1, secs(20), secs(60)).await;
    assert_eq!(status.unwrap(), ClaimStatus::Granted);
    assert_eq!(server.command("INCRBY tower-reply:version 0"), ":2");
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn the_indexes_of_records_last_as_long_as_the_records() {
    let server = RedisServer::start(&[]);
    let store = RedisStore::new(&server.url()).unwrap();
    let life = || {
        server.command("TTL tower-reply:v2:record-keys:a")[1..]
            .parse::<i64>()
            .unwrap()
    };
    store
        .set("a", "1", Some("".into()), Some(secs(600)))
        .await
        .unwrap();
    assert!((500..=600).contains(&life()));
    store.set("a", "2", Some("".into()), None).await.unwrap();
    assert_eq!(life(), -1);
    store.set("a", "2", None, None).await.unwrap();
    assert!((500..=600).contains(&life()));
    store.set("a", "1", None, None).await.unwrap();
    assert_eq!(server.command("DBSIZE"), ":1", "only the version is left");
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_listing_passes_an_expired_record_only_once() {
    let server = RedisServer::start(&[]);
    let store = RedisStore::new(&server.url()).unwrap();
    for key in ["1", "2", "3"] {
        let set = store.set("a", key, Some("".into()), Some(secs(600)));
        set.await.unwrap();
    }
    // As its expiry would.
    assert_eq!(server.command("DEL tower-reply:v2:record:1:a:2"), ":1");
    assert_eq!(store.list("a", "", None, 9).await.unwrap().len(), 2);
    for index in ["keys", "ends"] {
        let size = server.command(&format!("ZCARD tower-reply:v2:record-{index}:a"));
        assert_eq!(size, ":2");
    }
}
