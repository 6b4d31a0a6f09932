//! A store that is full, misconfigured, away, or robbed of its files says so.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::TempDir;
use tokio::time::sleep;
use tower_reply::{
    inbox::{InboxStore, NewEntry},
    store::{Roster, redis::RedisStore, sqlite::SqliteStore},
};

use crate::support::{RedisServer, secs};

async fn insert(store: &impl InboxStore) -> Result<(), String> {
    let inserted = store.insert("bot", NewEntry::new("a", "text"), 99).await;
    inserted.map(drop).map_err(|error| format!("{error:#}"))
}

/// A store with two acknowledged messages, which are still only in its log.
async fn store_in_use() -> (TempDir, PathBuf, SqliteStore) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    for _ in 0..2 {
        insert(&store).await.unwrap();
    }
    (folder, path, store)
}

async fn messages_in(path: &Path) -> u64 {
    let store = SqliteStore::open_read_only(path).await.unwrap();
    store.backlog().await.unwrap().entries.values().sum()
}

async fn assert_refuses(store: &SqliteStore, cause: &str) {
    let refusal = insert(store).await.unwrap_err();
    assert!(refusal.contains(cause), "{refusal}");
    let refusal = format!("{:#}", store.check_writable().await.unwrap_err());
    assert!(refusal.contains(cause), "{refusal}");
}

fn rescued(folder: &TempDir) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let is_rescued = |path: &PathBuf| path.to_str().unwrap().contains(".rescued-");
    files.filter(is_rescued).collect()
}

