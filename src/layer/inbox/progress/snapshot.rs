//! An entry's progress as a whole.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::piece::{self, PieceV1};
use crate::{
    layer::inbox::outage::Outage,
    message::{FinishReason, Outbound},
    state::{Base64, FormatError, format, message_format},
    turn::{Record, Transcript},
};

/// What has become of a message so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    /// Runs that began and never ended: the crashes, and the run that is going on.
    pub(crate) open_runs: u32,
    pub(crate) failed_tries: u32,
    /// When the next try is due, as an age of the entry, so that replicas need not agree on the time.
    pub(crate) due_at_age: Duration,
    /// Set once a model has failed it for a reason that may pass.
    pub(crate) outage: Option<Outage>,
    pub(crate) record: Arc<Record>,
}

#[derive(Serialize, Deserialize)]
struct ProgressV1 {
    #[serde(flatten)]
    tries: TriesV1,
    replays: u32,
    failure: Option<String>,
    reply: Option<ReplyV1>,
    notice: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    checkpoints: Vec<(Arc<str>, Base64)>,
    /// Absent in format 1, whose idempotency keys had no UUID version.
    #[serde(default)]
    versioned_keys: bool,
}

/// All of a [`Progress`] but its record.
#[derive(Serialize, Deserialize)]
pub(super) struct TriesV1 {
    open_runs: u32,
    failed_tries: u32,
    due_at_age_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outage: Option<OutageV2>,
}

#[derive(Serialize, Deserialize)]
struct OutageV2 {
    since_age_ms: u64,
    model: Option<Arc<str>>,
    told: bool,
}

#[derive(Serialize, Deserialize)]
struct ReplyV1 {
    delivery_id: Arc<str>,
    posted: usize,
    current: Option<PieceV1>,
    may_have_arrived: bool,
    waiting: Vec<PieceV1>,
    draft: Option<Arc<str>>,
    complete: bool,
    at_token_limit: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ended_early: bool,
    delivered: String,
    for_history: bool,
    /// Present once a part has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parts: Option<PartsV2>,
}

#[derive(Default, Serialize, Deserialize)]
struct PartsV2 {
    ended: usize,
    waiting: usize,
    next_is_shown: bool,
    messages: usize,
}

impl Progress {
    pub(super) fn decode(line: &[u8]) -> Result<Self, FormatError> {
        match line.is_empty() {
            true => Ok(Self::default()),
            false => format::decode::<ProgressV1>("reply", line).map(Into::into),
        }
    }

    /// As one line, which replaces all that is stored.
    pub(crate) fn encode(&self) -> Bytes {
        let checkpoint = |(name, value): (&Arc<str>, &Bytes)| (name.clone(), Base64(value.clone()));
        let stored = ProgressV1 {
            tries: self.into(),
            replays: self.record.replays,
            failure: self.record.failure.clone(),
            reply: ReplyV1::of(&self.record.reply),
            notice: self.record.notice.clone(),
            checkpoints: self.record.checkpoints.iter().map(checkpoint).collect(),
            versioned_keys: true,
        };
        format::encode(&stored).into()
    }

    /// The bytes of its text, media and checkpoints.
    pub(crate) fn size(&self) -> usize {
        let reply = &self.record.reply;
        let pieces = reply.current.iter().chain(&reply.waiting).map(piece::size);
        let checkpoints = self.record.checkpoints.values().map(Bytes::len);
        reply.delivered.len() + pieces.chain(checkpoints).sum::<usize>()
    }
}

impl From<ProgressV1> for Progress {
    fn from(mut stored: ProgressV1) -> Self {
        if !stored.versioned_keys {
            let reply = stored.reply.iter_mut().map(|reply| &mut reply.delivery_id);
            for id in reply.chain(&mut stored.notice) {
                *id = Outbound::unversioned_delivery_id(id);
            }
        }
        let checkpoints = stored.checkpoints.into_iter();
        let record = Record {
            reply: stored.reply.map(Into::into).unwrap_or_default(),
            failure: stored.failure,
            replays: stored.replays,
            notice: stored.notice,
            checkpoints: checkpoints.map(|(name, value)| (name, value.0)).collect(),
            ..Record::default()
        };
        stored.tries.with_record(Arc::new(record))
    }
}

impl From<&Progress> for TriesV1 {
    fn from(progress: &Progress) -> Self {
        Self {
            open_runs: progress.open_runs,
            failed_tries: progress.failed_tries,
            due_at_age_ms: message_format::millis(progress.due_at_age),
            outage: progress.outage.as_ref().map(|outage| OutageV2 {
                since_age_ms: message_format::millis(outage.since_age),
                model: outage.model.clone(),
                told: outage.is_told,
            }),
        }
    }
}

impl TriesV1 {
    pub(super) fn with_record(self, record: Arc<Record>) -> Progress {
        Progress {
            open_runs: self.open_runs,
            failed_tries: self.failed_tries,
            due_at_age: Duration::from_millis(self.due_at_age_ms),
            outage: self.outage.map(|outage| Outage {
                since_age: Duration::from_millis(outage.since_age_ms),
                model: outage.model,
                is_told: outage.told,
            }),
            record,
        }
    }
}

impl ReplyV1 {
    /// `None` until sending has begun.
    fn of(reply: &Transcript) -> Option<Self> {
        let at_token_limit = reply.finish_reason == Some(FinishReason::Length);
        Some(Self {
            delivery_id: reply.delivery_id.clone()?,
            posted: reply.posted,
            current: reply.current.as_ref().map(Into::into),
            may_have_arrived: reply.may_have_arrived,
            waiting: reply.waiting.iter().map(Into::into).collect(),
            draft: reply.draft.clone(),
            complete: reply.is_complete,
            at_token_limit,
            ended_early: !at_token_limit && reply.finish_reason.is_some_and(|why| !why.is_whole()),
            delivered: reply.delivered.clone(),
            for_history: reply.is_end_awaited,
            parts: (reply.ended_parts > 0).then_some(PartsV2 {
                ended: reply.ended_parts,
                waiting: reply.ended_waiting,
                next_is_shown: reply.is_part_shown,
                messages: reply.messages,
            }),
        })
    }
}

impl From<ReplyV1> for Transcript {
    fn from(stored: ReplyV1) -> Self {
        let parts = stored.parts.unwrap_or_default();
        Self {
            delivery_id: Some(stored.delivery_id),
            posted: stored.posted,
            messages: parts.messages.max(stored.posted),
            ended_parts: parts.ended,
            ended_waiting: parts.waiting,
            is_part_shown: parts.next_is_shown,
            current: stored.current.map(Into::into),
            may_have_arrived: stored.may_have_arrived,
            waiting: stored.waiting.into_iter().map(Into::into).collect(),
            draft: stored.draft,
            is_complete: stored.complete,
            finish_reason: match stored.at_token_limit {
                true => Some(FinishReason::Length),
                false => stored.ended_early.then_some(FinishReason::Other),
            },
            delivered: stored.delivered,
            is_end_awaited: stored.for_history,
        }
    }
}
