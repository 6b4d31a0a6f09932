//! What is appended to an entry's progress.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    piece::{self, PieceV1},
    snapshot::{Progress, TriesV1},
};
use crate::{
    message::{FinishReason, Receipt},
    state::{Base64, FormatError, format},
    turn::{PlannedPiece, Record, Step, Transcript},
};

/// How far the updates of one entry have got.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Sequence {
    /// The highest number that is in use.
    pub(crate) number: u64,
    /// The number of the update that the next one builds on.
    follows: u64,
}

impl Sequence {
    /// Gives the place of the next update.
    pub(crate) fn advance(&mut self) -> Self {
        self.number = self.number.saturating_add(1);
        let next = *self;
        self.follows = self.number;
        next
    }
}

/// Reads a stored progress with its updates.
pub(crate) fn decode(bytes: &[u8]) -> Result<(Progress, Sequence), FormatError> {
    let mut lines = bytes.split(|byte| *byte == b'\n');
    let mut progress = Progress::decode(lines.next().unwrap_or_default())?;
    let mut sequence = Sequence::default();
    for line in lines {
        let update: Update = format::decode("reply", line)?;
        sequence.number = update.sequence.number;
        // A store that fails over can lose some. What builds on those would garble the reply.
        if update.sequence.follows == sequence.follows {
            sequence.follows = sequence.number;
            progress = update.apply(progress);
        }
    }
    Ok((progress, sequence))
}

/// The counts of a [`Progress`] as they are now, and what has happened to its record since the last
/// update.
#[derive(Serialize, Deserialize)]
pub(crate) struct Update {
    #[serde(flatten)]
    sequence: Sequence,
    #[serde(flatten)]
    tries: TriesV1,
    edits: Edits,
}

impl Update {
    pub(crate) fn new(sequence: Sequence, progress: &Progress, edits: Edits) -> Self {
        Self {
            sequence,
            tries: progress.into(),
            edits,
        }
    }

    /// The bytes of its text, media and checkpoints.
    pub(crate) fn size(&self) -> usize {
        self.edits.size
    }

    /// With the line break that comes before it.
    pub(crate) fn encode(&self) -> Bytes {
        [b"\n", &format::encode(self)[..]].concat().into()
    }

    fn apply(self, earlier: Progress) -> Progress {
        let mut record = earlier.record;
        for edit in self.edits.edits {
            edit.apply(Arc::make_mut(&mut record));
        }
        self.tries.with_record(record)
    }
}

/// Makes changes to a record, and keeps them until they are stored.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Edits {
    edits: Vec<EditV2>,
    #[serde(skip)]
    size: usize,
}

impl Edits {
    pub(crate) fn apply(&mut self, step: Step, record: &mut Record) {
        let edit = match &step {
            Step::Planned(piece) => {
                self.size += piece::size(piece);
                EditV2::Planned(piece.into())
            }
            Step::Withdrawn(count) => EditV2::Withdrawn(*count),
            Step::PartEnded => EditV2::PartEnded,
            Step::Completed(Some(FinishReason::Length)) => EditV2::AtTokenLimit,
            Step::Completed(Some(reason)) if !reason.is_whole() => EditV2::EndedEarly,
            Step::Completed(_) => EditV2::Completed,
            Step::Sending {
                delivery_id,
                piece,
                replaces,
            } => {
                let new = Some(piece).filter(|_| next(&record.reply, *replaces) != Some(piece));
                self.size += new.map_or(0, piece::size);
                EditV2::Sending {
                    delivery_id: delivery_id.clone(),
                    piece: new.map(Into::into),
                    replaces: *replaces,
                }
            }
            Step::Arrived(receipt) => EditV2::Arrived(receipt.message_id().map(Into::into)),
            Step::SendFailed { is_certain: true } => EditV2::NotSent,
            Step::SendFailed { is_certain: false } => return record.apply(step),
            Step::EditRefused => EditV2::EditRefused,
            Step::EndAwaited => EditV2::EndAwaited,
            Step::Ended => EditV2::Ended,
            Step::GivenUp(reason) => EditV2::GivenUp(reason.clone()),
            Step::Notice(id) => EditV2::Notice(id.clone()),
            Step::Checkpoint(name, value) if record.checkpoints.get(name) == Some(value) => return,
            Step::Checkpoint(name, value) => {
                self.size += value.len();
                EditV2::Checkpoint(name.clone(), Base64(value.clone()))
            }
        };
        self.edits.push(edit);
        record.apply(step);
    }

