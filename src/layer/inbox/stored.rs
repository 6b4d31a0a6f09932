use std::{mem, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    Change, Entry, LOG,
    format::Messages,
    outage::Outage,
    policy::Policy,
    progress::{self, Edits, Progress, Sequence, Update},
    writes::PendingChange,
};
use crate::{
    message::{Inbound, InboundKind, Intent, Notice, Receipt},
    state::FormatError,
    turn::{DelayNotice, Record, Step, Transcript},
    util::after,
};

/// After this many crashes a message runs alone, so that those behind it are not blamed too.
const CRASHES_BEFORE_ISOLATION: u32 = 3;
/// Stored progress of less than this is not worth writing anew.
const SHORT_PROGRESS: usize = 16 << 10;

/// An entry that has been read.
pub(super) struct StoredMessage {
    pub(super) id: u64,
    pub(super) messages: Messages,
    pub(super) progress: Progress,
    /// What the store lacks of its record.
    pub(super) edits: Edits,
    updates: Sequence,
    progress_size_when_read: usize,
    intent: Intent,
    /// `None` if no `/stop` may end it.
    pub(super) sender: Option<Box<str>>,
    pub(super) expects_reply: bool,
    is_send: bool,
    /// Whether it is no message, but asks for a [`Notice`].
    pub(super) is_notice: bool,
    may_stop_others: bool,
    age_when_read: Duration,
    read_at: Instant,
}

impl StoredMessage {
    pub(super) fn read(entry: &Entry, now: Instant) -> Result<Self, FormatError> {
        let messages = Messages::decode(&entry.message)?;
        let message = messages.to_inbound();
        let (progress, updates) = progress::decode(&entry.progress)?;
        Ok(Self {
            id: entry.id,
            progress,
            edits: Edits::default(),
            updates,
            progress_size_when_read: entry.progress.len(),
            is_notice: matches!(message.kind(), InboundKind::Notice(_)),
            messages,
            intent: message.intent(),
            sender: (message.can_be_stopped()).then(|| message.sender().id().into()),
            expects_reply: message.expects_reply(),
            is_send: message.is_send(),
            may_stop_others: !message.is_group() || message.is_from_owner(),
            age_when_read: entry.age,
            read_at: now,
        })
    }

    /// Brings its stored progress up to date. A run that `is_running` counts as open.
    pub(super) fn update(&mut self, is_running: bool) -> PendingChange {
        let progress = Progress {
            open_runs: self.progress.open_runs.saturating_add(is_running.into()),
            ..self.progress.clone()
        };
        let place = self.updates.advance();
        let update = Update::new(place, &progress, mem::take(&mut self.edits));
        PendingChange::Append(self.id, place.number, update)
    }

    /// Replaces its stored progress, if most of that is the traces of earlier tries.
    pub(super) fn compact(&self) -> Option<PendingChange> {
        let is_bloated = self.progress_size_when_read > SHORT_PROGRESS + 4 * self.progress.size();
        is_bloated.then(|| PendingChange::Progress(self.id, self.progress.clone()))
    }

    pub(super) fn age(&self, now: Instant) -> Duration {
        self.age_when_read.saturating_add(now - self.read_at)
    }

    pub(super) fn due_at(&self) -> Instant {
        let wait = self.progress.due_at_age.saturating_sub(self.age_when_read);
        after(self.read_at, wait)
    }

    /// Whether the chat may have seen some of its reply.
    pub(super) fn has_begun(&self) -> bool {
        self.progress.record.has_begun()
    }

    /// Whether its next run asks for a reply, and does not only send one.
    pub(super) fn needs_reply(&self) -> bool {
        self.progress.record.needs_reply()
    }

    /// Whether its turn has done work, such as a tool's, that has yet to enter the history.
    pub(super) fn awaits_history(&self) -> bool {
        awaits_history(&self.progress.record)
    }

    /// Leaves its next run nothing to ask or to send, and makes that due.
    pub(super) fn stop(&mut self) {
        self.edits.close(Arc::make_mut(&mut self.progress.record));
        self.progress.due_at_age = Duration::ZERO;
    }

    /// Whether it must be neither merged with another message nor run beside one. Its checkpoints
    /// would not be true of a merged message.
    pub(super) fn runs_alone(&self, policy: &Policy) -> bool {
        !self.is_fresh(policy) || !self.progress.record.checkpoints.is_empty()
    }

    fn is_fresh(&self, policy: &Policy) -> bool {
        let crashes = CRASHES_BEFORE_ISOLATION.min(policy.max_crashes);
        let has_failed = self.progress.failed_tries > 0 || self.progress.outage.is_some();
        !self.has_begun() && !has_failed && self.progress.open_runs < crashes
    }

