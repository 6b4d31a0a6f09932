//! Decides which of a chat's messages run, and when.

mod settle;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use tokio::{sync::Notify, time::Instant};
use tower::Service;

use super::{
    Change, LOG,
    lease::LeaseClock,
    outage::OutageWait,
    page::{Overflow, Page},
    policy::Policy,
    run::{InnerService, NoticeCall, Run},
    shared::Shared,
    stored::StoredMessage,
    writes::PendingChange,
};
use crate::{
    message::{BoxError, Inbound, Intent, Notice},
    state::FormatError,
    turn::{DelayNotice, StoppedSomething, WaitingTime},
};

/// How many of a chat's messages are with the inner service at once: what Queue holds by default.
const WINDOW: usize = 20;
/// How many of a chat's messages are in memory, besides those that overtake.
pub(super) const LOOKAHEAD: usize = 256;

/// A chat's messages that have been read and are not yet dealt with.
pub(super) struct ChatScheduler {
    policy: Policy,
    clock: Arc<LeaseClock>,
    wake_writer: Arc<Notify>,
    waiting: BTreeMap<u64, StoredMessage>,
    /// What comes after all that waits in order.
    overflow: Overflow,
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
    /// The entries that ask for a notice, and wait their turn or for a sign of Deliver.
    stored_notices: VecDeque<StoredMessage>,
    has_deliver: Arc<AtomicBool>,
    changes: Vec<PendingChange>,
}