    /// Forgets the reply and the notice.
    pub(crate) fn start_over(&mut self, record: &mut Record) {
        EditV2::StartedOver.apply(record);
        self.edits.push(EditV2::StartedOver);
    }

    /// Ends the reply where it is, so that the next run is resumed and sends nothing.
    pub(crate) fn close(&mut self, record: &mut Record) {
        EditV2::Closed.apply(record);
        self.edits.push(EditV2::Closed);
    }

    /// As [`Record::merge`].
    pub(crate) fn merge(&mut self, later: &Record, record: &mut Record) {
        for (name, value) in &later.checkpoints {
            if record.checkpoints.get(name).is_some_and(|own| own != value) {
                record.checkpoints.remove(name);
                self.edits.push(EditV2::CheckpointDropped(name.clone()));
            } else {
                self.apply(Step::Checkpoint(name.clone(), value.clone()), record);
            }
        }
    }

    pub(crate) fn extend(&mut self, later: Self) {
        self.edits.extend(later.edits);
        self.size += later.size;
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum EditV2 {
    StartedOver,
    Closed,
    Planned(PieceV1),
    Withdrawn(usize),
    PartEnded,
    Completed,
    AtTokenLimit,
    EndedEarly,
    Sending {
        delivery_id: Arc<str>,
        /// `None` if it is the [`next`] one, which is stored already.
        piece: Option<PieceV1>,
        replaces: usize,
    },
    Arrived(Option<Arc<str>>),
    NotSent,
    EditRefused,
    EndAwaited,
    Ended,
    GivenUp(String),
    Notice(Option<Arc<str>>),
    Checkpoint(Arc<str>, Base64),
    CheckpointDropped(Arc<str>),
}

/// The piece that is sent next, unless it is changed first.
fn next(reply: &Transcript, replaces: usize) -> Option<&PlannedPiece> {
    match replaces {
        0 => reply.current.as_ref(),
        _ => reply.waiting.front(),
    }
}

impl EditV2 {
    fn apply(self, record: &mut Record) {
        let step = match self {
            Self::StartedOver => {
                let is_end_awaited = record.reply.is_end_awaited && record.is_replayable();
                (record.reply, record.notice) = (Transcript::default(), None);
                record.reply.is_end_awaited = is_end_awaited;
                return;
            }
            Self::Closed => {
                let reply = &mut record.reply;
                reply.delivery_id.get_or_insert_default();
                (reply.current, reply.may_have_arrived) = (None, false);
                reply.waiting.clear();
                Step::Completed(None)
            }
            Self::Planned(piece) => Step::Planned(piece.into()),
            Self::Withdrawn(count) => Step::Withdrawn(count),
            Self::PartEnded => Step::PartEnded,
            Self::Completed => Step::Completed(None),
            Self::AtTokenLimit => Step::Completed(Some(FinishReason::Length)),
            Self::EndedEarly => Step::Completed(Some(FinishReason::Other)),
            Self::Sending {
                delivery_id,
                piece,
                replaces,
            } => {
                let known = || next(&record.reply, replaces).cloned();
                let Some(piece) = piece.map(Into::into).or_else(known) else {
                    return;
                };
                Step::Sending {
                    delivery_id,
                    piece,
                    replaces,
                }
            }
            Self::Arrived(id) => Step::Arrived(id.map(Receipt::new).unwrap_or_default()),
            Self::NotSent => Step::SendFailed { is_certain: true },
            Self::EditRefused => Step::EditRefused,
            Self::EndAwaited => Step::EndAwaited,
            Self::Ended => Step::Ended,
            Self::GivenUp(reason) => Step::GivenUp(reason),
            Self::Notice(id) => Step::Notice(id),
            Self::Checkpoint(name, value) => Step::Checkpoint(name, value.0),
            Self::CheckpointDropped(name) => return drop(record.checkpoints.remove(&name)),
        };
        record.apply(step);
    }
}
