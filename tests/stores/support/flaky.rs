use std::{
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::{Instant, sleep};
use tower_reply::{
    BoxError,
    failover::{HealthRecord, HealthStore},
    inbox::{
        Backlog, Change, DeadLetter, Entry, InboxStore, Insertion, LeaseUpdate, MemoryInbox,
        NewEntry,
    },
    session::{SaveTerms, SessionKey, SessionState, SessionStore},
    store::{Lease, RecordStore, StoreFuture},
};

use super::Fuse;

/// One process's way to a store: it takes time, and fails on cue or by chance.
#[derive(Clone)]
pub struct Flaky<S = MemoryInbox> {
    store: S,
    faults: Arc<Mutex<Faults>>,
    traffic: Arc<Mutex<Traffic>>,
    fuse: Fuse,
}

/// What an inbox has asked of its store, besides `acquire`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Of the changes in all writes.
    pub bytes: usize,
    pub writes: usize,
    pub reads: usize,
    pub entries_read: usize,
    /// Renewals, and lists of leases.
    pub upkeep: usize,
}

struct Faults {
    /// How often a request is lost, and how often an answer is.
    chance: f64,
    random: fastrand::Rng,
    pause: Option<Range<Instant>>,
}

impl<S: Clone + Send + Sync + 'static> Flaky<S> {
    pub fn new(store: &S, seed: u64) -> Self {
        let faults = Faults {
            chance: 0.0,
            random: fastrand::Rng::with_seed(seed),
            pause: None,
        };
        Self {
            store: store.clone(),
            faults: Arc::new(Mutex::new(faults)),
            traffic: Arc::default(),
            fuse: Fuse::default(),
        }
    }

    /// Makes each write two steps of `fuse`, and lets no request through once that has blown.
    pub fn with_fuse(self, fuse: &Fuse) -> Self {
        let fuse = fuse.clone();
        Self { fuse, ..self }
    }

    pub fn fail(&self, chance: f64) {
        self.faults.lock().unwrap().chance = chance;
    }

    /// During this time a request waits for the store, and fails if that takes over 5 s.
    pub fn pause_during(&self, pause: Range<Instant>) {
        self.faults.lock().unwrap().pause = Some(pause);
    }

    /// Since the last call.
    pub fn traffic(&self) -> Traffic {
        std::mem::take(&mut self.traffic.lock().unwrap())
    }

    fn pass_write<T: Send + 'static>(
        &self,
        name: &'static str,
        request: impl FnOnce(&S) -> StoreFuture<T> + Send + 'static,
    ) -> StoreFuture<T> {
        let (fuse, write) = (self.fuse.clone(), self.pass(request));
        StoreFuture::new(async move { fuse.around(name, write).await })
    }

    fn pass<T: Send + 'static>(
        &self,
        request: impl FnOnce(&S) -> StoreFuture<T> + Send + 'static,
    ) -> StoreFuture<T> {
        let Faults {
            chance,
            random,
            pause,
        } = &mut *self.faults.lock().unwrap();
        let mut legs = [(); 2].map(|()| (random.u64(0..3), random.f64() < *chance));
        if let Some(pause) = pause.as_ref().filter(|it| it.contains(&Instant::now())) {
            let left = (pause.end - Instant::now()).as_millis() as u64;
            legs[0] = (left.min(5_000), left > 5_000);
        }
        let travel = |(millis, is_lost)| async move {
            sleep(Duration::from_millis(millis)).await;
            if is_lost {
                Err("the connection broke")
            } else {
                Ok(())
            }
        };
        let (store, fuse) = (self.store.clone(), self.fuse.clone());
        StoreFuture::new(async move {
            travel(legs[0]).await?;
            fuse.alive().await;
            let answer = request(&store).await?;
            travel(legs[1]).await?;
            Ok::<_, BoxError>(answer)
        })
    }
}

impl InboxStore for Flaky {
    fn insert(&self, inbox: &str, entry: NewEntry, capacity: usize) -> StoreFuture<Insertion> {
        let inbox = inbox.to_owned();
        self.pass_write("insert", move |store| store.insert(&inbox, entry, capacity))
    }

    fn acquire(
        &self,
        inbox: &str,
        holder: u64,
        token: u64,
        term: Duration,
        limit: usize,
    ) -> StoreFuture<Vec<Lease>> {
        let inbox = inbox.to_owned();
        self.pass(move |store| store.acquire(&inbox, holder, token, term, limit))
    }

