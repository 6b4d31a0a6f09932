//! One chat's wait for a model.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::time::Instant;

use super::{
    blame::Blame,
    patience::{Patience, is_throttling},
    tracker::{FailingModel, LONGEST_PAUSE, ModelName, OutageTracker},
};
use crate::{
    message::{Error, LlmError},
    turn::{AskedModel, DelayNotice, HelperModels, ModelTrouble, Turn},
    util::after,
};

/// The chat is told of the delay when its message is this old.
const NOTICE_AGE: Duration = Duration::from_secs(30);
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
/// One target's `Retry-After` says nothing of the others. Failover still obeys all of it.
const LONGEST_NAMED_WAIT: Duration = Duration::from_secs(120);

/// What is stored with a message that a model has failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Outage {
    /// The age of the message when its wait began.
    pub(crate) since_age: Duration,
    pub(crate) model: ModelName,
    /// Whether the chat needs no notice of the delay any more.
    pub(crate) is_told: bool,
}

/// Only the first message of a chat is tried again. The others wait behind it.
pub(crate) struct OutageWait {
    tracker: OutageTracker,
    limit: Duration,
    /// Since when no message of the chat has got through.
    since: Option<Instant>,
    is_told: bool,
    first: Option<First>,
}

struct First {
    id: u64,
    model: Arc<FailingModel>,
    blame: Blame,
    slot: Slot,
}

enum Slot {
    NotAsked,
    InLine(BoxFuture<'static, ()>),
    Granted,
}

impl OutageWait {
    pub(crate) fn new(tracker: OutageTracker, limit: Duration) -> Self {
        Self {
            tracker,
            limit,
            since: None,
            is_told: false,
            first: None,
        }
    }

    /// How long a message of this age has waited for the model.
    fn waited(&self, age: Duration, now: Instant) -> Duration {
        self.since.map_or(Duration::ZERO, |it| age.min(now - it))
    }

    /// For a run of the message `id` that starts now.
    pub(crate) fn start(&mut self, id: u64, age: Duration, now: Instant) -> Patience {
        if self.waited(age, now) >= self.limit {
            return Patience::None;
        }
        let Some(first) = self.first.as_mut().filter(|first| first.id == id) else {
            return Patience::Any;
        };
        first.slot = Slot::NotAsked;
        Patience::unless_own_fault(first.blame, first.model.clone())
    }

    /// The notice that a run may send, if the chat has had none. Only a retry knows of an outage.
    pub(crate) fn notice_for_run(&self, is_retry: bool, age: Duration) -> Option<DelayNotice> {
        (!self.is_told).then(|| match is_retry {
            // If the model is back, the answer makes it needless.
            true => DelayNotice::after(NOTICE_AGE.saturating_sub(age).max(SHORTEST_WAIT)),
            false => DelayNotice::on_trouble_after(NOTICE_AGE),
        })
    }

    /// Records that `turn` is being answered, if it is by a model.
    pub(crate) fn answered(&self, turn: &Turn, is_talk: bool, started: Instant) {
        let model = model_of(turn);
        if model.is_some() || is_talk {
            self.tracker.answered(&model, started);
        }
        let HelperModels(helpers) = turn.get().unwrap_or_default();
        for helper in helpers {
            let name = Some(helper.to_string().into());
            self.tracker.answered(&name, started);
        }
    }

    /// A message of the chat has been dealt with, so the next failure begins a new wait.
    pub(crate) fn end(&mut self) {
        (self.since, self.is_told, self.first) = (None, false, None);
    }

    /// Records a failure of the message `id`. Gives what to store, and the least wait for its retry.
    pub(crate) fn failed(
        &mut self,
        id: u64,
        turn: &Turn,
        error: &Error,
        age: Duration,
        now: Instant,
    ) -> (Outage, Duration) {
        let name = model_of(turn);
        let model = self.tracker.track(&name, now);
        let before = model.results();
        let may_be_own_fault = !error.find().is_some_and(is_throttling);
        let is_same = |first: &First| first.id == id && Arc::ptr_eq(&first.model, &model);
        if let Some(first) = self.first.as_mut().filter(|first| is_same(first)) {
            model.failed(false, now);
            let blame = &mut first.blame;
            blame.failed(may_be_own_fault, before, model.results(), now);
        } else {
            model.failed(true, now);
            let since = ModelTrouble::first_failure(turn).unwrap_or(now);
            let blame = Blame::new(model.results(), since, may_be_own_fault);
            self.first = Some(First::new(id, model, blame));
        }
        self.since.get_or_insert(now);
        // Only a Deliver can send the notice.
        self.is_told |= !turn.is_managed();
        let waited = self.waited(age, now);
        let named = error.find().and_then(LlmError::retry_after);
        let wait = (waited.clamp(SHORTEST_WAIT, LONGEST_PAUSE))
            .max(named.unwrap_or_default().min(LONGEST_NAMED_WAIT))
            .min(self.limit.saturating_sub(waited));
        let outage = Outage {
            since_age: age - waited,
            model: name,
            is_told: self.is_told,
        };
        (outage, wait)
    }

    /// Makes the message `id` the one that is tried again, unless it is so already.
    pub(crate) fn resume(&mut self, id: u64, outage: &Outage, age: Duration, now: Instant) {
        if self.first.as_ref().is_none_or(|first| first.id != id) {
            let model = self.tracker.track(&outage.model, now);
            let blame = Blame::new(model.results(), now, false);
            self.first = Some(First::new(id, model, blame));
            self.since = now.checked_sub(age.saturating_sub(outage.since_age));
        }
        self.is_told |= outage.is_told;
    }

    /// When that message, of this age, is to get its notice. `None` if it needs none.
    pub(crate) fn notice_at(&self, age: Duration, now: Instant) -> Option<Instant> {
        (!self.is_told).then(|| now + NOTICE_AGE.saturating_sub(age))
    }

    pub(crate) fn mark_told(&mut self) {
        self.is_told = true;
    }

    /// Queues for a retry. Gives `None` once it is granted, and otherwise the time at which
    /// the message gets its last try regardless.
    pub(crate) fn ask_for_slot(&mut self, age: Duration, now: Instant) -> Option<Instant> {
        let left = self.limit.saturating_sub(self.waited(age, now));
        let first = self.first.as_mut().filter(|_| !left.is_zero())?;
        match first.slot {
            Slot::Granted => return None,
            Slot::InLine(_) => {}
            Slot::NotAsked => first.slot = Slot::InLine(first.model.clone().retry_slot().boxed()),
        }
        Some(after(now, left))
    }

    /// Is ready once for each slot that is granted.
    pub(crate) fn poll_slot(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(first) = &mut self.first else {
            return Poll::Pending;
        };
        let Slot::InLine(slot) = &mut first.slot else {
            return Poll::Pending;
        };
        ready!(slot.poll_unpin(cx));
        first.slot = Slot::Granted;
        Poll::Ready(())
    }
}

impl First {
    fn new(id: u64, model: Arc<FailingModel>, blame: Blame) -> Self {
        Self {
            id,
            model,
            blame,
            slot: Slot::NotAsked,
        }
    }
}

fn model_of(turn: &Turn) -> ModelName {
    let AskedModel(model) = turn.get()?;
    Some(model.map_or_else(Arc::default, |model| model.to_string().into()))
}
