//! The inbox's side of a turn's journal.

use std::{
    mem,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use tokio::sync::{Notify, oneshot};

use super::{lease::LeaseClock, outage::Patience, progress::Edits};
use crate::{
    message::{Error, LlmError},
    state::Lease,
    turn::{Journal, Record, Step},
    util::lock,
};

/// Says whether a failed turn will run again. The flag is set if the error came from a sink.
type RetryPolicy = Box<dyn Fn(&Error, bool) -> bool + Send + Sync>;

/// The journal of one run. The chat's task stores its changes in the background.
pub(super) struct RunJournal {
    state: Mutex<State>,
    clock: Arc<LeaseClock>,
    /// Outside the lock, because it is read for each delta that comes during a send.
    is_closed: AtomicBool,
    wake_writer: Arc<Notify>,
    retries: RetryPolicy,
    pub(super) patience: Patience,
}

struct State {
    record: Arc<Record>,
    /// What the store lacks of the record.
    edits: Edits,
    /// The stored messages that the turn answers; the first holds the record.
    entries: Vec<u64>,
    changed: bool,
    /// `None` once the journal is closed.
    committers: Option<Vec<oneshot::Sender<()>>>,
    send_failed: bool,
}

impl RunJournal {
    /// The journal of the stored message `entry`.
    pub(super) fn new(
        entry: u64,
        record: Arc<Record>,
        clock: Arc<LeaseClock>,
        wake_writer: Arc<Notify>,
        retries: RetryPolicy,
        patience: Patience,
    ) -> Self {
        Self {
            state: Mutex::new(State {
                record,
                edits: Edits::default(),
                entries: vec![entry],
                changed: false,
                committers: Some(Vec::new()),
                send_failed: false,
            }),
            clock,
            is_closed: AtomicBool::new(false),
            wake_writer,
            retries,
            patience,
        }
    }

    /// If there is something to store, the commits that wait for it.
    pub(super) fn take_changes(&self) -> Option<Vec<oneshot::Sender<()>>> {
        let mut state = lock(&self.state);
        mem::take(&mut state.changed).then(|| state.committers.as_mut().map(mem::take))?
    }

    /// What has been appended since the last call.
    pub(super) fn take_edits(&self) -> Edits {
        mem::take(&mut lock(&self.state).edits)
    }

    /// The record, and what the store lacks of it.
    pub(super) fn finish(&self) -> (Arc<Record>, Edits) {
        let mut state = lock(&self.state);
        (state.record.clone(), mem::take(&mut state.edits))
    }

    /// Fails every commit from now on.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        lock(&self.state).committers = None;
    }

    pub(super) fn entries(&self) -> Vec<u64> {
        lock(&self.state).entries.clone()
    }

    /// Makes this turn answer the messages of `later` too.
    pub(super) fn merge(&self, later: &Self) {
        let (entries, later) = (later.entries(), later.record());
        let mut state = lock(&self.state);
        state.entries.extend(entries);
        if !later.checkpoints.is_empty() {
            let State { record, edits, .. } = &mut *state;
            edits.merge(&later, Arc::make_mut(record));
            self.mark_changed(state);
        }
    }

    fn mark_changed(&self, mut state: MutexGuard<'_, State>) {
        state.changed = true;
        drop(state);
        self.wake_writer.notify_one();
    }
}

impl Journal for RunJournal {
    fn append(&self, step: Step) {
        let mut state = lock(&self.state);
        state.send_failed |= matches!(step, Step::SendFailed { .. });
        let State { record, edits, .. } = &mut *state;
        edits.apply(step, Arc::make_mut(record));
        if state.record.has_begun() {
            self.mark_changed(state);
        }
    }

    fn commit(&self) -> BoxFuture<'static, Result<(), Error>> {
        let (committer, stored) = oneshot::channel();
        let mut state = lock(&self.state);
        if let Some(committers) = &mut state.committers {
            committers.push(committer);
        }
        self.mark_changed(state);
        let closed = |_| Error::new("the inbox has given the message to another run");
        stored.map_err(closed).boxed()
    }

    fn record(&self) -> Arc<Record> {
        lock(&self.state).record.clone()
    }

    fn lease(&self) -> &Lease {
        &self.clock.lease
    }

    fn is_leased(&self) -> bool {
        !self.is_closed.load(Ordering::Acquire) && self.clock.is_certain()
    }

    fn will_retry(&self, error: &Error) -> bool {
        let is_outage = |error| self.patience.allows(error);
        let send_failed = lock(&self.state).send_failed;
        (self.retries)(error, send_failed) || error.find::<LlmError>().is_some_and(is_outage)
    }
}