    fn renew(&self, inbox: &str, holder: u64, term: Duration) -> StoreFuture<()> {
        let inbox = inbox.to_owned();
        self.traffic.lock().unwrap().upkeep += 1;
        self.pass(move |store| store.renew(&inbox, holder, term))
    }

    fn leases(&self, inbox: &str, holder: u64) -> StoreFuture<Vec<Lease>> {
        let inbox = inbox.to_owned();
        self.traffic.lock().unwrap().upkeep += 1;
        self.pass(move |store| store.leases(&inbox, holder))
    }

    fn read(&self, lease: &Lease, after: u64, limit: usize) -> StoreFuture<Vec<Entry>> {
        let (lease, traffic) = (lease.clone(), self.traffic.clone());
        self.pass(move |store| {
            let (entries, mut traffic) =
                (store.read(&lease, after, limit), traffic.lock().unwrap());
            traffic.reads += 1;
            traffic.entries_read += entries.known().map_or(0, Vec::len);
            entries
        })
    }

    fn write(&self, lease: &Lease, changes: Vec<Change>, update: LeaseUpdate) -> StoreFuture<bool> {
        let size = |change: &Change| match change {
            Change::Message(_, it) | Change::Progress(_, it) | Change::Append(_, _, it) => it.len(),
            Change::Remove(_) | Change::Bury(..) => 0,
        };
        let (lease, mut traffic) = (lease.clone(), self.traffic.lock().unwrap());
        traffic.writes += 1;
        traffic.bytes += changes.iter().map(size).sum::<usize>();
        self.pass_write("journal", move |store| store.write(&lease, changes, update))
    }

    fn backlog(&self) -> StoreFuture<Backlog> {
        self.pass(MemoryInbox::backlog)
    }

    fn dead_letters(&self, after: u64, limit: usize) -> StoreFuture<Vec<DeadLetter>> {
        self.pass(move |store| store.dead_letters(after, limit))
    }

    fn replay(&self, id: u64) -> StoreFuture<bool> {
        self.pass(move |store| store.replay(id))
    }

    fn discard(&self, id: u64) -> StoreFuture<bool> {
        self.pass(move |store| store.discard(id))
    }
}

impl<S: SessionStore + Clone> SessionStore for Flaky<S> {
    fn load(&self, key: &SessionKey) -> StoreFuture<Option<SessionState>> {
        let key = key.clone();
        self.pass(move |store| store.load(&key))
    }

    fn save(&self, key: &SessionKey, state: SessionState, terms: SaveTerms) -> StoreFuture<bool> {
        let key = key.clone();
        self.pass_write("history", move |store| store.save(&key, state, terms))
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        let key = key.clone();
        self.pass(move |store| store.delete(&key))
    }
}

impl<S: HealthStore + Clone> HealthStore for Flaky<S> {
    fn load(&self, keys: &[Arc<str>]) -> StoreFuture<Vec<Option<HealthRecord>>> {
        let keys = keys.to_vec();
        self.pass(move |store| store.load(&keys))
    }

    fn replace(&self, key: &str, record: HealthRecord) -> StoreFuture<bool> {
        let key = key.to_owned();
        self.pass(move |store| store.replace(&key, record))
    }
}

impl<S: RecordStore + Clone> RecordStore for Flaky<S> {
    fn get(&self, space: &str, key: &str) -> StoreFuture<Option<Bytes>> {
        let (space, key) = (space.to_owned(), key.to_owned());
        self.pass(move |store| store.get(&space, &key))
    }

    fn set(
        &self,
        space: &str,
        key: &str,
        value: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<()> {
        let (space, key) = (space.to_owned(), key.to_owned());
        self.pass_write("record", move |store| store.set(&space, &key, value, ttl))
    }

    fn compare_and_swap(
        &self,
        space: &str,
        key: &str,
        expected: Option<Bytes>,
        value: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<bool> {
        let (space, key) = (space.to_owned(), key.to_owned());
        self.pass_write("record", move |store| {
            store.compare_and_swap(&space, &key, expected, value, ttl)
        })
    }

    fn add(&self, space: &str, key: &str, amount: i64, ttl: Option<Duration>) -> StoreFuture<i64> {
        let (space, key) = (space.to_owned(), key.to_owned());
        self.pass_write("record", move |store| store.add(&space, &key, amount, ttl))
    }

    fn list(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> StoreFuture<Vec<(String, Bytes)>> {
        let (space, prefix) = (space.to_owned(), prefix.to_owned());
        let after = after.map(str::to_owned);
        self.pass(move |store| store.list(&space, &prefix, after.as_deref(), limit))
    }
}