#[cfg(unix)]
#[tokio::test]
async fn a_store_whose_files_are_deleted_takes_no_more_and_saves_what_it_took() {
    let all = ["state.db", "state.db-wal", "state.db-shm"];
    for names in [&all[..1], &all[1..2], &all[2..], &all] {
        let (folder, path, store) = store_in_use().await;
        for name in names {
            fs::remove_file(folder.path().join(name)).unwrap();
        }
        assert_refuses(&store, &format!("{} was deleted", names[0])).await;

        let saved = folder.path().join("saved.db");
        match &rescued(&folder)[..] {
            [] => fs::copy(&path, &saved).unwrap(),
            [copy] if names[0] == "state.db" => fs::copy(copy, &saved).unwrap(),
            copies => panic!("{copies:?}"),
        };
        assert_eq!(messages_in(&saved).await, 2, "{names:?}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_is_moved_in_is_left_whole_and_the_first_serves_again_once_it_is_back() {
    let (folder, path, store) = store_in_use().await;
    let [backup, aside] = ["backup.db", "aside.db"].map(|name| folder.path().join(name));
    store.backup(&backup).await.unwrap();
    let before = fs::read(&backup).unwrap();
    insert(&store).await.unwrap();

    fs::hard_link(&path, &aside).unwrap();
    fs::rename(&backup, &path).unwrap();
    assert_refuses(&store, "state.db was replaced").await;
    assert!(fs::read(&path).unwrap() == before);
    let log = fs::metadata(folder.path().join("state.db-wal")).unwrap();
    assert_eq!(log.len(), 0, "a restart would apply it to the new file");
    assert_eq!(messages_in(&rescued(&folder)[0]).await, 3);

    fs::rename(&aside, &path).unwrap();
    insert(&store).await.unwrap();
    assert_eq!(store.backlog().await.unwrap().entries["bot"], 4);
}

#[tokio::test]
async fn a_file_that_is_overwritten_in_place_takes_no_more() {
    for is_emptied in [false, true] {
        let (folder, path, store) = store_in_use().await;
        let backup = folder.path().join("backup.db");
        store.backup(&backup).await.unwrap();
        let content = fs::read(&backup).unwrap();
        let content = if is_emptied { &[][..] } else { &content };
        fs::write(&path, content).unwrap();
        assert_refuses(&store, "state.db was overwritten").await;
        assert!(fs::read(&path).unwrap() == content);
    }

    let (folder, _, store) = store_in_use().await;
    fs::write(folder.path().join("state.db-wal"), "").unwrap();
    assert_refuses(&store, "state.db-wal was cut short").await;
}

#[tokio::test]
async fn another_processs_checkpoints_and_vacuum_are_no_fault() {
    let (_folder, path, first) = store_in_use().await;
    for _ in 0..3 {
        let second = SqliteStore::open(&path).await.unwrap();
        insert(&second).await.unwrap();
        second.checkpoint().await.unwrap();
        insert(&first).await.unwrap();
    }
    let tool = rusqlite::Connection::open(&path).unwrap();
    let vacuum = "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
    tool.execute_batch(vacuum).unwrap();
    insert(&first).await.unwrap();
    assert_eq!(first.backlog().await.unwrap().entries["bot"], 9);
}

#[tokio::test]
async fn checking_a_file_commits_nothing_and_does_not_grow_its_log() {
    let (folder, path, store) = store_in_use().await;
    let size = || {
        fs::metadata(folder.path().join("state.db-wal"))
            .unwrap()
            .len()
    };
    let other = rusqlite::Connection::open(path).unwrap();
    let records = || other.query_row("SELECT count(*) FROM records", [], |row| row.get(0));
    let before = size();
    for _ in 0..50 {
        store.check_writable().await.unwrap();
    }
    assert!(size() < before + 100_000, "{before}, {}", size());
    assert_eq!(records(), Ok(0));
    insert(&store).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn a_server_is_writable_only_while_it_would_take_a_message() {
    let server = RedisServer::start(&[]);
    let store = RedisStore::new(&server.url()).unwrap();
    store.check_writable().await.unwrap();
    assert_eq!(server.command("DBSIZE"), ":0");

    let absent = RedisServer::start(&["--requirepass", "unknown"]);
    let demote = format!("REPLICAOF {}", absent.address().replace(':', " "));
    let needs_replicas = |count| format!("CONFIG SET min-replicas-to-write {count}");
    for (fault, mend, cause) in [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "OOM"),
        (&demote, "REPLICAOF NO ONE", "read only replica"),
        (&needs_replicas(1), &*needs_replicas(0), "NOREPLICAS"),
    ] {
        assert_eq!(server.command(fault), "+OK");
        let refusal = format!("{:#}", store.check_writable().await.unwrap_err());
        assert!(refusal.contains(cause), "{refusal}");
        insert(&store).await.unwrap_err();
        assert_eq!(server.command(mend), "+OK");
        store.check_writable().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn settings_that_lose_messages_are_named_even_without_config() {
    for (options, named) in [
        ("", &[][..]),
        ("--appendfsync everysec", &["appendfsync everysec"]),
        ("--maxmemory-policy volatile-lru", &["volatile-lru"]),
        (
            "--maxmemory-policy allkeys-random --appendonly no --rename-command CONFIG hidden",
            &["allkeys-random", "appendonly no"],
        ),
    ] {
        let server = RedisServer::start(&Vec::from_iter(options.split_whitespace()));
        let store = RedisStore::new(&server.url()).unwrap();
        let risks = store.durability_risks().await.unwrap();
        assert_eq!(risks.len(), named.len(), "{risks:?}");
        for (risk, name) in risks.iter().zip(named) {
            assert!(risk.contains(name), "{risk}");
        }
    }
}

/// The stores go by the real clock.
async fn the_leader_outlasts_a_silence_but_not_its_own_death(store: impl Roster) {
    let term = secs(3);
    let attend = async |member| store.attend("g", member, term).await.unwrap();
    attend(1).await;
    attend(2).await;
    sleep(term + Duration::from_millis(200)).await;
    let listed = store.attend("g", 0, Duration::ZERO).await.unwrap();
    assert!(listed.is_empty(), "{listed:?}");
    assert_eq!(attend(2).await, [1, 2]);
    assert_eq!(attend(1).await, [1, 2]);

    // Even if the other renews so seldom that each pause looks like an outage.
    for _ in 0..4 {
        sleep(term * 2 / 5).await;
        attend(2).await;
    }
    assert_eq!(attend(1).await, [2, 1]);
}

#[tokio::test]
async fn on_sqlite_an_outage_ends_no_term() {
    let (_folder, _, store) = store_in_use().await;
    the_leader_outlasts_a_silence_but_not_its_own_death(store).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn on_redis_an_outage_ends_no_term() {
    let server = RedisServer::start(&[]);
    let store = RedisStore::new(&server.url()).unwrap();
    the_leader_outlasts_a_silence_but_not_its_own_death(store).await;
}
