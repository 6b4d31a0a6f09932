//! The state behind a layer and its clones, and its exchange with the store.
//!
//! Decisions are made on the copy in memory, so failover goes on while the store is away.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, SystemTime},
};

use futures::FutureExt;
use tokio::{sync::Notify, time::timeout};

use super::{
    FailoverConfig, HealthRecord, HealthStore, LOG, Profile,
    clock::{Clock, Moment},
    failure::Classifier,
    pool::{Pool, Saving},
};
use crate::{
    message::Error,
    util::{detach, lock},
};

/// How long a prompt waits for news from the store.
const LOAD_LIMIT: Duration = Duration::from_secs(1);
/// How long prompts then do without a store that failed.
const STORE_REST: Duration = Duration::from_secs(5);
/// A write is lost only to another that succeeded, so few rounds are ever needed.
const WRITE_ROUNDS: usize = 16;

#[derive(Clone)]
pub(super) struct Shared {
    state: Arc<(Mutex<State>, Notify)>,
    pub(super) config: Arc<FailoverConfig>,
    pub(super) classifier: Option<Classifier>,
}

pub(super) struct State {
    pub(super) pool: Pool,
    pub(super) clock: Clock,
    pub(super) store: Option<Arc<dyn HealthStore>>,
    store_rests_until: Moment,
}

impl Shared {
    pub(super) fn new(profiles: impl IntoIterator<Item = Profile>) -> Self {
        let state = State {
            pool: Pool::new(profiles),
            clock: Clock::starting_at(SystemTime::now()),
            store: None,
            store_rests_until: Moment::default(),
        };
        Self {
            state: Arc::new((Mutex::new(state), Notify::new())),
            config: Arc::default(),
            classifier: None,
        }
    }

    /// The state, and the time at which it was locked.
    pub(super) fn lock(&self) -> (MutexGuard<'_, State>, Moment) {
        let state = lock(&self.state.0);
        let now = state.clock.now();
        (state, now)
    }

    /// Signalled when a target may have become available ahead of time.
    pub(super) fn changed(&self) -> &Notify {
        &self.state.1
    }

    /// Takes in what other replicas have learnt, if the store answers soon.
    pub(super) async fn catch_up(&self) {
        {
            let (state, now) = self.lock();
            if state.store.is_none() || now < state.store_rests_until {
                return;
            }
        }
        let late = |_| Err(Error::new(format!("no answer within {LOAD_LIMIT:?}")));
        if let Err(error) = timeout(LOAD_LIMIT, self.load()).await.unwrap_or_else(late) {
            tracing::warn!(
                target: LOG,
                error = format_args!("{error:#}"),
                "the store failed to load profile health"
            );
            let (mut state, now) = self.lock();
            state.store_rests_until = now.plus(STORE_REST);
        }
    }

    pub(super) async fn load(&self) -> Result<(), Error> {
        let (store, keys) = {
            let (state, _) = self.lock();
            let keys = state
                .pool
                .members
                .iter()
                .map(|member| member.store_key.clone());
            (state.store.clone(), keys.collect::<Vec<_>>())
        };
        let Some(store) = store else { return Ok(()) };
        for (index, record) in (0..keys.len()).zip(store.load(&keys).await?) {
            // This also makes up for a write that failed.
            if self.merge(index, &mut record.unwrap_or_default()) {
                self.save(index);
            }
        }
        Ok(())
    }

    /// Brings a member and its record to the same state, and says whether the record changed.
    fn merge(&self, index: usize, record: &mut HealthRecord) -> bool {
        let (mut state, now) = self.lock();
        let member = &mut state.pool.members[index];
        let has_news = member.health.merge(&record.health, now, &self.config)
            | member.login.merge(&record.login);
        record.health.clone_from(&member.health);
        record.login.clone_from(&member.login);
        has_news
    }

    /// Writes a member's health with nobody waiting for it.
    pub(super) fn save(&self, index: usize) {
        {
            let (mut state, _) = self.lock();
            if state.store.is_none() {
                return;
            }
            let saving = &mut state.pool.members[index].saving;
            if *saving != Saving::Idle {
                *saving = Saving::RunningAndStale;
                return;
            }
            *saving = Saving::Running;
        }
        detach(
            Writer {
                shared: self.clone(),
                index,
                is_done: false,
            }
            .run()
            .boxed(),
        );
    }

    /// Merges a member with its record, lets `edit` change the result, and stores it atomically.
    /// `edit` says whether it changed anything, and may be called several times.
    pub(super) async fn update(
        &self,
        index: usize,
        mut edit: impl FnMut(&mut HealthRecord, Moment) -> bool,
    ) -> Result<(), Error> {
        let (store, key) = {
            let (state, _) = self.lock();
            (
                state.store.clone(),
                state.pool.members[index].store_key.clone(),
            )
        };
        for _ in 0..WRITE_ROUNDS {
            let stored = match &store {
                Some(store) => store
                    .load(std::slice::from_ref(&key))
                    .await?
                    .pop()
                    .flatten(),
                None => None,
            };
            let mut record = stored.unwrap_or_default();
            let has_news = self.merge(index, &mut record);
            let now = self.lock().1;
            if !(edit(&mut record, now) || has_news) {
                return Ok(());
            }
            record.version = record.version.saturating_add(1);
            let is_stored = match &store {
                Some(store) => store.replace(&key, record.clone()).await?,
                None => true,
            };
            if is_stored {
                self.merge(index, &mut record);
                return Ok(());
            }
        }
        Err(Error::new("the record was changed by others at every try"))
    }
}

/// The one write of a member that is under way.
struct Writer {
    shared: Shared,
    index: usize,
    is_done: bool,
}

impl Writer {
    async fn run(mut self) {
        while !self.is_done {
            if let Err(error) = self.shared.update(self.index, |_, _| false).await {
                tracing::warn!(
                    target: LOG,
                    error = format_args!("{error:#}"),
                    "the store failed to save profile health"
                );
            }
            let (mut state, _) = self.shared.lock();
            let saving = &mut state.pool.members[self.index].saving;
            self.is_done = *saving == Saving::Running;
            *saving = if self.is_done {
                Saving::Idle
            } else {
                Saving::Running
            };
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.is_done {
            self.shared.lock().0.pool.members[self.index].saving = Saving::Idle;
        }
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}
