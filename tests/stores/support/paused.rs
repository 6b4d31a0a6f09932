//! A real dedupe store under tokio's paused clock.
//!
//! Each request runs on another runtime while the test's thread waits, so no time passes for it.
//! The store's own clock hardly moves, so leases are ended here when the paused one says so.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use fastrand::Rng;
use tokio::{
    runtime::{Builder, Handle, Runtime},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use tower_reply::{
    BoxError, Error,
    dedupe::{ClaimStatus, DedupeKey, DedupeStore},
    store::StoreFuture,
};

const LONGER_THAN_A_TEST: Duration = Duration::from_secs(3_600);

/// Runs `test` with the paused clock.
pub fn paused<T>(test: impl Future<Output = T>) -> T {
    let mut builder = Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(test)
}

/// Runs `test` with the paused clock and a store.
pub fn paused_with<T>(store: impl DedupeStore, test: impl AsyncFnOnce(PausedStore) -> T) -> T {
    let real = Runtime::new().unwrap();
    paused(async {
        let store = PausedStore {
            store: Arc::new(store),
            real: real.handle().clone(),
            leases: Arc::default(),
            started: Instant::now(),
        };
        test(store).await
    })
}

#[derive(Clone)]
pub struct PausedStore {
    store: Arc<dyn DedupeStore>,
    real: Handle,
    leases: Arc<Mutex<HashMap<DedupeKey, (u64, Instant)>>>,
    started: Instant,
}

impl PausedStore {
    /// The way to the store for a process that dies with `death`.
    pub fn link(&self, death: &CancellationToken) -> Link {
        Link {
            store: self.clone(),
            death: death.clone(),
            loss: Arc::default(),
        }
    }

    fn run<T: Send + 'static>(
        &self,
        request: impl FnOnce(&dyn DedupeStore) -> StoreFuture<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (store, (send, answer)) = (self.store.clone(), mpsc::channel());
        self.real
            .spawn(async move { send.send(request(&*store).await).is_ok() });
        answer.recv().unwrap()
    }

    fn claim(
        &self,
        key: DedupeKey,
        holder: u64,
        lease: Duration,
        ttl: Duration,
    ) -> Result<ClaimStatus, Error> {
        let claim = |holder, lease| {
            let key = key.clone();
            self.run(move |store| store.claim(&key, holder, lease, ttl))
        };
        let mut leases = self.leases.lock().unwrap();
        if let Some(&(last, _)) = leases.get(&key).filter(|(_, end)| *end <= Instant::now()) {
            claim(last, Duration::ZERO)?;
            leases.remove(&key);
        }
        let status = claim(holder, LONGER_THAN_A_TEST)?;
        if status == ClaimStatus::Granted {
            leases.insert(key, (holder, Instant::now() + lease));
        }
        Ok(status)
    }
}

/// How often a request is lost, and how often its answer is.
#[derive(Clone, Copy, Default)]
pub struct Loss {
    pub claims_and_releases: f64,
    pub commits: f64,
}

/// One process's way to the store. Each leg takes up to [`Link::LONGEST_LEG`].
#[derive(Clone)]
pub struct Link {
    store: PausedStore,
    death: CancellationToken,
    loss: Arc<Mutex<Loss>>,
}

impl Link {
    pub const LONGEST_LEG: Duration = Duration::from_millis(20);

    pub fn lose(&self, loss: Loss) {
        *self.loss.lock().unwrap() = loss;
    }

    fn pass<T: Send + 'static>(
        &self,
        chance: fn(&Loss) -> f64,
        request: impl FnOnce(&PausedStore) -> Result<T, Error> + Send + 'static,
    ) -> StoreFuture<T> {
        let (link, chance) = (self.clone(), chance(&self.loss.lock().unwrap()));
        // Seeded by the time, since the layer asks about its keys in no fixed order.
        let mut random = Rng::with_seed(self.store.started.elapsed().as_millis() as u64);
        StoreFuture::new(async move {
            let mut travel = async || {
                sleep(Self::LONGEST_LEG.mul_f64(random.f64())).await;
                match link.death.is_cancelled() || random.f64() < chance {
                    true => Err("the connection broke"),
                    false => Ok(()),
                }
            };
            travel().await?;
            let answer = request(&link.store)?;
            travel().await?;
            Ok::<_, BoxError>(answer)
        })
    }
}

impl DedupeStore for Link {
    fn claim(
        &self,
        key: &DedupeKey,
        holder: u64,
        lease: Duration,
        ttl: Duration,
    ) -> StoreFuture<ClaimStatus> {
        let key = key.clone();
        self.pass(
            |loss| loss.claims_and_releases,
            move |store| store.claim(key, holder, lease, ttl),
        )
    }

    fn commit(&self, key: &DedupeKey, ttl: Duration) -> StoreFuture<()> {
        let key = key.clone();
        self.pass(
            |loss| loss.commits,
            move |store| store.run(move |store| store.commit(&key, ttl)),
        )
    }

    fn release(&self, key: &DedupeKey, holder: u64) -> StoreFuture<()> {
        let key = key.clone();
        self.pass(
            |loss| loss.claims_and_releases,
            move |store| store.run(move |store| store.release(&key, holder)),
        )
    }
}