    /// Present while its next run has to ask a model that has failed it.
    pub(super) fn outage(&self) -> Option<&Outage> {
        self.progress.outage.as_ref().filter(|_| self.needs_reply())
    }

    pub(super) fn is_talk(&self) -> bool {
        matches!(self.intent, Intent::Chat | Intent::Start)
    }

    /// Asks the layers below to send `notice` to this message's sender.
    pub(super) fn notice(&self, notice: Notice) -> Inbound {
        notice_for(&self.messages.to_inbound(), notice)
    }

    /// Whether it passes the messages that wait. A `/stop` does so only while it is fresh: later it
    /// would stop what was written after it.
    pub(super) fn overtakes(&self, policy: &Policy) -> bool {
        self.intent.overtakes() && self.is_fresh(policy)
    }

    /// Whether it is a `/stop` or a `/status`, even one that no longer overtakes.
    pub(super) fn is_urgent(&self) -> bool {
        self.intent.overtakes()
    }

    pub(super) fn is_stop(&self) -> bool {
        self.intent == Intent::Stop
    }

    /// Whether it stops the message `id` of `sender`.
    pub(super) fn stops(&self, id: u64, sender: Option<&str>) -> bool {
        let may_stop =
            sender.is_some() && (self.may_stop_others || self.sender.as_deref() == sender);
        self.is_stop() && id < self.id && may_stop
    }

    pub(super) fn to_inbound(&self, policy: &Policy) -> Inbound {
        let message = self.messages.to_inbound();
        if self.intent.overtakes() && !self.overtakes(policy) {
            return message.with_intent(Intent::Command);
        }
        message
    }

    /// Readies the record for a new run, and settles what the last one left in doubt.
    pub(super) fn prepare(&mut self, policy: &Policy) {
        let record = Arc::make_mut(&mut self.progress.record);
        let is_silent = record.reply.is_complete && record.reply.waiting.is_empty();
        match record.has_begun() {
            true => {}
            // The history may have its calls already, and a prompt must not hold them twice.
            false if is_silent && record.is_replayable() => self.edits.close(record),
            // A turn that starts over cuts new pieces, and may end in another notice.
            false => self.edits.start_over(record),
        }
        record.has_end_hook = false;
        record.skips_notice = record.notice.is_some() && !policy.resend_unknown;
        if self.progress.open_runs >= policy.max_crashes {
            let reason = format!("its turn was cut off by {} crashes", policy.max_crashes);
            self.edits.apply(Step::GivenUp(reason), record);
        } else if !policy.resend_unknown
            && record.failure.is_none()
            && record.reply.may_have_arrived
            && record.reply.edit().is_none()
        {
            tracing::warn!(
                target: LOG,
                piece = record.reply.posted,
                "skipping a piece that may have arrived, since `resend_unknown` is off"
            );
            self.edits.apply(Step::Arrived(Receipt::default()), record);
        }
    }

    /// Makes it a dead letter, and stores the progress that a replay will start from.
    pub(super) fn bury(mut self, reason: String, policy: &Policy) -> [PendingChange; 2] {
        let record = Arc::make_mut(&mut self.progress.record);
        let reason = record.failure.take().unwrap_or(reason);
        tracing::error!(target: LOG, id = self.id, reason, "a message became a dead letter");
        // A replay only sends a reply that is complete, and asks the model again for any other.
        let is_cut_short = record.reply.finish_reason.is_some_and(|it| !it.is_whole());
        if !record.reply.is_complete || (self.is_send && is_cut_short) {
            record.reply = Transcript::default();
        }
        record.reply.may_have_arrived = false;
        // The history has moved on by then: the exchange would be doubled, or a `/new` repeated.
        // But it has nothing yet of a send that failed whole.
        record.reply.is_end_awaited = self.is_send
            && record.reply.is_complete
            && record.reply.delivered.is_empty()
            && !record.is_replayable();
        record.notice = None;
        DelayNotice::forget(record);
        record.replays = record.replays.saturating_add(1);
        let progress = Progress {
            record: self.progress.record,
            ..Progress::default()
        };
        [
            PendingChange::Progress(self.id, progress),
            Change::Bury(self.id, reason, policy.keep_dead_letters).into(),
        ]
    }
}

pub(super) fn awaits_history(record: &Record) -> bool {
    record.is_replayable() && record.reply.is_end_awaited
}

/// Asks the layers below to send `notice` to the sender of `message`.
pub(super) fn notice_for(message: &Inbound, notice: Notice) -> Inbound {
    Inbound::new(message.address().clone(), message.sender().clone(), "")
        .with_kind(InboundKind::Notice(notice))
        .with_trust(message.trust())
        .with_group(message.is_group())
}
