//! What a later run of a stored message does, and whether there may be one.

use bytes::Bytes;

use super::{Record, Step, Turn, record::REPLAYABLE};
use crate::message::{Error, LlmError};

/// What the earlier runs have left to this one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RunKind {
    Fresh,
    Continued,
    Resumed,
}

impl RunKind {
    pub(super) fn after(record: &Record) -> Self {
        match record.needs_reply() {
            true if record.is_replayable() => Self::Continued,
            false if record.reply.has_begun() || record.is_replayable() => Self::Resumed,
            _ => Self::Fresh,
        }
    }
}

/// What a turn has done, or shown past its journal.
#[derive(Clone, Copy, Default)]
struct Acts {
    effects: u64,
    is_visible: bool,
}

/// What a turn did while a recorded call was running. A later run does not do that again.
#[derive(Clone, Default)]
struct RecordedActs {
    running: Vec<(usize, usize)>,
    /// All that the turn had done when the first of the running calls began.
    before: Acts,
    of_earlier_calls: Acts,
}

impl RecordedActs {
    fn total(&self, now: Acts) -> Acts {
        let mut total = self.of_earlier_calls;
        if !self.running.is_empty() {
            total.effects += now.effects.saturating_sub(self.before.effects);
            total.is_visible |= now.is_visible && !self.before.is_visible;
        }
        total
    }
}

/// Running again.
impl Turn {
    /// Whether an earlier run has already answered the message and begun to send the reply.
    ///
    /// Below Deliver, a resumed message comes at most once, when its reply has ended, and only so
    /// that Session can record what the chat saw. The `Reply` is ignored. A layer there should pass
    /// the message on, and neither charge for it nor answer it. If the layer changed the message in
    /// the first run, it can repeat the change from a [checkpoint](Self::checkpoint).
    pub fn is_resumed(&self) -> bool {
        self.get() == Some(RunKind::Resumed)
    }

    /// Whether this run goes on with a [replayable](Self::mark_replayable) reply of an earlier one.
    ///
    /// The message still [needs its answer](super::needs_answer), so every layer is called again.
    /// One that counts or refuses messages has already let this one through, and should pass it on.
    /// The model calls that remain are new, and cost as usual.
    pub fn is_continued(&self) -> bool {
        self.get() == Some(RunKind::Continued)
    }

    /// Promises that a later run gives the same reply up to its latest
    /// [`EndOfPart`](crate::message::Event::EndOfPart), from [checkpoints](Self::checkpoint), and
    /// does nothing twice on the way. [`ToolLog`](super::ToolLog) says this for a tool loop.
    ///
    /// Under an inbox, a crash or an outage of the model between two parts then only delays the
    /// rest: the next run is [continued](Self::is_continued), and Chunk skips the parts that it has
    /// had. So save a part's checkpoint before you end the part.
    pub fn mark_replayable(&self) {
        if let Some(journal) = self.journal() {
            journal.append(Step::Checkpoint(REPLAYABLE.into(), Bytes::new()));
        }
    }

    /// Whether an inbox will run the message again if this run fails with `error`.
    ///
    /// It will not if the chat has seen something of which there is no record. After a failure of
    /// the model, it also will not if the chat may have seen some of the current part, or after an
    /// [effect](Self::mark_effect) outside the calls of a [`ToolLog`](super::ToolLog).
    pub fn will_retry(&self, error: &Error) -> bool {
        let Some(journal) = self.journal() else {
            return false;
        };
        let (record, acts) = (journal.record(), self.acts());
        let recorded = self.get::<RecordedActs>().unwrap_or_default().total(acts);
        let would_show_again = acts.is_visible && !record.reply.has_begun() && !recorded.is_visible;
        let may_ask_again = record.needs_reply() && acts.effects <= recorded.effects;
        !would_show_again
            && (may_ask_again || error.find::<LlmError>().is_none())
            && journal.will_retry(error)
    }

    /// Says that a call, by its round and its number, is recorded and begins.
    pub(super) fn begin_recorded(&self, call: (usize, usize)) {
        let now = self.acts();
        self.update(|recorded: &mut RecordedActs| {
            if recorded.running.is_empty() {
                recorded.before = now;
            }
            recorded.running.push(call);
        });
    }

    pub(super) fn end_recorded(&self, call: (usize, usize)) {
        let now = self.acts();
        self.update(|recorded: &mut RecordedActs| {
            (recorded.of_earlier_calls, recorded.before) = (recorded.total(now), now);
            recorded.running.retain(|other| *other != call);
        });
    }

    fn acts(&self) -> Acts {
        Acts {
            effects: self.root().effects(),
            is_visible: self.root().is_visible(),
        }
    }
}
