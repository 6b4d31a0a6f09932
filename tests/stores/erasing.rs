//! What is deleted leaves SQLite's files.

use std::{collections::BTreeSet, fs, path::Path, time::Duration};

use rusqlite::Connection;
use tower_reply::{
    inbox::{Change, InboxStore, LeaseUpdate, NewEntry},
    store::{RecordStore, sqlite::SqliteStore},
};

use crate::support::secs;

/// The file and its log.
fn bytes_of(path: &Path) -> String {
    let read = |suffix| fs::read(format!("{}{suffix}", path.display())).unwrap_or_default();
    String::from_utf8_lossy(&["", "-wal"].map(read).concat()).into_owned()
}

async fn put(store: &SqliteStore, key: &str, text: String, ttl: Option<Duration>) {
    store.set("n", key, Some(text.into()), ttl).await.unwrap();
}

/// Rows that change their size move between pages, and older SQLite left copies where they were.
#[tokio::test]
async fn no_piece_stays_of_rows_that_were_replaced_many_times() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    let mut latest = [0; 600];
    let entries = latest.map(|_| store.insert("bot", NewEntry::new("a", ""), 9_999));
    futures::future::try_join_all(entries).await.unwrap();
    let lease = &store.acquire("bot", 1, 1, secs(600), 1).await.unwrap()[0];
    let mut random = fastrand::Rng::with_seed(1);
    let changes = (1..8_000).map(|mark| {
        let index = random.usize(..latest.len());
        latest[index] = mark;
        let text = format!("<mark {mark}>").repeat(random.usize(2..150));
        Change::Progress(index as u64 + 1, text.into())
    });
    let written = store.write(lease, changes.collect(), LeaseUpdate::Keep);
    assert!(written.await.unwrap());
    store.checkpoint().await.unwrap();
    let bytes = bytes_of(&path);
    let marks = bytes.split("<mark ").skip(1);
    let marks = marks.filter_map(|rest| rest.split_once('>')?.0.parse().ok());
    assert_eq!(marks.collect::<BTreeSet<u32>>(), latest.into());
}

#[tokio::test]
async fn what_has_expired_goes_too() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    put(&store, "a", "EXPIRED ".repeat(9_000), Some(Duration::ZERO)).await;
    put(&store, "b", "KEPT".into(), None).await;
    store.checkpoint().await.unwrap();
    let bytes = bytes_of(&path);
    assert!(bytes.contains("KEPT") && !bytes.contains("EXPIRED"));
}

/// As the first release does, without zeroing.
fn delete_carelessly(path: &Path) {
    let release = Connection::open(path).unwrap();
    let insert = "INSERT INTO sessions VALUES ('gone', 1, 0, ?1)";
    release.execute(insert, ["DELETED ".repeat(9_000)]).unwrap();
    let delete = "DELETE FROM sessions WHERE name = 'gone'; PRAGMA wal_checkpoint(TRUNCATE)";
    release.execute_batch(delete).unwrap();
    drop(release);
    assert!(bytes_of(path).contains("DELETED"));
}

#[tokio::test]
async fn what_the_first_release_deleted_goes_when_its_file_is_opened() {
    for overlaps in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.db");
        fs::write(&path, include_bytes!("fixtures/version-1.db")).unwrap();
        delete_carelessly(&path);
        let presence = fs::File::create(path.with_extension("db-lock")).unwrap();
        if overlaps {
            presence.lock_shared().unwrap();
        }
        let _store = SqliteStore::open(&path).await.unwrap();
        assert!(!bytes_of(&path).contains("DELETED"));

        // Only after a rolling upgrade does the next start rebuild it again.
        delete_carelessly(&path);
        let _next = SqliteStore::open(&path).await.unwrap();
        assert_eq!(bytes_of(&path).contains("DELETED"), !overlaps);
    }
}

#[tokio::test]
async fn a_reader_that_keeps_the_log_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    put(&store, "a", "DELETED".into(), None).await;
    let backup = Connection::open(&path).unwrap();
    backup.execute_batch("BEGIN").unwrap();
    (backup.query_row("SELECT 1 FROM records", [], |_| Ok(()))).unwrap();
    store.set("n", "a", None, None).await.unwrap();
    let error = store.checkpoint().await.unwrap_err();
    assert!(format!("{error:#}").ends_with("another process is using the file"));

    backup.execute_batch("COMMIT").unwrap();
    store.checkpoint().await.unwrap();
    assert!(!bytes_of(&path).contains("DELETED"));
}
