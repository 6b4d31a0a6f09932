use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, future::BoxFuture};
use tokio::{sync::Notify, time::Instant};
use tower::Service;

use super::{
    Attempt, Change, LOG,
    journal::RunJournal,
    lease::LeaseClock,
    outage::Patience,
    policy::Policy,
    stored::{StoredMessage, awaits_history},
    writes::PendingChange,
};
use crate::{
    message::{BoxError, Error, Inbound, NotReady, Panicked},
    turn::{Journal, PacedRetry, Turn},
    util::catch_panic,
};

type Call = BoxFuture<'static, Result<(), Error>>;

/// A chat's instance of the inner service.
pub(super) struct InnerService<S> {
    pub(super) current: S,
    /// Never polled. A clone of it replaces an instance whose readiness failed, as tower requires.
    pub(super) prototype: S,
}

impl<S> InnerService<S>
where
    S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static> + Clone,
{
    /// Once the service is ready, takes `message` and calls the service with it.
    fn poll_call(
        &mut self,
        message: &mut Option<Inbound>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Call>> {
        if message.is_none() {
            return Poll::Ready(None);
        }
        let readiness = ready!(self.current.poll_ready(cx)).map_err(|error| {
            self.current = self.prototype.clone();
            NotReady::wrap(Error::new(error))
        });
        Poll::Ready(message.take().map(|message| {
            let call = readiness.and_then(|()| {
                catch_unwind(AssertUnwindSafe(|| self.current.call(message)))
                    .map_err(|payload| Error::new(Panicked::new(payload)))
            });
            catch_panic(async move { call?.await.map(drop).map_err(Error::new) }).boxed()
        }))
    }
}

/// A notice on its way through the inner service. It is not stored, and is tried once.
pub(super) struct NoticeCall {
    message: Option<Inbound>,
    call: Option<Call>,
}

impl NoticeCall {
    pub(super) fn new(message: Inbound) -> Self {
        Self {
            message: Some(message),
            call: None,
        }
    }

    pub(super) fn poll<S>(&mut self, inner: &mut InnerService<S>, cx: &mut Context<'_>) -> Poll<()>
    where
        S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static> + Clone,
    {
        let started = ready!(inner.poll_call(&mut self.message, cx));
        self.call = self.call.take().or(started);
        if let Some(call) = &mut self.call
            && let Err(error) = ready!(call.poll_unpin(cx))
        {
            tracing::warn!(target: LOG, error = format_args!("{error:#}"), "could not send a notice");
        }
        Poll::Ready(())
    }
}

/// One run of a stored message through the inner service.
pub(super) struct Run {
    /// As it was before this run.
    pub(super) stored: StoredMessage,
    pub(super) turn: Turn,
    pub(super) journal: JournalGuard,
    /// When it began, until its answer is counted. `None` for a run that only sends.
    asked_at: Option<Instant>,
    /// The message, until the run has been counted in the store and the service is ready.
    message: Option<Inbound>,
    counted: Option<Call>,
    /// Its own call, and those of the messages that were merged into it.
    calls: Vec<Call>,
}

/// A journal that fails its commits once it is dropped, wherever its turn may still be running.
pub(super) struct JournalGuard(pub(super) Arc<RunJournal>);

impl Drop for JournalGuard {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Run {
    pub(super) fn new(
        stored: StoredMessage,
        policy: Policy,
        patience: Patience,
        clock: Arc<LeaseClock>,
        wake_writer: Arc<Notify>,
        now: Instant,
    ) -> Self {
        let (tries, age) = (stored.progress.failed_tries, stored.age(now));
        let retries = move |error: &Error, of_sink| policy.retries(error, of_sink, tries, age);
        let (record, retries) = (stored.progress.record.clone(), Box::new(retries));
        let journal = RunJournal::new(stored.id, record, clock, wake_writer, retries, patience);
        let journal = Arc::new(journal);
        let mut message = stored.to_inbound(&policy);
        if policy.tells_attempt {
            let replays = stored.progress.record.replays;
            message.extensions_mut().insert(Attempt { age, replays });
        }
        let turn = message.turn();
        turn.record_delivered(&stored.progress.record.reply.delivered);
        if stored.outage().is_some() {
            turn.insert(PacedRetry);
        }
        turn.set_journal(journal.clone());
        turn.insert_with_merge(journal.clone(), |own, later| own.merge(&later));
        Self {
            asked_at: stored.needs_reply().then_some(now),
            stored,
            turn: message.turn().clone(),
            message: Some(message),
            counted: Some(journal.commit()),
            journal: JournalGuard(journal),
            calls: Vec::new(),
        }
    }

    /// Brings the store up to what a crash at this moment should leave there.
    pub(super) fn update(&mut self) -> PendingChange {
        self.stored.edits.extend(self.journal.0.take_edits());
        self.stored.update(true)
    }

    /// Leaves a run after a crash nothing to do, but to put the calls that have run in the history.
    pub(super) fn forget_reply(&mut self) -> PendingChange {
        if !awaits_history(&self.journal.0.record()) {
            return Change::Remove(self.stored.id).into();
        }
        self.stored.edits.extend(self.journal.0.take_edits());
        self.stored.stop();
        self.stored.update(true)
    }

    /// Whether it was stopped too early to put the work of earlier runs in the history.
    pub(super) fn is_stopped_before_history(&self) -> bool {
        let record = self.journal.0.record();
        self.turn.is_stopped() && awaits_history(&record) && !record.has_end_hook
    }

    /// Gives the time of its start once, when the model has begun to answer it.
    pub(super) fn take_answered(&mut self) -> Option<Instant> {
        let has_new_part = || {
            let reply = &self.journal.0.record().reply;
            reply.is_part_shown || reply.is_complete
        };
        // What a continued run replays says nothing of the model.
        self.asked_at.take_if(|_| match self.turn.is_continued() {
            true => has_new_part(),
            false => self.turn.is_visible(),
        })
    }

    /// Calls the inner service, unless that has been done.
    pub(super) fn poll_start<S>(
        &mut self,
        inner: &mut InnerService<S>,
        cx: &mut Context<'_>,
    ) -> Poll<()>
    where
        S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static> + Clone,
    {
        if let Some(counted) = &mut self.counted {
            // Only a journal that is closed fails, and this one is not.
            let _ = ready!(counted.poll_unpin(cx));
            self.counted = None;
        }
        self.calls
            .extend(ready!(inner.poll_call(&mut self.message, cx)));
        Poll::Ready(())
    }

    /// The result of whichever call ends first: merged messages end together.
    pub(super) fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        for position in 0..self.calls.len() {
            if let Poll::Ready(result) = self.calls[position].poll_unpin(cx) {
                drop(self.calls.swap_remove(position));
                return Poll::Ready(result);
            }
        }
        Poll::Pending
    }

    /// Takes over a run whose message was merged into this one's.
    pub(super) fn absorb(&mut self, other: Self) {
        self.stored.messages.append(other.stored.messages);
        self.calls.extend(other.calls);
    }

    /// Ends a run that has its result. The layers below see the other calls end too.
    pub(super) fn finish(mut self) -> StoredMessage {
        self.calls
            .drain(..)
            .for_each(|call| drop(call.now_or_never()));
        self.into_stored()
    }

    /// Drops the calls, and keeps what the run has recorded.
    pub(super) fn into_stored(mut self) -> StoredMessage {
        let (record, edits) = self.journal.0.finish();
        self.stored.progress.record = record;
        self.stored.edits.extend(edits);
        self.stored
    }
}
