//! A session is saved in one step with the check of its chat's lease.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use tower::ServiceExt;
use tower_reply::{
    BoxError, InboxLayer,
    inbox::{
        Backlog, Change, DeadLetter, Entry, InboxStore, Insertion, LeaseUpdate, MemoryInbox,
        NewEntry,
    },
    session::{MemorySessions, SaveTerms, SessionKey, SessionState, SessionStore},
    store::{Lease, StoreFuture, redis::RedisStore, sqlite::SqliteStore},
    testing::{RecordingSink, ScriptedModel},
};

use super::{HOUR, OVER};
use crate::support::{RedisServer, World, chat, message};

async fn only_the_holder_saves(inbox: impl InboxStore, sessions: impl SessionStore) {
    let save = async |lease: &Lease| {
        let terms = SaveTerms::new(0).with_lease(Some(lease.clone()));
        let saved = sessions.save(&chat().into(), SessionState::default(), terms);
        saved.await.unwrap()
    };
    let acquire = async |holder| {
        let leases = inbox.acquire("own", holder, holder, OVER, 1).await;
        leases.unwrap().remove(0)
    };
    inbox
        .insert("own", NewEntry::new("a", "1"), 9)
        .await
        .unwrap();
    let old = acquire(1).await;
    assert!(save(&old).await, "it has run out, but nobody took it");
    let new = acquire(u64::MAX).await;
    assert!(!save(&old).await && save(&new).await);
    let release = LeaseUpdate::Release {
        seen: 0,
        wait: OVER,
    };
    assert!(inbox.write(&new, vec![], release).await.unwrap());
    assert!(!save(&new).await);
    assert!(save(&Lease::new("own", "a", 1).with_issuer("another store")).await);
}

/// Notes the holder that a worker calls itself.
struct Watched<I> {
    inbox: I,
    holder: Arc<AtomicU64>,
}

macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) -> $answer:ty;)*) => {$(
        fn $method(&self, $($name: $type),*) -> StoreFuture<$answer> {
            self.inbox.$method($($name),*)
        }
    )*};
}

impl<I: InboxStore> InboxStore for Watched<I> {
    fn acquire(
        &self,
        inbox: &str,
        holder: u64,
        token: u64,
        term: Duration,
        limit: usize,
    ) -> StoreFuture<Vec<Lease>> {
        self.holder.store(holder, Ordering::SeqCst);
        self.inbox.acquire(inbox, holder, token, term, limit)
    }

    forward! {
        insert(inbox: &str, entry: NewEntry, capacity: usize) -> Insertion;
        renew(inbox: &str, holder: u64, term: Duration) -> ();
        leases(inbox: &str, holder: u64) -> Vec<Lease>;
        read(lease: &Lease, after: u64, limit: usize) -> Vec<Entry>;
        write(lease: &Lease, changes: Vec<Change>, update: LeaseUpdate) -> bool;
        backlog() -> Backlog;
        dead_letters(after: u64, limit: usize) -> Vec<DeadLetter>;
        replay(id: u64) -> bool;
        discard(id: u64) -> bool;
    }
}

/// A process that is paused just before a save, while another takes the chat.
struct PausedAtSave<I, S> {
    inbox: I,
    sessions: S,
    has_paused: Arc<AtomicBool>,
    holder: Arc<AtomicU64>,
}

impl<I: InboxStore + Clone, S: SessionStore + Clone> SessionStore for PausedAtSave<I, S> {
    fn load(&self, key: &SessionKey) -> StoreFuture<Option<SessionState>> {
        self.sessions.load(key)
    }

    fn save(&self, key: &SessionKey, state: SessionState, terms: SaveTerms) -> StoreFuture<bool> {
        let (inbox, sessions, key) = (self.inbox.clone(), self.sessions.clone(), key.clone());
        let (has_paused, holder) = (self.has_paused.clone(), self.holder.clone());
        StoreFuture::new(async move {
            let lease = terms.lease.clone().expect("the save names no lease");
            has_paused.store(true, Ordering::SeqCst);
            // Its own dispatcher may get to the lapsed lease first.
            while inbox.write(&lease, vec![], LeaseUpdate::Keep).await? {
                inbox
                    .renew("bot", holder.load(Ordering::SeqCst), OVER)
                    .await?;
                for taken in inbox.acquire("bot", 7, 7, HOUR, 1).await? {
                    let entries = inbox.read(&taken, 0, 9).await?;
                    let done = entries.iter().map(|entry| Change::Remove(entry.id));
                    let release = LeaseUpdate::Release {
                        seen: 0,
                        wait: OVER,
                    };
                    inbox.write(&taken, done.collect(), release).await?;
                }
            }
            Ok::<_, BoxError>(sessions.save(&key, state, terms).await?)
        })
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        self.sessions.delete(key)
    }
}

async fn check(inbox: impl InboxStore + Clone, sessions: impl SessionStore + Clone) {
    only_the_holder_saves(inbox.clone(), sessions.clone()).await;

    let world = World::new(&ScriptedModel::always("yes"), &RecordingSink::new());
    let stored = async || sessions.load(&chat().into()).await.unwrap().unwrap();
    let layer = InboxLayer::new(inbox.clone(), "bot");
    let bot = world.stack(layer.clone(), sessions.clone());
    bot.clone().oneshot(message("first")).await.unwrap();
    layer.handle().drain().await;
    let before = stored().await;
    assert_eq!(before.messages().count(), 2);

    for text in ["an exchange", "/new", "/think high", "/compact"] {
        let has_paused = Arc::new(AtomicBool::new(false));
        let watched = Watched {
            inbox: inbox.clone(),
            holder: Arc::default(),
        };
        let paused = PausedAtSave {
            holder: watched.holder.clone(),
            inbox: inbox.clone(),
            sessions: sessions.clone(),
            has_paused: has_paused.clone(),
        };
        let layer = InboxLayer::new(watched, "bot");
        let bot = world.stack(layer.clone(), paused);
        bot.clone().oneshot(message(text)).await.unwrap();
        let drained = tokio::time::timeout(Duration::from_secs(60), async {
            layer.handle().drain().await
        });
        drained.await.unwrap();
        assert!(has_paused.load(Ordering::SeqCst), "{text}");
        assert_eq!(stored().await.to_bytes(), before.to_bytes(), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn memory() {
    check(MemoryInbox::default(), MemorySessions::default()).await;
}

#[tokio::test]
async fn sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let open = async || {
        SqliteStore::open(folder.path().join("state.db"))
            .await
            .unwrap()
    };
    check(open().await, open().await).await;
}

#[tokio::test]
#[ignore = "needs a Redis or Valkey server"]
async fn redis() {
    let server = RedisServer::start(&[]);
    let connect = || RedisStore::new(&server.url()).unwrap();
    check(connect(), connect()).await;
}
