//! What is deleted leaves SQLite's files, and a server's keys.

use std::{collections::BTreeSet, fs, path::Path, time::Duration};

use rusqlite::Connection;
use tower::{Layer, ServiceExt};
use tower_reply::{
    Address, Inbound, SessionLayer,
    inbox::{Change, InboxStore, LeaseUpdate, NewEntry},
    message::{Attachment, Message, Part, Settings},
    session::{Envelope, MemorySessions, SaveTerms, SessionStore},
    store::{RecordStore, redis::RedisStore, sqlite::SqliteStore},
    testing::ScriptedModel,
    turn::{SessionAction, SessionRequest},
};

use crate::support::{RedisServer, secs};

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
    let insert =
        "INSERT INTO sessions (name, revision, expires_at, state) VALUES ('gone', 1, 0, ?1)";
    release.execute(insert, ["DELETED ".repeat(9_000)]).unwrap();
    let delete = "DELETE FROM sessions WHERE name = 'gone'; PRAGMA wal_checkpoint(TRUNCATE)";
    release.execute_batch(delete).unwrap();
    drop(release);
    assert!(bytes_of(path).contains("DELETED"));
}

#[tokio::test]
async fn what_the_first_release_deleted_goes_when_its_file_is_opened() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    fs::write(&path, include_bytes!("fixtures/version-1.db")).unwrap();
    delete_carelessly(&path);
    let _store = SqliteStore::open(&path).await.unwrap();
    assert!(!bytes_of(&path).contains("DELETED"));

    // The next start does not rebuild it again.
    delete_carelessly(&path);
    let _next = SqliteStore::open(&path).await.unwrap();
    assert!(bytes_of(&path).contains("DELETED"));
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

fn photo(number: usize) -> Attachment {
    Attachment::image("image/png", format!("<photo {number}>"))
}

/// Makes one change to one of two chats, the same for the same `step`, and gives both histories.
async fn change(store: &(impl SessionStore + Clone), step: u64) -> [Vec<Message>; 2] {
    let mut random = fastrand::Rng::with_seed(step);
    let chats = ["0", "1"].map(|chat| Address::new("test", chat));
    let (own, other) = [(0, "1"), (1, "0")][random.usize(..2)];
    let (chat, key) = (chats[own].clone(), chats[own].clone().into());
    let layer = SessionLayer::default().with_envelope(Envelope::off());
    let layer = layer.with_max_exchanges(4).with_store(store.clone());
    let session = layer.layer(ScriptedModel::always(format!("<answer {step}>")));
    let handle = session.handle();
    let act = async |action| {
        let request = SessionRequest::new(chat.clone(), action);
        handle.execute(request).await.unwrap();
    };
    let recent = step.saturating_sub(random.u64(1..6)).to_string();
    match random.u8(..24) {
        0 => act(SessionAction::Reset(Settings::default())).await,
        1 => act(SessionAction::Compact).await,
        2 => act(SessionAction::MoveFrom(other.into())).await,
        3 => {
            let state = store.load(&key).await.unwrap().unwrap_or_default();
            let expire = SaveTerms::new(state.revision()).with_idle_expiry(Duration::ZERO);
            assert!(store.save(&key, state, expire).await.unwrap());
        }
        4..10 => act(SessionAction::Unsend(recent.into())).await,
        _ => {
            let message = Inbound::new(chat.clone(), "ann", format!("<question {step}>"));
            let photos = (0..random.usize(..3)).map(|_| photo(random.usize(..5)));
            let message = photos.fold(message.with_id(step.to_string()), Inbound::with_attachment);
            let reply = session.oneshot(message).await.unwrap();
            reply.into_text().await.unwrap();
        }
    }
    let mut histories = [vec![], vec![]];
    for (history, chat) in histories.iter_mut().zip(chats) {
        let state = store.load(&chat.into()).await.unwrap();
        history.extend(state.unwrap_or_default().messages());
    }
    histories
}

/// `contents` gives all that the store holds.
async fn only_what_a_history_has_is_kept(
    store: impl SessionStore + Clone,
    contents: impl AsyncFn() -> String,
) {
    let (memory, mut most_photos) = (MemorySessions::default(), 0);
    for step in 0..200 {
        let histories = change(&store, step).await;
        assert_eq!(histories, change(&memory, step).await, "step {step}");
        let contents = contents().await;
        let messages = || histories.iter().flatten();
        let texts: String = messages().map(Message::text).collect();
        for mark in ["<question ", "<answer "] {
            let [kept, shown] = [&contents, &texts].map(|text| text.matches(mark).count());
            assert_eq!(kept, shown, "{mark} at step {step}");
        }
        for number in 0..5 {
            let part = Part::Image(photo(number));
            let has_it =
                |history: &&Vec<Message>| history.iter().any(|it| it.parts().contains(&part));
            let copies = contents.matches(&format!("<photo {number}>")).count();
            assert_eq!(
                copies,
                histories.iter().filter(has_it).count(),
                "step {step}"
            );
        }
        most_photos = most_photos.max(contents.matches("<photo ").count());
    }
    assert!(most_photos >= 5);
}

#[tokio::test]
async fn the_file_has_each_photo_of_a_history_once_and_nothing_that_left_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let store = SqliteStore::open(&path).await.unwrap();
    let contents = async || {
        store.checkpoint().await.unwrap();
        bytes_of(&path)
    };
    only_what_a_history_has_is_kept(store.clone(), contents).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn the_server_has_each_photo_of_a_history_once_and_nothing_that_left_it() {
    let server = RedisServer::start(&[]);
    let contents = async || {
        let mut client = redis::Client::open(server.url()).unwrap();
        let keys = redis::cmd("KEYS")
            .arg("*")
            .query::<Vec<String>>(&mut client);
        let keys = keys.unwrap().into_iter();
        let values = |key| {
            redis::cmd("HVALS")
                .arg(key)
                .query::<Vec<String>>(&mut client)
        };
        let hashes = keys.filter(|key| key.starts_with("tower-reply:v1:session:"));
        hashes.map(values).flat_map(Result::unwrap).collect()
    };
    only_what_a_history_has_is_kept(RedisStore::new(&server.url()).unwrap(), contents).await;
}
