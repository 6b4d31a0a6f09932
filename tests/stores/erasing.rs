//! What is deleted leaves SQLite's files.

use std::{fs, path::Path, time::Duration};

use rusqlite::Connection;
use tower_reply::store::{RecordStore, Roster, sqlite::SqliteStore};

use crate::support::secs;

/// The file and its log.
fn bytes_of(path: &Path) -> String {
    let read = |suffix| fs::read(format!("{}{suffix}", path.display())).unwrap_or_default();
    String::from_utf8_lossy(&["", "-wal"].map(read).concat()).into_owned()
}

async fn put(store: &SqliteStore, key: &str, text: String, ttl: Option<Duration>) {
    store.set("n", key, Some(text.into()), ttl).await.unwrap();
}

/// Rows that change their size move between pages, which leaves copies that zeroing misses.
#[tokio::test]
async fn no_piece_stays_of_rows_that_were_replaced_many_times() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut latest = [None; 1_500];
    for round in 0..60 {
        let writes = (0..200).map(|step| {
            let (key, mark) = (random.usize(..latest.len()), round * 200 + step);
            latest[key] = Some(mark);
            let text = format!("<mark {mark}>").repeat(random.usize(2..150));
            store.set("n", &key.to_string(), Some(text.into()), None)
        });
        futures::future::try_join_all(writes).await.unwrap();
    }
    let stale = || {
        let bytes = bytes_of(&path);
        let marks = bytes.split("<mark ").skip(1);
        let marks = marks.filter_map(|rest| rest.split_once('>')?.0.parse().ok());
        let marks: std::collections::BTreeSet<u32> = marks.collect();
        (marks
            .into_iter()
            .filter(|mark| !latest.contains(&Some(*mark))))
        .count()
    };
    store.checkpoint().await.unwrap();
    assert_ne!(
        stale(),
        0,
        "this load no longer shows why a rebuild is needed"
    );
    store.erase_deleted().await.unwrap();
    assert_eq!(stale(), 0);
    let kept = store.list("n", "", None, 9_999).await.unwrap();
    assert_eq!(kept.len(), latest.iter().flatten().count());
}

#[tokio::test]
async fn what_has_expired_goes_too_and_another_process_keeps_its_place() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    let other = SqliteStore::open(&path).await.unwrap();
    put(&store, "a", "EXPIRED ".repeat(9_000), Some(Duration::ZERO)).await;
    put(&store, "b", "KEPT".into(), None).await;
    store.erase_deleted().await.unwrap();
    let bytes = bytes_of(&path);
    assert!(bytes.contains("KEPT") && !bytes.contains("EXPIRED"));

    // Only the last of the two gives the free pages back.
    let size = || fs::metadata(&path).unwrap().len();
    let before = size();
    other.erase_deleted().await.unwrap();
    assert!(size() < before);

    store.attend("bot", 1, secs(60)).await.unwrap();
    let newcomer = SqliteStore::open(&path).await.unwrap();
    assert_eq!(newcomer.attend("bot", 2, secs(60)).await.unwrap(), [1, 2]);
}

#[tokio::test]
async fn what_the_first_release_deleted_goes_when_its_file_is_opened() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    fs::write(&path, include_bytes!("fixtures/version-1.db")).unwrap();
    let release = Connection::open(&path).unwrap();
    let insert = "INSERT INTO sessions VALUES ('gone', 1, 0, ?1)";
    release.execute(insert, ["DELETED ".repeat(9_000)]).unwrap();
    (release.execute("DELETE FROM sessions WHERE name = 'gone'", [])).unwrap();
    drop(release);
    assert!(bytes_of(&path).contains("DELETED"));

    let _store = SqliteStore::open(&path).await.unwrap();
    assert!(!bytes_of(&path).contains("DELETED"));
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
    let error = store.erase_deleted().await.unwrap_err();
    assert_eq!(error.to_string(), "another process is using the file");

    backup.execute_batch("COMMIT").unwrap();
    store.erase_deleted().await.unwrap();
    assert!(!bytes_of(&path).contains("DELETED"));
}
