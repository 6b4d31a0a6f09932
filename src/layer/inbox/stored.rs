use std::time::Duration;

use tokio::time::Instant;

use super::{Change, Entry, LOG, format::Messages, policy::Policy};
use crate::{
    message::{Inbound, Intent, Receipt},
    state::FormatError,
    turn::Record,
    util::after,
};

/// After this many crashes a message runs alone, so that those behind it are not blamed too.
const CRASHES_BEFORE_ISOLATION: u32 = 3;

/// What has become of a message so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Progress {
    /// Runs that began and never ended: the crashes, and the run that is going on.
    pub(super) open_runs: u32,
    pub(super) failed_tries: u32,
    /// Counted on the entry's age, so that replicas need not agree on the time.
    pub(super) due_at_age: Duration,
    pub(super) record: Record,
}

/// An entry that has been read.
pub(super) struct StoredMessage {
    pub(super) id: u64,
    pub(super) messages: Messages,
    pub(super) progress: Progress,
    intent: Intent,
    sender: Box<str>,
    may_stop_others: bool,
    age_when_read: Duration,
    read_at: Instant,
}

impl StoredMessage {
    pub(super) fn read(entry: &Entry, now: Instant) -> Result<Self, FormatError> {
        let messages = Messages::decode(&entry.message)?;
        let message = messages.to_inbound();
        Ok(Self {
            id: entry.id,
            progress: Progress::decode(&entry.progress)?,
            messages,
            intent: message.intent(),
            sender: message.sender().id().into(),
            may_stop_others: !message.is_group() || message.is_from_owner(),
            age_when_read: entry.age,
            read_at: now,
        })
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
        let record = &self.progress.record;
        record.transcript.is_some() || record.failure.is_some()
    }

    /// Whether it must be neither merged with another message nor run beside one.
    pub(super) fn runs_alone(&self, policy: &Policy) -> bool {
        let crashes = CRASHES_BEFORE_ISOLATION.min(policy.max_crashes);
        self.has_begun() || self.progress.failed_tries > 0 || self.progress.open_runs >= crashes
    }

    /// Whether it passes the messages that wait. A `/stop` does so only while it is fresh: later it
    /// would stop what was written after it.
    pub(super) fn overtakes(&self, policy: &Policy) -> bool {
        self.intent.overtakes() && !self.runs_alone(policy)
    }

    pub(super) fn is_stop(&self) -> bool {
        self.intent == Intent::Stop
    }

    pub(super) fn stops(&self, other: &Self) -> bool {
        self.is_stop()
            && other.id < self.id
            && (self.may_stop_others || self.sender == other.sender)
    }

    pub(super) fn to_inbound(&self, policy: &Policy) -> Inbound {
        let message = self.messages.to_inbound();
        if self.intent.overtakes() && !self.overtakes(policy) {
            return message.with_intent(Intent::Command);
        }
        message
    }

    /// Decides what the last run left open.
    pub(super) fn prepare(&mut self, policy: &Policy) {
        let has_begun = self.has_begun();
        let record = &mut self.progress.record;
        // A turn that starts over may well end in another notice.
        record.notice = record.notice.take().filter(|_| has_begun);
        record.skips_notice = record.notice.is_some() && !policy.resend_unknown;
        if self.progress.open_runs >= policy.max_crashes {
            let reason = format!("its turn was cut off by {} crashes", policy.max_crashes);
            record.failure.get_or_insert(reason);
        } else if let Some(transcript) = &mut record.transcript
            && !policy.resend_unknown
            && record.failure.is_none()
            && transcript.may_have_arrived
            && transcript.edit().is_none()
        {
            tracing::warn!(
                target: LOG,
                piece = transcript.posted,
                "skipping a piece that may have arrived, since `resend_unknown` is off"
            );
            transcript.arrived(&Receipt::default());
        }
    }

    /// Makes it a dead letter, whose progress is that which a replay starts from.
    pub(super) fn bury(self, reason: String, policy: &Policy) -> [Change; 2] {
        let mut record = self.progress.record;
        let reason = record.failure.take().unwrap_or(reason);
        tracing::error!(target: LOG, id = self.id, reason, "a message became a dead letter");
        // A reply that is whole needs only sending; any other is written anew.
        record.transcript = record.transcript.filter(|transcript| transcript.complete);
        if let Some(transcript) = &mut record.transcript {
            transcript.may_have_arrived = false;
            // The history has moved on by then: the exchange would be doubled, or a `/new` repeated.
            transcript.for_history = false;
        }
        record.notice = None;
        record.replays = record.replays.saturating_add(1);
        let progress = Progress {
            record,
            ..Progress::default()
        };
        [
            Change::Progress(self.id, progress.encode()),
            Change::Bury(self.id, reason, policy.keep_dead_letters),
        ]
    }
}
