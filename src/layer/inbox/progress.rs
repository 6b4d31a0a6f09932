//! An entry's progress, and how a store keeps it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::outage::Outage;
use crate::{
    message::{Action, FinishReason, PieceKind, Poll, Text},
    state::{
        Base64, FormatError, format,
        message_format::{self, AttachmentV1},
    },
    turn::{PlannedPiece, Record, Transcript},
};

/// What has become of a message so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Progress {
    /// Runs that began and never ended: the crashes, and the run that is going on.
    pub(super) open_runs: u32,
    pub(super) failed_tries: u32,
    /// When the next try is due, as an age of the entry, so that replicas need not agree on the time.
    pub(super) due_at_age: Duration,
    /// Set once a model has failed it for a reason that may pass.
    pub(super) outage: Option<Outage>,
    pub(super) record: Arc<Record>,
}

#[derive(Serialize, Deserialize)]
struct ProgressV1 {
    open_runs: u32,
    failed_tries: u32,
    due_at_age_ms: u64,
    replays: u32,
    failure: Option<String>,
    reply: Option<ReplyV1>,
    notice: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    checkpoints: Vec<(Arc<str>, Base64)>,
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
}

#[derive(Serialize, Deserialize)]
struct PieceV1 {
    content: ContentV1,
    kind: PieceKindV1,
    source: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ContentV1 {
    Text(TextV1),
    Batch(Vec<TextV1>),
    Attachment(AttachmentV1),
    Edit(Arc<str>, TextV1),
    Reaction(Arc<str>, String),
    Poll(String, Vec<String>),
    Typing,
}

#[derive(Serialize, Deserialize)]
struct TextV1 {
    body: String,
    /// Present if the body is markup.
    plain: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PieceKindV1 {
    Block,
    Tool,
    #[serde(other)]
    Final,
}

impl Progress {
    pub(super) fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let stored: ProgressV1 = format::decode("reply", bytes)?;
        let checkpoints = stored.checkpoints.into_iter();
        let record = Record {
            reply: stored.reply.map(Into::into).unwrap_or_default(),
            failure: stored.failure,
            replays: stored.replays,
            notice: stored.notice,
            checkpoints: checkpoints.map(|(name, value)| (name, value.0)).collect(),
            ..Record::default()
        };
        Ok(Self {
            open_runs: stored.open_runs,
            failed_tries: stored.failed_tries,
            due_at_age: Duration::from_millis(stored.due_at_age_ms),
            outage: stored.outage.map(|outage| Outage {
                since_age: Duration::from_millis(outage.since_age_ms),
                model: outage.model,
                is_told: outage.told,
            }),
            record: Arc::new(record),
        })
    }

    pub(super) fn encode(&self) -> Bytes {
        let checkpoint = |(name, value): (&Arc<str>, &Bytes)| (name.clone(), Base64(value.clone()));
        let stored = ProgressV1 {
            open_runs: self.open_runs,
            failed_tries: self.failed_tries,
            due_at_age_ms: message_format::millis(self.due_at_age),
            replays: self.record.replays,
            failure: self.record.failure.clone(),
            reply: ReplyV1::of(&self.record.reply),
            notice: self.record.notice.clone(),
            checkpoints: self.record.checkpoints.iter().map(checkpoint).collect(),
            outage: self.outage.as_ref().map(|outage| OutageV2 {
                since_age_ms: message_format::millis(outage.since_age),
                model: outage.model.clone(),
                told: outage.is_told,
            }),
        };
        format::encode(&stored).into()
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
        })
    }
}

impl From<ReplyV1> for Transcript {
    fn from(stored: ReplyV1) -> Self {
        Self {
            delivery_id: Some(stored.delivery_id),
            posted: stored.posted,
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

impl From<&PlannedPiece> for PieceV1 {
    fn from(piece: &PlannedPiece) -> Self {
        let content = match piece.action.clone() {
            Action::Text(text) => ContentV1::Text((&text).into()),
            Action::Batch(texts) => ContentV1::Batch(texts.iter().map(Into::into).collect()),
            Action::Attachment(attachment) => ContentV1::Attachment((&attachment).into()),
            Action::Edit { message_id, text } => ContentV1::Edit(message_id, (&text).into()),
            Action::Reaction { message_id, emoji } => ContentV1::Reaction(message_id, emoji),
            Action::Poll(poll) => ContentV1::Poll(poll.question, poll.options),
            Action::Typing => ContentV1::Typing,
        };
        let kind = match piece.kind {
            PieceKind::Block => PieceKindV1::Block,
            PieceKind::Tool => PieceKindV1::Tool,
            PieceKind::Final | PieceKind::Edit | PieceKind::Status => PieceKindV1::Final,
        };
        Self {
            content,
            kind,
            source: piece.source.clone(),
        }
    }
}

impl From<PieceV1> for PlannedPiece {
    fn from(stored: PieceV1) -> Self {
        let action = match stored.content {
            ContentV1::Text(text) => Action::Text(text.into()),
            ContentV1::Batch(texts) => Action::Batch(texts.into_iter().map(Into::into).collect()),
            ContentV1::Attachment(attachment) => Action::Attachment(attachment.into()),
            ContentV1::Edit(message_id, text) => Action::Edit {
                message_id,
                text: text.into(),
            },
            ContentV1::Reaction(message_id, emoji) => Action::Reaction { message_id, emoji },
            ContentV1::Poll(question, options) => Action::Poll(Poll::new(question, options)),
            ContentV1::Typing => Action::Typing,
        };
        let kind = match stored.kind {
            PieceKindV1::Block => PieceKind::Block,
            PieceKindV1::Tool => PieceKind::Tool,
            PieceKindV1::Final => PieceKind::Final,
        };
        Self::new(action, kind, stored.source)
    }
}

impl From<&Text> for TextV1 {
    fn from(text: &Text) -> Self {
        Self {
            body: text.as_str().into(),
            plain: text.is_markup().then(|| text.plain().into()),
        }
    }
}

impl From<TextV1> for Text {
    fn from(stored: TextV1) -> Self {
        match stored.plain {
            Some(plain) => Self::markup(stored.body, plain),
            None => Self::new(stored.body),
        }
    }
}
