//! What the chats of a process learn from each other about a model, and the pace of their retries.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use hashlink::LruCache;
use tokio::{
    sync::{Mutex as FairMutex, Notify},
    time::{Instant, timeout_at},
};

use crate::util::{debug_fields, lock};

/// Retries a second when an outage begins.
const FIRST_RATE: f64 = 1.0;
/// Faster than this, the timer cannot space them.
const HIGHEST_RATE: f64 = 1_000.0;
/// A model that has come back is noticed within this time.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// For how many models the latest answer is remembered while none of them fails.
const REMEMBERED_MODELS: usize = 256;

/// Names the model that a turn asked for. `None` if no layer has said.
pub(super) type ModelName = Option<Arc<str>>;

/// Keeps track of the models that stored messages are waiting for.
///
/// Inboxes whose turns ask the same models should [share](crate::InboxLayer::with_outage_tracker)
/// one. Then they recover at one pace, and an answer in any of them shows that a model works.
#[derive(Clone, Default)]
pub struct OutageTracker(Arc<Mutex<Models>>);

struct Models {
    failing: HashMap<ModelName, Weak<FailingModel>>,
    /// The latest start of a turn that was answered. A slow first try is judged by it.
    worked_at: LruCache<ModelName, Instant>,
}

impl Default for Models {
    fn default() -> Self {
        Self {
            failing: HashMap::new(),
            worked_at: LruCache::new(REMEMBERED_MODELS),
        }
    }
}

debug_fields!(OutageTracker);

impl OutageTracker {
    /// The model is tracked for as long as the result is held.
    pub(super) fn track(&self, name: &ModelName, now: Instant) -> Arc<FailingModel> {
        let mut models = lock(&self.0);
        if let Some(model) = models.failing.get(name).and_then(Weak::upgrade) {
            return model;
        }
        let model = Arc::new(FailingModel::new(models.worked_at.peek(name).copied(), now));
        models.failing.retain(|_, model| model.strong_count() > 0);
        models.failing.insert(name.clone(), Arc::downgrade(&model));
        model
    }

    /// Records that the model has begun to answer a turn that started at `started`.
    pub(super) fn answered(&self, name: &ModelName, started: Instant) {
        let mut models = lock(&self.0);
        match models.worked_at.get_mut(name) {
            Some(worked_at) => *worked_at = started.max(*worked_at),
            None => drop(models.worked_at.insert(name.clone(), started)),
        }
        if let Some(model) = models.failing.get(name).and_then(Weak::upgrade) {
            model.answered(started);
        }
    }
}

/// A model that has failed a message which is still waiting.
pub(super) struct FailingModel {
    state: Mutex<State>,
    /// The chats that are due for a retry. It holds the time of the latest one.
    line: FairMutex<Instant>,
    sped_up: Notify,
}

struct State {
    /// Retries a second. Each answer adds one and each failure halves it, as in TCP's slow start.
    rate: f64,
    /// The first failure since the latest answer.
    failing_since: Option<Instant>,
    results: Results,
}

/// How a model's turns have fared since it began to be tracked.
#[derive(Clone, Copy, Default)]
pub(super) struct Results {
    pub(super) answers: u64,
    pub(super) failures: u64,
    /// The failures of messages that had not failed before.
    pub(super) first_failures: u64,
    /// The latest start of a turn that was answered.
    pub(super) worked_at: Option<Instant>,
}

impl FailingModel {
    fn new(worked_at: Option<Instant>, now: Instant) -> Self {
        Self {
            state: Mutex::new(State {
                rate: FIRST_RATE,
                failing_since: None,
                results: Results {
                    worked_at,
                    ..Results::default()
                },
            }),
            line: FairMutex::new(now),
            sped_up: Notify::new(),
        }
    }

    pub(super) fn results(&self) -> Results {
        lock(&self.state).results
    }

    fn answered(&self, started: Instant) {
        let mut state = lock(&self.state);
        state.rate = (state.rate + 1.0).min(HIGHEST_RATE);
        state.failing_since = None;
        state.results.answers += 1;
        state.results.worked_at = state.results.worked_at.max(Some(started));
        self.sped_up.notify_one();
    }

    pub(super) fn failed(&self, is_first: bool, now: Instant) {
        let mut state = lock(&self.state);
        // A short outage is probed each second, and a long one less often.
        let failing_for = now - *state.failing_since.get_or_insert(now);
        let pause = (failing_for / 10).clamp(Duration::from_secs(1), LONGEST_PAUSE);
        state.rate = (state.rate / 2.0).max(1.0 / pause.as_secs_f64());
        state.results.failures += 1;
        state.results.first_failures += u64::from(is_first);
    }

    /// Resolves when the caller may retry. Callers are served in order.
    pub(super) async fn retry_slot(self: Arc<Self>) {
        let mut latest = self.line.lock().await;
        loop {
            let pause = Duration::from_secs_f64(1.0 / lock(&self.state).rate);
            if *latest + pause <= Instant::now() {
                return *latest = Instant::now();
            }
            let _elapsed = timeout_at(*latest + pause, self.sped_up.notified()).await;
        }
    }
}
