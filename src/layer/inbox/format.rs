//! An entry's message and progress, as a store keeps them.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::stored::Progress;
use crate::{
    message::{
        Action, Address, Inbound, InboundKind, Intent, PieceKind, Quote, Sender, Text, Trust,
    },
    state::{
        FormatError,
        format::{self, AttachmentV1, TimeV1},
    },
    turn::{PlannedPiece, Record, Transcript},
};

/// A message as it came, and those that were merged into it.
#[derive(Serialize, Deserialize)]
pub(super) struct Messages {
    first: MessageV1,
    merged: Vec<MessageV1>,
}

impl Messages {
    pub(super) fn of(message: &Inbound) -> Self {
        Self {
            first: message.into(),
            merged: Vec::new(),
        }
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        format::decode("message", bytes)
    }

    pub(super) fn encode(&self) -> Bytes {
        format::encode(self).into()
    }

    pub(super) fn append(&mut self, later: Self) {
        self.merged.push(later.first);
        self.merged.extend(later.merged);
    }

    pub(super) fn to_inbound(&self) -> Inbound {
        let mut message = self.first.to_inbound();
        for later in &self.merged {
            message.merge(later.to_inbound());
        }
        message
    }
}

#[derive(Serialize, Deserialize)]
struct MessageV1 {
    channel: String,
    account: Option<String>,
    chat: String,
    thread: Option<String>,
    sender: String,
    sender_name: Option<String>,
    from_bot: bool,
    from_owner: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    from_member: bool,
    /// Absent for a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<KindV2>,
    text: String,
    ids: Vec<String>,
    event_id: Option<String>,
    session: Option<String>,
    bot_name: Option<String>,
    sent_at: Option<TimeV1>,
    attachments: Vec<AttachmentV1>,
    quotes: Vec<QuoteV1>,
    is_group: bool,
    in_album: bool,
    mentions_bot: bool,
    intent: Option<IntentV1>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum KindV2 {
    Unsent(Arc<str>),
    MovedFrom(Arc<str>),
}

#[derive(Serialize, Deserialize)]
struct QuoteV1 {
    author: Option<String>,
    text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_incomplete: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum IntentV1 {
    Chat,
    Status,
    Stop,
    Reset,
    #[serde(other)]
    Command,
}

impl From<&Inbound> for MessageV1 {
    fn from(message: &Inbound) -> Self {
        let (address, sender) = (message.address(), message.sender());
        let quote = |quote: &Quote| QuoteV1 {
            author: quote.author.clone(),
            text: quote.text.clone(),
            is_incomplete: quote.is_incomplete,
        };
        Self {
            channel: address.channel().into(),
            account: address.account().map(Into::into),
            chat: address.chat().into(),
            thread: address.thread().map(Into::into),
            sender: sender.id().into(),
            sender_name: sender.name().map(Into::into),
            from_bot: sender.is_bot(),
            from_owner: message.is_from_owner(),
            from_member: message.trust() == Trust::Member,
            kind: match message.kind().clone() {
                InboundKind::Message => None,
                InboundKind::Unsent(id) => Some(KindV2::Unsent(id)),
                InboundKind::MovedFrom(chat) => Some(KindV2::MovedFrom(chat)),
            },
            text: message.text().into(),
            ids: message.ids().map(Into::into).collect(),
            event_id: message.event_id().map(Into::into),
            session: message.session().map(Into::into),
            bot_name: message.bot_name().map(Into::into),
            sent_at: message.sent_at().map(Into::into),
            attachments: message.attachments().iter().map(Into::into).collect(),
            quotes: message.quotes().iter().map(quote).collect(),
            is_group: message.is_group(),
            in_album: message.is_in_album(),
            mentions_bot: message.mentions_bot(),
            intent: message.given_intent().map(|intent| match intent {
                Intent::Chat => IntentV1::Chat,
                Intent::Command => IntentV1::Command,
                Intent::Status => IntentV1::Status,
                Intent::Stop => IntentV1::Stop,
                Intent::Reset => IntentV1::Reset,
            }),
        }
    }
}

/// Calls a builder once for each value.
fn with<T, V>(base: T, values: impl IntoIterator<Item = V>, set: impl Fn(T, V) -> T) -> T {
    values.into_iter().fold(base, set)
}

impl MessageV1 {
    fn to_inbound(&self) -> Inbound {
        let mut address = Address::new(&self.channel, &self.chat);
        address = with(address, &self.account, Address::with_account);
        address = with(address, &self.thread, Address::with_thread);
        let mut sender = Sender::new(&*self.sender).with_bot(self.from_bot);
        sender = with(sender, self.sender_name.as_deref(), Sender::with_name);

        let attachments = self.attachments.iter().cloned().map(Into::into);
        let quotes = self.quotes.iter().map(|quote| {
            Quote::new(quote.author.clone(), &quote.text).with_incomplete(quote.is_incomplete)
        });
        let intent = self.intent.map(|intent| match intent {
            IntentV1::Chat => Intent::Chat,
            IntentV1::Command => Intent::Command,
            IntentV1::Status => Intent::Status,
            IntentV1::Stop => Intent::Stop,
            IntentV1::Reset => Intent::Reset,
        });
        let mut message = Inbound::new(address, sender, &self.text)
            .with_ids(self.ids.iter().map(|id| Arc::from(&**id)).collect())
            .with_kind(match self.kind.clone() {
                None => InboundKind::Message,
                Some(KindV2::Unsent(id)) => InboundKind::Unsent(id),
                Some(KindV2::MovedFrom(chat)) => InboundKind::MovedFrom(chat),
            })
            .with_trust(match (self.from_owner, self.from_member) {
                (true, _) => Trust::Owner,
                (_, true) => Trust::Member,
                _ => Trust::Guest,
            })
            .with_group(self.is_group)
            .with_album(self.in_album)
            .with_mention(self.mentions_bot);
        message = with(message, self.event_id.as_deref(), Inbound::with_event_id);
        message = with(message, self.session.as_deref(), Inbound::with_session);
        message = with(message, self.bot_name.as_deref(), Inbound::with_bot_name);
        message = with(message, self.sent_at.map(Into::into), Inbound::with_sent_at);
        message = with(message, attachments, Inbound::with_attachment);
        message = with(message, quotes, Inbound::with_quote);
        with(message, intent, Inbound::with_intent)
    }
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
        let transcript = stored.reply.map(|reply| Transcript {
            delivery_id: reply.delivery_id,
            posted: reply.posted,
            current: reply.current.map(Into::into),
            may_have_arrived: reply.may_have_arrived,
            waiting: reply.waiting.into_iter().map(Into::into).collect(),
            draft: reply.draft,
            complete: reply.complete,
            at_token_limit: reply.at_token_limit,
            ended_early: reply.ended_early,
            delivered: reply.delivered,
            for_history: reply.for_history,
        });
        Ok(Self {
            open_runs: stored.open_runs,
            failed_tries: stored.failed_tries,
            due_at_age: Duration::from_millis(stored.due_at_age_ms),
            record: Record {
                transcript,
                failure: stored.failure,
                replays: stored.replays,
                notice: stored.notice,
                skips_notice: false,
            },
        })
    }

