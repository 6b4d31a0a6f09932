//! Decides which of a chat's messages run, and what becomes of each. It is handed the time, and
//! says what to write.

use std::{
    collections::BTreeMap,
    mem,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    sync::{Notify, oneshot},
    time::Instant,
};
use tower::Service;

use super::{
    Change, Entry, LOG,
    journal::{LeaseClock, RunJournal},
    policy::{Policy, is_overload},
    run::{InnerService, Run},
    stored::StoredMessage,
};
use crate::{
    message::{BoxError, Error, Inbound, NotReady},
    turn::{Journal, StoppedSomething},
    util::after,
};

/// How many of a chat's messages are with the inner service at once: what Queue holds by default.
const WINDOW: usize = 20;
const OVERLOAD_PAUSE: Duration = Duration::from_millis(500);

/// A chat's messages that have been read and are not yet dealt with.
pub(super) struct ChatScheduler {
    policy: Policy,
    clock: Arc<LeaseClock>,
    wake_writer: Arc<Notify>,
    waiting: BTreeMap<u64, StoredMessage>,
    /// In the order in which the inner service is called.
    runs: Vec<Run>,
    window: usize,
    /// After an overload, only messages that overtake start before this.
    paused_until: Option<Instant>,
    /// After the inner service has failed to get ready, no message starts before this.
    unready_until: Option<Instant>,
    /// Later messages are left to another process, unless they overtake.
    pub(super) last_to_run: Option<u64>,
    changes: Vec<Change>,
}

/// Changes to store as one, and the turns that wait for that.
pub(super) struct Writes {
    pub(super) changes: Vec<Change>,
    pub(super) committers: Vec<oneshot::Sender<()>>,
}

