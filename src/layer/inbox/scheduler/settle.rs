//! Decides what becomes of a message whose run has ended or changed, and says what to write.

use std::{mem, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::ChatScheduler;
use crate::{
    layer::inbox::{
        Change, LOG,
        journal::RunJournal,
        policy::is_overload,
        run::Run,
        stored::StoredMessage,
        writes::{PendingChange, Writes},
    },
    message::{Error, LlmError, NotReady},
    turn::{DelayNotice, Journal},
    util::after,
};

const OVERLOAD_PAUSE: Duration = Duration::from_millis(500);

impl ChatScheduler {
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
                self.changes.push(Change::Remove(id).into());
                has_grown = true;
            }
        }
        let position = self.position(lead)?;
        if has_grown {
            let messages = self.runs[position].stored.messages.clone();
            self.changes
                .push(PendingChange::Message(lead, Box::new(messages)));
        }
        Some(position)
    }

    fn position(&self, id: u64) -> Option<usize> {
        self.runs.iter().position(|run| run.stored.id == id)
    }

    pub(super) fn settle(&mut self, id: u64, result: Result<(), Error>, now: Instant) {
        let Some(position) = self.merge_runs(id).or_else(|| self.position(id)) else {
            return;
        };
        self.forget_stopped_by(position);
        let run = self.runs.remove(position);
        let (journal, was_visible) = (run.journal.0.clone(), run.turn.is_visible());
        let (turn, was_managed) = (run.turn.clone(), run.turn.is_managed());
        let is_unrecorded = run.is_stopped_before_history();
        let mut stored = run.finish();
        if is_unrecorded {
            stored.stop();
            return self.put_back(stored);
        }
        let Err(error) = result else {
            if turn.is_stopped() {
                self.end_outage_after_stop();
            } else if !stored.is_urgent() {
                self.outage.end();
            }
            return self.changes.push(Change::Remove(stored.id).into());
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
        if !turn.will_retry(&error) {
            if journal.patience.has_blamed() {
                tracing::warn!(target: LOG, %chat, id = stored.id, "the model keeps failing on this message, and answers others");
            }
            return self
                .changes
                .extend(stored.bury(format!("{error:#}"), &self.policy));
        }
        if is_overload(&error, stored.has_begun()) {
            self.take_back(|run| run.stored.id > stored.id);
            self.window = self.runs.len().max(1);
            self.paused_until = Some(now + OVERLOAD_PAUSE);
        } else if error.find::<LlmError>().is_some() && stored.needs_reply() {
            self.take_back(|_| true);
            let age = stored.age(now);
            // In a group the next message to be tried may be another one.
            if DelayNotice::is_in(&stored.progress.record) {
                self.outage.mark_told();
            }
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
    pub(super) fn take_back(&mut self, chosen: impl Fn(&Run) -> bool) {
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
            let stopped = self.runs.iter_mut().filter(|run| run.turn.is_stopped());
            self.changes.extend(stopped.map(Run::forget_reply));
        }
    }

    fn put_back(&mut self, mut stored: StoredMessage) {
        self.changes.push(stored.update(false));
        self.waiting.insert(stored.id, stored);
    }

    /// Shortens what many tries have left in the store. Write this only with the lease's release: if
    /// a repeat of the write came late, it would undo what had been appended since.
    pub(in crate::layer::inbox) fn compact(&self) -> impl Iterator<Item = PendingChange> {
        self.waiting.values().filter_map(StoredMessage::compact)
    }

    /// All that has changed since the last call.
    pub(in crate::layer::inbox) fn take_writes(&mut self) -> Writes {
        let changed = |run: &Run| Some((run.stored.id, run.journal.0.take_changes()?));
        let changed: Vec<_> = self.runs.iter().filter_map(changed).collect();
        let mut committers = Vec::new();
        for (id, waiting) in changed {
            if let Some(position) = self.merge_runs(id) {
                self.forget_stopped_by(position);
                self.changes.push(self.runs[position].update());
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