    pub(super) fn encode(&self) -> Bytes {
        let reply = self.record.transcript.as_ref().map(|transcript| ReplyV1 {
            delivery_id: transcript.delivery_id.clone(),
            posted: transcript.posted,
            current: transcript.current.as_ref().and_then(PieceV1::of),
            may_have_arrived: transcript.may_have_arrived,
            waiting: transcript.waiting.iter().filter_map(PieceV1::of).collect(),
            draft: transcript.draft.clone(),
            complete: transcript.complete,
            at_token_limit: transcript.at_token_limit,
            ended_early: transcript.ended_early,
            delivered: transcript.delivered.clone(),
            for_history: transcript.for_history,
        });
        let stored = ProgressV1 {
            open_runs: self.open_runs,
            failed_tries: self.failed_tries,
            due_at_age_ms: format::millis(self.due_at_age),
            replays: self.record.replays,
            failure: self.record.failure.clone(),
            reply,
            notice: self.record.notice.clone(),
        };
        format::encode(&stored).into()
    }
}

impl PieceV1 {
    /// `None` for the actions that no reply is cut into.
    fn of(piece: &PlannedPiece) -> Option<Self> {
        let content = match &piece.action {
            Action::Text(text) => ContentV1::Text(text.into()),
            Action::Batch(texts) => ContentV1::Batch(texts.iter().map(Into::into).collect()),
            Action::Attachment(attachment) => ContentV1::Attachment(attachment.into()),
            Action::Edit { .. } | Action::Typing | Action::Reaction { .. } | Action::Poll(_) => {
                return None;
            }
        };
        let kind = match piece.kind {
            PieceKind::Block => PieceKindV1::Block,
            PieceKind::Tool => PieceKindV1::Tool,
            PieceKind::Final | PieceKind::Edit | PieceKind::Status => PieceKindV1::Final,
        };
        Some(Self {
            content,
            kind,
            source: piece.source.clone(),
        })
    }
}

impl From<PieceV1> for PlannedPiece {
    fn from(stored: PieceV1) -> Self {
        let action = match stored.content {
            ContentV1::Text(text) => Action::Text(text.into()),
            ContentV1::Batch(texts) => Action::Batch(texts.into_iter().map(Into::into).collect()),
            ContentV1::Attachment(attachment) => Action::Attachment(attachment.into()),
        };
        let kind = match stored.kind {
            PieceKindV1::Block => PieceKind::Block,
            PieceKindV1::Tool => PieceKind::Tool,
            PieceKindV1::Final => PieceKind::Final,
        };
        Self {
            action,
            kind,
            source: stored.source,
        }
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
