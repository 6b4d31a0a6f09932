//! What only a file can go through.

use std::{fs, path::Path, time::Duration};

use rusqlite::Connection;
use tower_reply::{
    Error,
    dedupe::{ClaimStatus, DedupeStore},
    inbox::{Change, InboxStore, LeaseUpdate, NewEntry},
    session::{SaveTerms, SessionStore},
    store::{RecordStore, Roster, sqlite::SqliteStore},
};

use crate::support::secs;

const VERSION_1: &[u8] = include_bytes!("fixtures/version-1.db");

async fn refusal(path: &Path) -> String {
    format!(
        "{:#}",
        Error::new(SqliteStore::open(path).await.unwrap_err())
    )
}

/// A copy of the files as they are now, which is what a crash leaves.
fn after_crash(from: &Path, name: &str) -> std::path::PathBuf {
    let copy = from.with_file_name(name);
    for suffix in ["", "-wal"] {
        let with_suffix = |path: &Path| format!("{}{suffix}", path.display());
        fs::copy(with_suffix(from), with_suffix(&copy)).unwrap();
    }
    copy
}

#[tokio::test]
async fn a_file_that_is_newer_damaged_or_foreign_is_refused_and_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let made = |name: &str, content: &[u8], sql: &str| {
        let path = folder.path().join(name);
        fs::write(&path, content).unwrap();
        if !sql.is_empty() {
            Connection::open(&path).unwrap().execute_batch(sql).unwrap();
        }
        path
    };
    let mut overwritten = VERSION_1.to_vec();
    overwritten[8_192..16_384].fill(0x5A);
    for (path, cause) in [
        (
            made("newer", VERSION_1, "PRAGMA user_version = 99"),
            "a newer release wrote it",
        ),
        (
            made("foreign", b"", "CREATE TABLE theirs (x)"),
            "another program's",
        ),
        (
            made("dropped", VERSION_1, "DROP TABLE seen"),
            "it is damaged (it lacks the table seen)",
        ),
        (
            made("narrowed", VERSION_1, "ALTER TABLE health DROP record"),
            "it lacks the column health.record",
        ),
        (made("text", &[b'x'; 9_000], ""), "it is damaged"),
        (made("cut", &VERSION_1[..10_000], ""), "it is damaged"),
        (made("overwritten", &overwritten, ""), "it is damaged"),
    ] {
        let before = fs::read(&path).unwrap();
        let refusal = refusal(&path).await;
        assert!(refusal.contains(cause), "{refusal}");
        assert!(refusal.contains(path.to_str().unwrap()), "{refusal}");
        assert!(fs::read(&path).unwrap() == before, "{refusal}");
    }
    assert!(refusal(folder.path()).await.contains("it is a folder"));
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_any_of_the_files() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let restored = folder.path().join("restored.db");
    fs::write(&restored, VERSION_1).unwrap();
    fs::set_permissions(&restored, fs::Permissions::from_mode(0o644)).unwrap();
    for path in [folder.path().join("new/state.db"), restored] {
        let store = SqliteStore::open(&path).await.unwrap();
        store
            .insert("bot", NewEntry::new("a", "1"), 99)
            .await
            .unwrap();
        for suffix in ["", "-wal", "-shm", "-lock"] {
            let metadata = fs::metadata(format!("{}{suffix}", path.display())).unwrap();
            assert_eq!(
                metadata.permissions().mode() & 0o777,
                0o600,
                "{path:?}{suffix}"
            );
        }
    }
}

