//! The state behind a layer and its clones, and its exchange with the store.
//!
//! Decisions are made on the copy in memory, so failover goes on while the store is unavailable.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, SystemTime},
};

use futures::FutureExt;
use tokio::{sync::Notify, time::timeout};

use super::{
    FailoverConfig, HealthRecord, HealthStore, LOG, Profile,
    clock::{Clock, Timestamp},
    pool::{Member, Pool},
};
use crate::{
    message::{Error, ErrorClass},
    util::{debug_fields, detach, lock},
};

/// How long a prompt waits for the store.
const LOAD_LIMIT: Duration = Duration::from_secs(1);
/// How long prompts then do without a store that failed.
const STORE_BACKOFF: Duration = Duration::from_secs(5);
/// A compare-and-swap fails only if another succeeded, so few rounds are ever needed.
const WRITE_ROUNDS: usize = 16;

pub(super) type Classifier = Arc<dyn Fn(&Error) -> Option<ErrorClass> + Send + Sync>;

/// One layer's settings, and the health that it shares with its clones.
#[derive(Clone)]
pub(super) struct Shared {
    state: Arc<(Mutex<State>, Notify)>,
    pub(super) config: FailoverConfig,
    pub(super) classifier: Classifier,
    pub(super) store: Option<Arc<dyn HealthStore>>,
}

pub(super) struct State {
    pub(super) pool: Pool,
    pub(super) clock: Clock,
    skip_store_until: Timestamp,
    loaded_at: Timestamp,
}

impl Shared {
    pub(super) fn new(profiles: impl IntoIterator<Item = Profile>, now: SystemTime) -> Self {
        let state = State {
            pool: Pool::new(profiles),
            clock: Clock::starting_at(now),
            skip_store_until: Timestamp::default(),
            loaded_at: Timestamp::default(),
        };
        Self {
            state: Arc::new((Mutex::new(state), Notify::new())),
            config: FailoverConfig::default(),
            classifier: Arc::new(|_| None),
            store: None,
        }
    }

    pub(super) fn profiles(&self) -> Vec<Profile> {
        let profile = |member: &Member| Profile::clone(&member.profile);
        self.lock().0.pool.members.iter().map(profile).collect()
    }

    /// Replaces the health with a fresh one, since the times in it are those of one clock.
    pub(super) fn set_clock(&mut self, now: SystemTime) {
        self.state = Self::new(self.profiles(), now).state;
    }

    /// The user's classifier is asked first.
    pub(super) fn class_of(&self, error: &Error) -> ErrorClass {
        (self.classifier)(error).unwrap_or_else(|| ErrorClass::of(error))
    }

    /// The state, and the time at which it was locked.
    pub(super) fn lock(&self) -> (MutexGuard<'_, State>, Timestamp) {
        let state = lock(&self.state.0);
        let now = state.clock.now();
        (state, now)
    }

    /// Signalled when a target may have become available ahead of time.
    pub(super) fn changed(&self) -> &Notify {
        &self.state.1
    }

    /// Whether the caller is to load from the store now.
    fn begin_load(&self, max_age: Duration) -> bool {
        let (mut state, now) = self.lock();
        let is_due = now >= state.skip_store_until.max(state.loaded_at.plus(max_age));
        if is_due {
            state.loaded_at = now;
        }
        is_due
    }

    /// Loads what other replicas have stored, if the last load is `max_age` old and the store
    /// answers soon.
    pub(super) async fn catch_up(self: &Arc<Self>, max_age: Duration) {
        if self.store.is_none() || !self.begin_load(max_age) {
            return;
        }
        let late = |_| Err(Error::new(format!("no answer within {LOAD_LIMIT:?}")));
        if let Err(error) = timeout(LOAD_LIMIT, self.load()).await.unwrap_or_else(late) {
            tracing::warn!(
                target: LOG,
                error = format_args!("{error:#}"),
                "the store failed to load profile health"
            );
            let (mut state, now) = self.lock();
            state.skip_store_until = now.plus(STORE_BACKOFF);
        }
    }

    pub(super) async fn load(self: &Arc<Self>) -> Result<(), Error> {
        let Some(store) = &self.store else {
            return Ok(());
        };
        let key = |member: &Member| member.store_key.clone();
        let keys: Vec<_> = self.lock().0.pool.members.iter().map(key).collect();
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
        let has_changed = member.health.merge(&record.health, now, &self.config)
            | member.login.merge(&record.login);
        record.health.clone_from(&member.health);
        record.login.clone_from(&member.login);
        has_changed
    }

    /// Writes a member's health in the background, after any write of it that is running.
    pub(super) fn save(self: &Arc<Self>, index: usize) {
        if self.store.is_none() {
            return;
        }
        let writes = self.lock().0.pool.members[index].writes.clone();
        let shared = self.clone();
        let write = async move {
            // A write that has yet to begin will take this change along.
            let Ok(waiting) = writes.waiting.try_lock() else {
                return;
            };
            let _running = writes.running.lock().await;
            drop(waiting);
            if let Err(error) = shared.update(index, |_, _| false).await {
                tracing::warn!(
                    target: LOG,
                    error = format_args!("{error:#}"),
                    "the store failed to save profile health"
                );
            }
        };
        detach(write.boxed());
    }

    /// Merges a member with its record, lets `edit` change the result, and stores it atomically.
    /// `edit` says whether it changed anything, and may be called several times.
    pub(super) async fn update(
        &self,
        index: usize,
        mut edit: impl FnMut(&mut HealthRecord, Timestamp) -> bool,
    ) -> Result<(), Error> {
        let key = self.lock().0.pool.members[index].store_key.clone();
        for _ in 0..WRITE_ROUNDS {
            let mut stored = match &self.store {
                Some(store) => store.load(std::slice::from_ref(&key)).await?,
                None => Vec::new(),
            };
            let mut record = stored.pop().flatten().unwrap_or_default();
            let has_changed = self.merge(index, &mut record);
            let now = self.lock().1;
            if !(edit(&mut record, now) || has_changed) {
                return Ok(());
            }
            record.version = record.version.saturating_add(1);
            let is_stored = match &self.store {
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

debug_fields!(Shared, config);