impl ChatScheduler {
    pub(super) fn new(shared: &Shared, clock: Arc<LeaseClock>, wake_writer: Arc<Notify>) -> Self {
        Self {
            policy: shared.policy,
            outage: OutageWait::new(shared.outages.clone(), shared.policy.model_outage),
            notice: None,
            stored_notices: VecDeque::new(),
            has_deliver: shared.has_deliver.clone(),
            overflow: Overflow::default(),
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

    fn len(&self) -> usize {
        self.waiting.len() + self.runs.len()
    }

    pub(super) fn is_running(&self) -> bool {
        !self.runs.is_empty()
    }

    /// Whether the chat can be given up. One that waits for a model keeps its place in the queue, and
    /// one with a deep backlog would have to be read again to its end.
    pub(super) fn is_idle(&self) -> bool {
        let waits_for_model = self.next_in_order().is_some_and(|it| it.outage().is_some());
        let keeps_waiting =
            (waits_for_model || !self.overflow.is_empty()) && self.last_to_run.is_none();
        !self.is_running() && self.notice.is_none() && !keeps_waiting
    }

    /// How long a chat that is given up now need not be looked at. A place in the queue for a model is
    /// not stored, so the next holder has to take one at once.
    pub(super) fn release_wait(&self, held_until: Option<Instant>) -> Duration {
        let waits_for_model = self.waiting.values().any(|it| it.outage().is_some());
        let until = held_until.filter(|_| !waits_for_model);
        until.map_or(Duration::ZERO, |until| until - Instant::now())
    }

    /// Leaves to another process every message whose turn has not begun, or is still queued.
    pub(super) fn stop_starting(&mut self) {
        self.last_to_run = Some(0);
        self.take_back(|run| !run.turn.is_managed() || WaitingTime::is_running(&run.turn));
    }

    /// Takes entries that have not been read before.
    pub(super) fn push(&mut self, page: Page) {
        for (id, stored) in page.messages {
            let is_full = !self.overflow.is_empty() || self.len() >= LOOKAHEAD;
            match stored {
                Ok(stored) if stored.is_notice => self.stored_notices.push_back(stored),
                Ok(stored) if is_full && !stored.overtakes(&self.policy) => {
                    self.overflow.push(stored);
                }
                stored => self.load(id, stored),
            }
        }
    }

    /// If there is room for some of the overflow: after which id to read it again, and how much.
    pub(super) fn wants_refill(&self) -> Option<(u64, usize)> {
        let first = self.overflow.first_id()?;
        (self.len() <= LOOKAHEAD / 2).then(|| (first.saturating_sub(1), LOOKAHEAD - self.len()))
    }

    pub(super) fn refill(&mut self, mut page: Page) {
        self.overflow.claim(&mut page);
        for (id, stored) in page.messages {
            self.load(id, stored);
        }
    }

    fn load(&mut self, id: u64, stored: Result<StoredMessage, FormatError>) {
        match stored {
            Ok(stored) => drop(self.waiting.insert(id, stored)),
            Err(error) => {
                tracing::error!(target: LOG, id, %error, "a message became a dead letter");
                let keep = self.policy.keep_dead_letters;
                self.changes
                    .push(Change::Bury(id, error.to_string(), keep).into());
            }
        }
    }

    /// Sends the next stored notice ahead of all that waits. Only Deliver knows what to do with one,
    /// so it is dropped if the chat's messages have all gone without a sign of that.
    fn start_notice(&mut self) {
        if self.stored_notices.is_empty() {
            return;
        }
        if !self.has_deliver.load(Ordering::Relaxed) {
            if self.len() == 0 && self.overflow.is_empty() {
                let dropped = self.stored_notices.drain(..);
                self.changes
                    .extend(dropped.map(|it| Change::Remove(it.id).into()));
            }
        } else if self.notice.is_none()
            && let Some(stored) = self.stored_notices.pop_front()
        {
            // With this intent it passes what waits in Debounce and Queue too.
            let message = stored.messages.to_inbound().with_intent(Intent::Status);
            self.notice = Some(NoticeCall::new(message));
            self.changes.push(Change::Remove(stored.id).into());
        }
    }

    /// Starts all that may start. If only time holds up the next message, says until when.
    pub(super) fn advance(&mut self, now: Instant) -> Option<Instant> {
        if self.unready_until.is_some_and(|until| until > now) {
            return self.unready_until;
        }
        self.start_notice();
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

    /// Tells the chat of the delay when that is due, and queues the message for a retry once
    /// its backoff is over. Gives `None` if it may start, and otherwise when to look again.
    fn wait_for_model(
        &mut self,
        id: u64,
        backoff: Option<Instant>,
        now: Instant,
    ) -> Option<Instant> {
        // Nobody has asked for what the program sends, so its delay is no news.
        let is_awaited = self.waiting.values().any(|it| it.expects_reply);
        let stored = self.waiting.get_mut(&id)?;
        let age = stored.age(now);
        let outage = stored.progress.outage.as_mut()?;
        outage.is_told |= DelayNotice::is_in(&stored.progress.record);
        self.outage.resume(id, outage, age, now);
        let held_until = backoff.or_else(|| self.outage.ask_for_slot(age, now))?;
        match self.outage.notice_at(age, now).filter(|_| is_awaited) {
            Some(notice_at) if notice_at > now => return Some(notice_at.min(held_until)),
            Some(_) => {
                outage.is_told = true;
                self.outage.mark_told();
                self.notice = Some(NoticeCall::new(stored.notice(Notice::Delayed)));
                self.changes.push(stored.update(false));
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
        let waiting = self.waiting.values();
        let stopped = waiting.filter(|other| command.stops(other.id, other.sender.as_deref()));
        let mut stopped: Vec<u64> = stopped.map(|other| other.id).collect();
        stopped.extend(self.overflow.stop(command));
        for id in &stopped {
            tracing::debug!(target: LOG, id, "a waiting message was stopped");
            match self.waiting.get_mut(id).filter(|it| it.awaits_history()) {
                // The model must learn of the tools that have run, so one more run records them.
                Some(stored) => {
                    stored.stop();
                    self.changes.push(stored.update(false));
                }
                None => {
                    self.waiting.remove(id);
                    self.changes.push(Change::Remove(*id).into());
                }
            }
        }
        self.end_outage_after_stop();
        self.start(id, now);
        if !stopped.is_empty()
            && let Some(run) = self.runs.last()
        {
            run.turn.insert(StoppedSomething);
        }
    }

    /// In a group, another sender's message may go on waiting.
    fn end_outage_after_stop(&mut self) {
        let running = self.runs.iter().map(|run| &run.stored);
        let mut left = self.waiting.values().chain(running);
        if left.all(StoredMessage::is_urgent) {
            self.outage.end();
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
        let age = stored.age(now);
        let patience = self.outage.start(id, age, now);
        let notice = self.outage.notice_for_run(stored.outage().is_some(), age);
        let notice = notice.filter(|_| stored.needs_reply());
        let run = Run::new(stored, self.policy, patience, clock, wake_writer, now);
        if let Some(notice) = notice {
            run.turn.insert(notice);
        }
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
            if !self.has_deliver.load(Ordering::Relaxed) && run.turn.is_managed() {
                self.has_deliver.store(true, Ordering::Relaxed);
                // A stored notice may have waited for this.
                self.wake_writer.notify_one();
            }
            if let Some(started) = run.take_answered() {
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
}