#[tokio::test]
async fn leases_end_with_the_last_process_and_not_when_another_opens_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let (path, hour) = (folder.path().join("state.db"), secs(3_600));
    let first = SqliteStore::open(&path).await.unwrap();
    first
        .insert("bot", NewEntry::new("a", "1"), 9)
        .await
        .unwrap();
    first.acquire("bot", 1, 1, hour, 9).await.unwrap();
    first.attend("bot", 1, hour).await.unwrap();
    first.claim(&"k".into(), 1, hour, hour).await.unwrap();

    for (path, is_alone) in [(path.clone(), false), (after_crash(&path, "copy.db"), true)] {
        let next = SqliteStore::open(path).await.unwrap();
        let leases = next.acquire("bot", 2, 2, hour, 9).await.unwrap();
        assert_eq!(leases.len(), usize::from(is_alone));
        assert_eq!(next.attend("bot", 2, hour).await.unwrap()[0] == 2, is_alone);
        let claim = next.claim(&"k".into(), 2, hour, hour).await.unwrap();
        assert_eq!(claim == ClaimStatus::Granted, is_alone);
    }
}

#[tokio::test]
async fn expired_rows_are_pruned() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    for (key, keep) in [(1_u64, Duration::ZERO), (2, secs(3_600))] {
        let entry = NewEntry::new("a", "1").with_key(key.into(), keep);
        store.insert("bot", entry, 9).await.unwrap();
        let lease = store
            .acquire("bot", 1, 1, secs(60), 9)
            .await
            .unwrap()
            .remove(0);
        let bury = vec![Change::Bury(key, "why".into(), keep)];
        store.write(&lease, bury, LeaseUpdate::Keep).await.unwrap();
        store.commit(&key.into(), keep).await.unwrap();
        store
            .add("counters", &key.to_string(), 1, Some(keep))
            .await
            .unwrap();
        let session = tower_reply::Address::new("test", key.to_string()).into();
        let saved = SessionStore::save(
            &store,
            &session,
            Default::default(),
            SaveTerms::new(0).with_idle_expiry(Some(keep)),
        );
        saved.await.unwrap();
    }

    // A store prunes when it opens, and every ten seconds after.
    let path = after_crash(&path, "copy.db");
    SqliteStore::open(&path)
        .await
        .unwrap()
        .backlog()
        .await
        .unwrap();
    let file = Connection::open(path).unwrap();
    for table in ["seen", "dead_letters", "dedupe", "sessions", "records"] {
        let rows = file.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| {
            row.get(0)
        });
        assert_eq!(rows, Ok(1), "{table}");
    }
}

#[tokio::test]
async fn a_request_that_fails_does_not_take_its_group_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    let other = Connection::open(path).unwrap();
    // The open transaction holds the store's thread up, so that the requests form a group.
    let trap = "BEGIN IMMEDIATE; CREATE TRIGGER full BEFORE INSERT ON entries WHEN new.chat = '5'
                BEGIN SELECT raise(ABORT, 'no room'); END";
    other.execute_batch(trap).unwrap();
    let insert = |n: u64| {
        let entry = NewEntry::new(n.to_string(), "1").with_key(n.into(), secs(60));
        store.insert("bot", entry, 99)
    };
    let answers: Vec<_> = (0..10).map(insert).collect();
    other.execute_batch("COMMIT").unwrap();

    for (number, answer) in answers.into_iter().enumerate() {
        assert_eq!(answer.await.is_ok(), number != 5);
    }
    assert_eq!(store.backlog().await.unwrap().entries["bot"], 9);
    assert!(insert(5).await.is_err(), "its key was not kept");
}

#[tokio::test]
async fn a_read_only_store_changes_nothing_and_a_lazy_one_waits_until_it_is_used() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let lazy = SqliteStore::new(&path);
    assert!(SqliteStore::open_read_only(&path).await.is_err() && !path.exists());

    fs::write(&path, VERSION_1).unwrap();
    let reader = SqliteStore::open_read_only(&path).await.unwrap();
    let before = reader.backlog().await.unwrap();
    assert!(
        reader
            .insert("bot", NewEntry::new("a", "1"), 9)
            .await
            .is_err()
    );
    assert!(fs::read(&path).unwrap() == VERSION_1);
    assert_eq!(
        fs::metadata(path.with_extension("db-wal")).map_or(0, |wal| wal.len()),
        0
    );

    lazy.insert("bot", NewEntry::new("a", "1"), 9)
        .await
        .unwrap();
    let after = reader.backlog().await.unwrap();
    assert_eq!(after.entries["bot"], before.entries["bot"] + 1);
}

