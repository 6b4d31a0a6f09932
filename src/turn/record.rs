//! The steps of a journal, and the state that they add up to.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use bytes::Bytes;

use super::handle::LONGEST_RECORD;
use crate::{
    message::{Action, Error, FinishReason, PieceKind, Receipt, SendError, Text},
    util::debug_fields,
};

/// The checkpoint of a [replayable](super::Turn::mark_replayable) reply.
pub(super) const REPLAYABLE: &str = "replayable";

/// One thing that happened in a run, as a [`Journal`](super::Journal) keeps it.
///
/// [`PieceSender`](super::PieceSender) and [`TurnRun`](super::TurnRun) append these for you.
#[derive(Clone)]
#[non_exhaustive]
pub enum Step {
    /// A piece was cut, and waits behind the others.
    Planned(PlannedPiece),
    /// This many of the last waiting pieces will not be sent, as after a restart.
    Withdrawn(usize),
    /// The pieces so far reach an [`EndOfPart`](crate::message::Event::EndOfPart).
    PartEnded,
    /// The pieces so far are the whole reply, which the model ended for this reason.
    Completed(Option<FinishReason>),
    /// A piece is about to be sent. Commit this first: from then on, a later run resumes the reply.
    Sending {
        /// The name that the reply's idempotency keys derive from.
        delivery_id: Arc<str>,
        /// What is sent.
        piece: PlannedPiece,
        /// How many of the first waiting pieces it stands for: several, if it is a batch.
        replaces: usize,
    },
    /// The platform took that piece.
    Arrived(Receipt),
    /// The sink failed. See [`Step::send_failed`].
    SendFailed {
        /// Whether the piece is known not to have arrived.
        is_certain: bool,
    },
    /// The [draft](Transcript::draft) cannot be edited, so its text goes out as a new message.
    EditRefused,
    /// A layer below Deliver has an [end hook](super::Turn::on_end) that must run even if a later
    /// run finishes the reply. That run then calls the layer once more, with a
    /// [resumed](super::Turn::is_resumed) turn, on which it adds its hook and this step again.
    EndAwaited,
    /// The reply is over, and the end hooks have run.
    Ended,
    /// The message has failed for good, for this reason. Only its failure notice remains to be sent.
    GivenUp(String),
    /// The notice with this delivery id may have arrived. With `None`, no notice has.
    Notice(Option<Arc<str>>),
    /// A [checkpoint](super::Turn::save_checkpoint), by name.
    Checkpoint(Arc<str>, Bytes),
}

debug_fields!(Step);

impl Step {
    /// The step for a sink's `error`.
    pub fn send_failed(error: &Error) -> Self {
        let cause = error.find::<SendError>();
        Self::SendFailed {
            is_certain: cause.is_some_and(|cause| !cause.is_outcome_unknown()),
        }
    }
}

/// A request that has been cut from a reply, and has no index yet.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct PlannedPiece {
    /// What it does.
    pub action: Action,
    /// Its place in the reply. A [`Block`](PieceKind::Block) of text with no source opens a
    /// [draft](Transcript::draft).
    pub kind: PieceKind,
    /// The Markdown of the answer that it covers, which enters the history when it arrives. `None`
    /// for what is shown beside the answer.
    pub source: Option<String>,
}

debug_fields!(PlannedPiece, kind);

impl PlannedPiece {
    /// A piece with these fields.
    pub fn new(action: Action, kind: PieceKind, source: Option<String>) -> Self {
        Self {
            action,
            kind,
            source,
        }
    }

    /// Its text, if it posts exactly one.
    pub fn text(&self) -> Option<&Text> {
        match &self.action {
            Action::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Its text, if that is part of the answer.
    pub fn answer_text(&self) -> Option<&Text> {
        self.text().filter(|_| self.source.is_some())
    }
}

/// How far a reply has got.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Transcript {
    /// Set once sending has begun. With `posted`, it gives a repeated request its old idempotency key.
    pub delivery_id: Option<Arc<str>>,
    /// How many messages have a receipt.
    pub posted: usize,
    /// The same, with each text of a batch counted.
    pub messages: usize,
    /// The piece that is being sent.
    pub current: Option<PlannedPiece>,
    /// Whether the platform may have taken the current piece.
    pub may_have_arrived: bool,
    /// The pieces after the current one.
    pub waiting: VecDeque<PlannedPiece>,
    /// How many parts have [ended](Step::PartEnded).
    pub ended_parts: usize,
    /// How many of the first waiting pieces belong to those.
    pub ended_waiting: usize,
    /// Whether the chat may have seen a piece of the part after those.
    pub is_part_shown: bool,
    /// The id of a message that is growing by edits. The next text of the answer replaces its text.
    pub draft: Option<Arc<str>>,
    /// Whether the pieces reach the end of the reply.
    pub is_complete: bool,
    /// Why the model stopped. A store may keep only whether it stopped early, or at its token limit.
    pub finish_reason: Option<FinishReason>,
    /// The Markdown that the pieces with a receipt cover, up to about 1 MiB.
    pub delivered: String,
    /// Whether [`Step::EndAwaited`] was appended, and [`Step::Ended`] has not been since.
    pub is_end_awaited: bool,
}

debug_fields!(Transcript, delivery_id, posted, is_complete);

impl Transcript {
    /// Whether the chat may have seen a piece.
    pub fn has_begun(&self) -> bool {
        self.delivery_id.is_some()
    }

