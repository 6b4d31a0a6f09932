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
    outage::OutageWait,
    policy::{Policy, is_overload},
    run::{InnerService, NoticeCall, Run},
    shared::Shared,
    stored::StoredMessage,
};
use crate::{
    message::{BoxError, Error, Inbound, LlmError, NotReady, Notice},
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
    outage: OutageWait,
    notice: Option<NoticeCall>,
    changes: Vec<Change>,
}

/// Changes to store as one, and the turns that wait for that.
pub(super) struct Writes {
    pub(super) changes: Vec<Change>,
    pub(super) committers: Vec<oneshot::Sender<()>>,
}

impl ChatScheduler {
    pub(super) fn new(shared: &Shared, clock: Arc<LeaseClock>, wake_writer: Arc<Notify>) -> Self {
        Self {
            policy: shared.policy,
            outage: OutageWait::new(shared.outages.clone(), shared.policy.model_outage),
            notice: None,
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

    /// Whether the chat can be given up. One that waits for a model keeps its place in line.
    pub(super) fn is_idle(&self) -> bool {
        let waits_for_model = self.next_in_order().is_some_and(|it| it.outage().is_some());
        let keeps_waiting = waits_for_model && self.last_to_run.is_none();
        !self.is_running() && self.notice.is_none() && !keeps_waiting
    }

    /// Leaves to another process every message whose turn has not begun.
    pub(super) fn stop_starting(&mut self) {
        self.last_to_run = Some(0);
        self.take_back(|run| !run.turn.is_managed());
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
        while let Some(next) = self.next_in_order() {
            let due_at = next.due_at().max(self.paused_until.unwrap_or(now));
            let (id, overtakes) = (next.id, next.overtakes(&policy));
            let has_room = !overtakes && self.has_room_for(next) && self.notice.is_none();
            let mut held_until = Some(due_at).filter(|due_at| *due_at > now);
            if has_room && next.outage().is_some() {
                held_until = self.wait_for_model(id, held_until, now);
            }
            if overtakes && self.has_room_to_overtake() {
                self.overtake(id, now);
            } else if has_room && held_until.is_none() {
                self.start(id, now);
            } else if let Some(id) = self.next_to_overtake() {
                self.overtake(id, now);
            } else {
                return held_until;
            }
        }
        None
    }

    /// Tells the chat of the delay when that is due, and gets the message in line for a retry once
    /// its backoff is over. Gives `None` if it may start, and otherwise when to look again.
    fn wait_for_model(
        &mut self,
        id: u64,
        backoff: Option<Instant>,
        now: Instant,
    ) -> Option<Instant> {
        let stored = self.waiting.get_mut(&id)?;
        let age = stored.age(now);
        let outage = stored.progress.outage.as_mut()?;
        self.outage.resume(id, outage, age, now);
        let held_until = backoff.or_else(|| self.outage.ask_for_slot(age, now))?;
        match self.outage.notice_at(age, now) {
            Some(notice_at) if notice_at > now => return Some(notice_at.min(held_until)),
            Some(_) => {
                outage.is_told = true;
                self.outage.mark_told();
                self.notice = Some(NoticeCall::new(stored.notice(Notice::Delayed)));
                self.changes
                    .push(Change::Progress(id, stored.progress.encode()));
            }
            None => {}
        }
        Some(held_until)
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
        if !stopped.is_empty() {
            self.outage.end();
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
        let patience = self.outage.start(id, stored.age(now), now);
        let run = Run::new(stored, self.policy, patience, clock, wake_writer, now);
        self.runs.push(run);
    }

    /// Drives the runs, and is ready each time something has ended.
    pub(super) fn poll<S>(&mut self, inner: &mut InnerService<S>, cx: &mut Context<'_>) -> Poll<()>
    where
        S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static> + Clone,
    {
        if let Some(notice) = &mut self.notice
            && notice.poll(inner, cx).is_ready()
        {
            self.notice = None;
            return Poll::Ready(());
        }
        let mut earlier_have_started = true;
        for position in 0..self.runs.len() {
            let run = &mut self.runs[position];
            earlier_have_started = earlier_have_started && run.poll_start(inner, cx).is_ready();
            let ended = run.poll_end(cx);
            let has_answer = |_: &mut _| run.turn.is_visible();
            if let Some(started) = run.asked_at.take_if(has_answer) {
                self.outage
                    .answered(&run.turn, run.stored.is_talk(), started);
            }
            if let Poll::Ready(result) = ended {
                let id = run.stored.id;
                self.settle(id, result, Instant::now());
                return Poll::Ready(());
            }
        }
        self.outage.poll_slot(cx)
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
        let (turn, was_managed) = (run.turn.clone(), run.turn.is_managed());
        let mut stored = run.finish();
        let Err(error) = result else {
            if !stored.overtakes(&self.policy) {
                self.outage.end();
            }
            return self.changes.push(Change::Remove(stored.id));
        };
        let chat = self.clock.lease.chat.clone();
        if !was_managed && !was_visible && error.find::<NotReady>().is_some() {
            let wait = self.policy.backoff.delay(1, 0.5).max(OVERLOAD_PAUSE);
            let error = format_args!("{error:#}");
            tracing::error!(target: LOG, %chat, ?wait, error, "the chat's messages stay stored");
            self.unready_until = Some(after(now, wait));
            self.take_back(|run| run.stored.id > stored.id);
            return self.put_back(stored);
        }
        // Without a record of what the chat has seen, another run would show it again.
        let is_unrecorded = was_visible && !stored.has_begun();
        let is_of_model = error.find::<LlmError>().is_some() && !stored.has_begun();
        if !journal.will_retry(&error) || is_unrecorded || (is_of_model && turn.effects() > 0) {
            return self
                .changes
                .extend(stored.bury(format!("{error:#}"), &self.policy));
        }
        if is_overload(&error, stored.has_begun()) {
            self.take_back(|run| run.stored.id > stored.id);
            self.window = self.runs.len().max(1);
            self.paused_until = Some(now + OVERLOAD_PAUSE);
        } else if is_of_model {
            self.take_back(|_| true);
            let age = stored.age(now);
            let (outage, wait) = self.outage.failed(stored.id, &turn, &error, age, now);
            if stored.progress.outage.replace(outage).is_none() {
                let error = format_args!("{error:#}");
                tracing::warn!(target: LOG, %chat, error, "a message waits for the model");
            }
            stored.progress.due_at_age = age.saturating_add(wait);
        } else {
            self.take_back(|_| true);
            let tries = stored.progress.failed_tries.saturating_add(1);
            let wait = self.policy.wait(&error, tries, jitter(stored.id));
            let error = format_args!("{error:#}");
            tracing::warn!(target: LOG, %chat, tries, ?wait, error, "a reply will be tried again");
            stored.progress.failed_tries = tries;
            stored.progress.due_at_age = stored.age(now).saturating_add(wait);
        }
        self.put_back(stored);
    }

    /// Takes back the `chosen` runs that have shown and done nothing, so that none
    /// passes one that has to wait.
    fn take_back(&mut self, chosen: impl Fn(&Run) -> bool) {
        let ids: Vec<u64> = self.runs.iter().map(|run| run.stored.id).collect();
        for id in ids {
            self.merge_runs(id);
        }
        let (taken, running) = mem::take(&mut self.runs).into_iter().partition(|run| {
            chosen(run)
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