#[cfg(unix)]
#[tokio::test]
async fn a_process_that_opens_the_file_through_a_link_ends_no_lease() {
    let folder = tempfile::tempdir().unwrap();
    let [path, link] = ["state.db", "link.db"].map(|name| folder.path().join(name));
    let first = SqliteStore::open(&path).await.unwrap();
    let entry = NewEntry::new("a", "1");
    first.insert("bot", entry, 9).await.unwrap();
    let leases = first.acquire("bot", 1, 1, secs(3_600), 9).await.unwrap();

    std::os::unix::fs::symlink(&path, &link).unwrap();
    let second = SqliteStore::open(&link).await.unwrap();
    let taken = second.acquire("bot", 2, 2, secs(3_600), 9).await.unwrap();
    assert!(taken.is_empty());
    let write = first.write(&leases[0], vec![], LeaseUpdate::Keep);
    assert!(write.await.unwrap());
}

#[tokio::test]
async fn a_backup_ends_under_steady_writes_and_holds_all_that_came_before_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::new(folder.path().join("state.db"));
    let insert = |size| store.insert("bot", NewEntry::new("a", vec![7; size]), usize::MAX);
    for _ in 0..20 {
        insert(500_000).await.unwrap();
    }
    let writes = async {
        for _ in 0..100_000 {
            insert(10).await.unwrap();
        }
    };
    let path = folder.path().join("copy.db");
    let size = tokio::select! {
        size = store.backup(&path) => size.unwrap(),
        () = writes => panic!("the backup did not end"),
    };
    assert_eq!(fs::metadata(&path).unwrap().len(), size);
    let copy = SqliteStore::open(&path).await.unwrap();
    assert!(copy.backlog().await.unwrap().entries["bot"] >= 20);
}

#[tokio::test]
async fn a_backup_migrates_nothing_overwrites_nothing_and_leaves_nothing_if_it_fails() {
    let (folder, copies) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (path, copy) = (folder.path().join("state.db"), copies.path().join("copy"));
    let store = SqliteStore::new(&path);
    let refusal = async || format!("{:#}", store.backup(&copy).await.unwrap_err());
    let files = || fs::read_dir(&copies).unwrap().count();

    refusal().await;
    assert!(!path.exists());
    let mut damaged = VERSION_1.to_vec();
    damaged[8_192..16_384].fill(0x5A);
    fs::write(&path, damaged).unwrap();
    assert!(refusal().await.contains("malformed"));
    assert_eq!(files(), 0);

    fs::write(&path, VERSION_1).unwrap();
    let stale_log = copies.path().join("copy-wal");
    fs::write(&stale_log, "x").unwrap();
    assert!(refusal().await.contains("-wal"));
    fs::remove_file(stale_log).unwrap();

    store.backup(&copy).await.unwrap();
    let first = fs::read(&copy).unwrap();
    assert!(refusal().await.contains("it exists already"));
    assert!(fs::read(&copy).unwrap() == first && files() == 1);
    assert!(fs::read(&path).unwrap() == VERSION_1);
    let copy = Connection::open(copy).unwrap();
    let version = copy.query_row("PRAGMA user_version", [], |row| row.get(0));
    assert_eq!(version, Ok(1));
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_the_first_release_uses_through_a_link_is_not_migrated() {
    let folder = tempfile::tempdir().unwrap();
    let [path, link] = ["state.db", "link.db"].map(|name| folder.path().join(name));
    fs::write(&path, VERSION_1).unwrap();
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let lock = fs::File::create(folder.path().join("link.db-lock")).unwrap();
    lock.lock_shared().unwrap();
    assert!(
        refusal(&link)
            .await
            .contains("an earlier release is using it")
    );
    lock.unlock().unwrap();
    SqliteStore::open(&link).await.unwrap();
}