impl ChatScheduler {
    pub(super) fn new(policy: Policy, clock: Arc<LeaseClock>, wake_writer: Arc<Notify>) -> Self {
        Self {
            policy,
            clock,
            wake_writer,
            waiting: BTreeMap::new(),
            runs: Vec::new(),
            window: WINDOW,
            paused_until: None,
            unready_until: None,
            last_to_run: None,
            changes: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len() + self.runs.len()
    }

    pub(super) fn is_running(&self) -> bool {
        !self.runs.is_empty()
    }

    pub(super) fn push(&mut self, entry: &Entry, now: Instant) {
        match StoredMessage::read(entry, now) {
            Ok(stored) => drop(self.waiting.insert(stored.id, stored)),
            Err(error) => {
                tracing::error!(target: LOG, id = entry.id, %error, "a message became a dead letter");
                let keep = self.policy.keep_dead_letters;
                self.changes
                    .push(Change::Bury(entry.id, error.to_string(), keep));
            }
        }
    }

    /// Starts all that may start. If only time holds up the next message, says until when.
    pub(super) fn advance(&mut self, now: Instant) -> Option<Instant> {
        if self.unready_until.is_some_and(|until| until > now) {
            return self.unready_until;
        }
        let policy = self.policy;
        let mut held_until = None;
        while let Some(next) = self.next_in_order() {
            let due_at = next.due_at().max(self.paused_until.unwrap_or(now));
            let id = next.id;
            if next.overtakes(&policy) && self.has_room_to_overtake() {
                self.overtake(id, now);
            } else if !next.overtakes(&policy) && self.has_room_for(next) && due_at <= now {
                self.start(id, now);
            } else if let Some(id) = self.next_to_overtake() {
                self.overtake(id, now);
            } else {
                held_until = Some(due_at).filter(|due_at| *due_at > now);
                break;
            }
        }
        held_until
    }

    /// A reply that has begun is finished before any other.
    fn next_in_order(&self) -> Option<&StoredMessage> {
        let last = self.last_to_run.unwrap_or(u64::MAX);
        let may_run = |stored: &&StoredMessage| stored.id <= last || stored.overtakes(&self.policy);
        let mut waiting = self.waiting.values().filter(may_run);
        let begun = waiting.clone().find(|stored| stored.has_begun());
        begun.or_else(|| waiting.next())
    }

    fn next_to_overtake(&self) -> Option<u64> {
        let mut waiting = self.waiting.values();
        let stored = waiting.find(|stored| stored.overtakes(&self.policy))?;
        self.has_room_to_overtake().then_some(stored.id)
    }

    fn has_room_to_overtake(&self) -> bool {
        self.runs.len() < 2 * WINDOW
    }

    fn has_room_for(&self, stored: &StoredMessage) -> bool {
        let policy = &self.policy;
        let running = self.runs.iter().map(|run| &run.stored);
        let mut running = running.filter(|stored| !stored.overtakes(policy));
        match stored.runs_alone(policy) {
            true => running.next().is_none(),
            false => {
                running.clone().count() < self.window && running.all(|it| !it.runs_alone(policy))
            }
        }
    }

    /// The layers below know nothing of the messages that wait here, so a `/stop` ends those here.
    fn overtake(&mut self, id: u64, now: Instant) {
        let Some(command) = self.waiting.get(&id) else {
            return;
        };
        let stopped = self.waiting.values().filter(|other| command.stops(other));
        let stopped: Vec<u64> = stopped.map(|other| other.id).collect();
        for id in &stopped {
            tracing::debug!(target: LOG, id, "a waiting message was stopped");
            self.waiting.remove(id);
            self.changes.push(Change::Remove(*id));
        }
        self.start(id, now);
        if !stopped.is_empty()
            && let Some(run) = self.runs.last()
        {
            run.turn.insert(StoppedSomething);
        }
    }

    fn start(&mut self, id: u64, now: Instant) {
        let Some(mut stored) = self.waiting.remove(&id) else {
            return;
        };
        stored.prepare(&self.policy);
        // The run that was only to send the failure notice has crashed too.
        if stored.progress.open_runs > self.policy.max_crashes {
            return self
                .changes
                .extend(stored.bury(String::new(), &self.policy));
        }
        let (clock, wake_writer) = (self.clock.clone(), self.wake_writer.clone());
        let run = Run::new(stored, self.policy, clock, wake_writer, now);
        self.runs.push(run);
    }

    /// Drives the runs, and is ready each time one has ended.
    pub(super) fn poll<S>(&mut self, inner: &mut InnerService<S>, cx: &mut Context<'_>) -> Poll<()>
    where
        S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static> + Clone,
    {
        let mut earlier_have_started = true;
        for position in 0..self.runs.len() {
            let run = &mut self.runs[position];
            earlier_have_started = earlier_have_started && run.poll_start(inner, cx).is_ready();
            if let Poll::Ready(result) = run.poll_end(cx) {
                let id = run.stored.id;
                self.settle(id, result, Instant::now());
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }

    /// Makes one run, and one entry, of all that share the turn of `id`. Gives its position.
    fn merge_runs(&mut self, id: u64) -> Option<usize> {
        let turn = &self.runs[self.position(id)?].turn;
        let entries = turn.get::<Arc<RunJournal>>()?.entries();
        let (&lead, merged) = entries.split_first()?;
        self.position(lead)?;
        let mut has_grown = false;
        for &id in merged {
            if let Some(position) = self.position(id) {
                let run = self.runs.remove(position);
                let lead = self.position(lead)?;
                self.runs[lead].absorb(run);
                self.changes.push(Change::Remove(id));
                has_grown = true;
            }
        }
        let position = self.position(lead)?;
        if has_grown {
            let messages = self.runs[position].stored.messages.encode();
            self.changes.push(Change::Message(lead, messages));
        }
        Some(position)
    }

    fn position(&self, id: u64) -> Option<usize> {
        self.runs.iter().position(|run| run.stored.id == id)
    }

    fn settle(&mut self, id: u64, result: Result<(), Error>, now: Instant) {
        let Some(position) = self.merge_runs(id).or_else(|| self.position(id)) else {
            return;
        };
        self.forget_stopped_by(position);
        let run = self.runs.remove(position);
        let (journal, was_visible) = (run.journal.0.clone(), run.turn.is_visible());
        let was_managed = run.turn.is_managed();
        let mut stored = run.finish();
        let Err(error) = result else {
            return self.changes.push(Change::Remove(stored.id));
        };
        let chat = self.clock.lease.chat.clone();
        if !was_managed && !was_visible && error.find::<NotReady>().is_some() {
            let wait = self.policy.backoff.delay(1, 0.5).max(OVERLOAD_PAUSE);
            let error = format_args!("{error:#}");
            tracing::error!(target: LOG, %chat, ?wait, error, "the chat's messages stay stored");
            self.unready_until = Some(after(now, wait));
            self.take_back(stored.id);
            return self.put_back(stored);
        }
        // Without a record of what the chat has seen, another run would show it again.
        if !journal.will_retry(&error) || (was_visible && !stored.has_begun()) {
            return self
                .changes
                .extend(stored.bury(format!("{error:#}"), &self.policy));
        }
        if is_overload(&error, stored.has_begun()) {
            self.take_back(stored.id);
            self.window = self.runs.len().max(1);
            self.paused_until = Some(now + OVERLOAD_PAUSE);
        } else {
            self.take_back(0);
            let tries = stored.progress.failed_tries.saturating_add(1);
            let wait = self.policy.wait(&error, tries, jitter(stored.id));
            let error = format_args!("{error:#}");
            tracing::warn!(target: LOG, %chat, tries, ?wait, error, "a reply will be tried again");
            stored.progress.failed_tries = tries;
            stored.progress.due_at_age = stored.age(now).saturating_add(wait);
        }
        self.put_back(stored);
    }

    /// Takes back the messages after `after_id` that have shown and done nothing, so that none
    /// passes one that has to wait.
    fn take_back(&mut self, after_id: u64) {
        let ids: Vec<u64> = self.runs.iter().map(|run| run.stored.id).collect();
        for id in ids {
            self.merge_runs(id);
        }
        let (taken, running) = mem::take(&mut self.runs).into_iter().partition(|run| {
            run.stored.id > after_id
                && !run.stored.overtakes(&self.policy)
                && !run.turn.is_visible()
                && !run.turn.is_stopped()
                && run.turn.effects() == 0
                && run.journal.0.record().failure.is_none()
        });
        self.runs = running;
        for run in taken {
            self.put_back(Run::into_stored(run));
        }
    }

    /// A stopped turn still finishes its send. A crash meanwhile must not bring back the rest of a
    /// reply whose `/stop` has been answered.
    fn forget_stopped_by(&mut self, position: usize) {
        if self.runs[position].stored.is_stop() {
            let runs = self.runs.iter();
            let stopped = runs.filter(|run| run.turn.is_stopped());
            self.changes
                .extend(stopped.map(|run| Change::Remove(run.stored.id)));
        }
    }

    fn put_back(&mut self, stored: StoredMessage) {
        self.changes
            .push(Change::Progress(stored.id, stored.progress.encode()));
        self.waiting.insert(stored.id, stored);
    }

    /// All that has changed since the last call.
    pub(super) fn take_writes(&mut self) -> Writes {
        let changed = |run: &Run| Some((run.stored.id, run.journal.0.take_changes()?));
        let changed: Vec<_> = self.runs.iter().filter_map(changed).collect();
        let mut committers = Vec::new();
        for (id, waiting) in changed {
            if let Some(position) = self.merge_runs(id) {
                self.forget_stopped_by(position);
                let run = &self.runs[position];
                let progress = run.progress().encode();
                self.changes.push(Change::Progress(run.stored.id, progress));
            }
            committers.extend(waiting);
        }
        Writes {
            changes: mem::take(&mut self.changes),
            committers,
        }
    }
}

/// A number below 1 that differs among entries, and not among runs of a test.
fn jitter(id: u64) -> f64 {
    fastrand::Rng::with_seed(id).f64()
}