    /// Whether the reply is unfinished, and all that the chat may have seen belongs to parts that
    /// have ended. Then another run can write the rest.
    pub fn is_between_parts(&self) -> bool {
        let ended = self.waiting.iter().take(self.ended_waiting);
        let has_all_pieces = ended.len() == self.ended_waiting;
        let mut unsent = self.current.iter().chain(ended);
        // A draft that none of them closes shows the next part, by edits that leave no record.
        let closes_draft = self.draft.is_none() || unsent.any(|it| it.answer_text().is_some());
        let is_open = self.ended_parts > 0 && !self.is_complete && !self.is_part_shown;
        is_open && has_all_pieces && closes_draft
    }

    /// The message that the current piece edits, and the text to give it.
    pub fn edit(&self) -> Option<(&Arc<str>, &Text)> {
        Some((self.draft.as_ref()?, self.current.as_ref()?.answer_text()?))
    }

    fn arrived(&mut self, receipt: &Receipt) {
        let was_edit = self.edit().is_some();
        let Some(piece) = self.current.take() else {
            return;
        };
        if was_edit {
            self.draft = None;
        } else {
            self.posted = self.posted.saturating_add(1);
            self.messages = self.messages.saturating_add(match &piece.action {
                Action::Batch(texts) => texts.len(),
                _ => 1,
            });
        }
        if piece.text().is_some() && piece.kind == PieceKind::Block && piece.source.is_none() {
            self.draft = receipt.message_id().map(Into::into);
        }
        self.may_have_arrived = false;
        if self.delivered.len() < LONGEST_RECORD {
            self.delivered.extend(piece.source);
        }
    }
}

/// What the steps of all the runs of a message add up to.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Record {
    /// Its reply.
    pub reply: Transcript,
    /// Why it was [given up](Step::GivenUp).
    pub failure: Option<String>,
    /// How often an operator has replayed it.
    pub replays: u32,
    /// The delivery id of a notice that may have arrived.
    pub notice: Option<Arc<str>>,
    /// Whether the inbox forbids repeating that notice.
    pub skips_notice: bool,
    /// Its checkpoints, by name.
    pub checkpoints: BTreeMap<Arc<str>, Bytes>,
    /// Whether [`Step::EndAwaited`] was appended in this run.
    pub has_end_hook: bool,
}

debug_fields!(Record, reply, replays, notice);

impl Record {
    /// Whether the chat may have seen a piece or a failure notice, so that no run starts over.
    pub fn has_begun(&self) -> bool {
        self.reply.has_begun() || self.failure.is_some()
    }

    /// Whether a run has [marked](super::Turn::mark_replayable) the reply as replayable.
    pub fn is_replayable(&self) -> bool {
        self.checkpoints.contains_key(REPLAYABLE)
    }

    /// Whether the next run asks for the reply: for all of it, or to go on after its ended parts.
    pub fn needs_reply(&self) -> bool {
        let goes_on = || self.is_replayable() && self.reply.is_between_parts();
        self.failure.is_none() && (!self.reply.has_begun() || goes_on())
    }

    /// Adds one step.
    pub fn apply(&mut self, step: Step) {
        let reply = &mut self.reply;
        match step {
            Step::Planned(piece) => reply.waiting.push_back(piece),
            // A piece of an ended part is withdrawn only to be planned again, and keeps its place.
            Step::Withdrawn(count) => {
                let kept = reply.waiting.len().saturating_sub(count);
                reply.waiting.truncate(kept);
            }
            Step::PartEnded => {
                reply.ended_parts = reply.ended_parts.saturating_add(1);
                (reply.ended_waiting, reply.is_part_shown) = (reply.waiting.len(), false);
            }
            Step::Completed(reason) => (reply.is_complete, reply.finish_reason) = (true, reason),
            Step::Sending {
                delivery_id,
                piece,
                replaces,
            } => {
                let was_never_planned = replaces == 0 && reply.current.is_none();
                reply.is_part_shown |= was_never_planned || replaces > reply.ended_waiting;
                reply.ended_waiting = reply.ended_waiting.saturating_sub(replaces);
                reply.waiting.drain(..replaces.min(reply.waiting.len()));
                reply.delivery_id.get_or_insert(delivery_id);
                (reply.current, reply.may_have_arrived) = (Some(piece), true);
            }
            Step::Arrived(receipt) => reply.arrived(&receipt),
            Step::SendFailed { is_certain } => reply.may_have_arrived &= !is_certain,
            Step::EditRefused => reply.draft = None,
            Step::EndAwaited => (reply.is_end_awaited, self.has_end_hook) = (true, true),
            Step::Ended => reply.is_end_awaited = false,
            Step::GivenUp(reason) => self.failure = self.failure.take().or(Some(reason)),
            Step::Notice(id) => self.notice = id,
            Step::Checkpoint(name, value) => drop(self.checkpoints.insert(name, value)),
        }
    }

    /// Takes the checkpoints of a message that is merged into this one. If the two differ under one
    /// name, neither value is true of the merged message, so neither is kept.
    pub fn merge(&mut self, later: &Self) {
        for (name, value) in &later.checkpoints {
            let earlier = self.checkpoints.insert(name.clone(), value.clone());
            if earlier.is_some_and(|earlier| earlier != value) {
                self.checkpoints.remove(name);
            }
        }
    }
}
