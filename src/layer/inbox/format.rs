//! An entry's message, as a store keeps them.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    message::{
        Address, CommandStyle, Inbound, InboundKind, Intent, Notice, Quote, QuoteKind, Sender,
        Trust,
    },
    state::{
        FormatError, format,
        message_format::{AttachmentV1, TimeV1},
    },
};

/// A message as it came, and those that were merged into it.
#[derive(Clone, Serialize, Deserialize)]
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

#[derive(Clone, Serialize, Deserialize)]
struct MessageV1 {
    channel: String,
    account: Option<String>,
    chat: String,
    thread: Option<String>,
    sender: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sender_other_id: Option<String>,
    sender_name: Option<String>,
    from_bot: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    from_program: bool,
    from_owner: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    from_member: bool,
    /// Absent for a message.
    #[serde(default, skip_serializing_if = "is_message", with = "KindV2")]
    kind: InboundKind,
    text: String,
    ids: Vec<Arc<str>>,
    event_id: Option<String>,
    session: Option<String>,
    bot_name: Option<String>,
    #[serde(default, skip_serializing_if = "is_plain", with = "CommandStyleV2")]
    command_style: CommandStyle,
    sent_at: Option<TimeV1>,
    #[serde(default)]
    received_at: Option<TimeV1>,
    attachments: Vec<AttachmentV1>,
    quotes: Vec<StoredQuote>,
    is_group: bool,
    in_album: bool,
    mentions_bot: bool,
    intent: Option<StoredIntent>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CommandStyle", rename_all = "snake_case")]
enum CommandStyleV2 {
    Plain,
    AfterMention,
    Addressed,
}

fn is_plain(style: &CommandStyle) -> bool {
    *style == CommandStyle::Plain
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "InboundKind", rename_all = "snake_case")]
enum KindV2 {
    Message,
    Tap(Arc<str>),
    Unsent(Arc<str>),
    MovedFrom(Arc<str>),
    Followed,
    Notice(#[serde(with = "NoticeV2")] Notice),
    SendText,
    SendPrompt,
    HistoryOnly,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Notice", rename_all = "snake_case")]
enum NoticeV2 {
    Delayed,
    Flooded,
}

fn is_message(kind: &InboundKind) -> bool {
    *kind == InboundKind::Message
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredQuote(#[serde(with = "QuoteV1")] Quote);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Quote")]
struct QuoteV1 {
    #[serde(default, skip_serializing_if = "is_reply", with = "QuoteKindV2")]
    kind: QuoteKind,
    author: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    author_id: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_from_bot: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    message_id: Option<String>,
    text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_incomplete: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "QuoteKind", rename_all = "snake_case")]
enum QuoteKindV2 {
    Reply,
    Forward,
    Preview,
    Earlier,
}

fn is_reply(kind: &QuoteKind) -> bool {
    *kind == QuoteKind::Reply
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredIntent(#[serde(with = "IntentV1")] Intent);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Intent", rename_all = "snake_case")]
enum IntentV1 {
    Chat,
    Status,
    Stop,
    Reset,
    Start,
    #[serde(other)]
    Command,
}

impl From<&Inbound> for MessageV1 {
    fn from(message: &Inbound) -> Self {
        let (address, sender) = (message.address(), message.sender());
        Self {
            channel: address.channel().into(),
            account: address.account().map(Into::into),
            chat: address.chat().into(),
            thread: address.thread().map(Into::into),
            sender: sender.id().into(),
            sender_other_id: sender.other_id().map(Into::into),
            sender_name: sender.name().map(Into::into),
            from_bot: sender.is_bot(),
            from_program: sender.is_program(),
            from_owner: message.is_from_owner(),
            from_member: message.trust() == Trust::Member,
            kind: message.kind().clone(),
            text: message.text().into(),
            ids: message.ids().map(Into::into).collect(),
            event_id: message.event_id().map(Into::into),
            session: message.session().map(Into::into),
            bot_name: message.bot_name().map(Into::into),
            command_style: message.command_style(),
            sent_at: message.sent_at().map(Into::into),
            received_at: Some(message.received_at().into()),
            attachments: message.attachments().iter().map(Into::into).collect(),
            quotes: message.quotes().iter().cloned().map(StoredQuote).collect(),
            is_group: message.is_group(),
            in_album: message.is_in_album(),
            mentions_bot: message.mentions_bot(),
            intent: message.given_intent().map(StoredIntent),
        }
    }
}

impl MessageV1 {
    fn to_inbound(&self) -> Inbound {
        let mut address = Address::new(&self.channel, &self.chat);
        if let Some(account) = &self.account {
            address = address.with_account(account);
        }
        if let Some(thread) = &self.thread {
            address = address.with_thread(thread);
        }
        let mut sender = match self.from_program {
            true => Sender::program(),
            false => Sender::new(&*self.sender).with_bot(self.from_bot),
        };
        if let Some(id) = self.sender_other_id.as_deref() {
            sender = sender.with_other_id(id);
        }
        if let Some(name) = self.sender_name.as_deref() {
            sender = sender.with_name(name);
        }
        let mut message = Inbound::new(address, sender, &self.text)
            .with_ids(self.ids.clone())
            .with_kind(self.kind.clone())
            .with_trust(match (self.from_owner, self.from_member) {
                (true, _) => Trust::Owner,
                (_, true) => Trust::Member,
                _ => Trust::Guest,
            })
            .with_command_style(self.command_style)
            .with_group(self.is_group)
            .with_album(self.in_album)
            .with_mention(self.mentions_bot);
        if let Some(id) = self.event_id.as_deref() {
            message = message.with_event_id(id);
        }
        if let Some(session) = self.session.as_deref() {
            message = message.with_session(session);
        }
        if let Some(name) = self.bot_name.as_deref() {
            message = message.with_bot_name(name);
        }
        if let Some(time) = self.sent_at {
            message = message.with_sent_at(time.into());
        }
        if let Some(time) = self.received_at {
            message = message.with_received_at(time.into());
        }
        if let Some(StoredIntent(intent)) = self.intent {
            message = message.with_intent(intent);
        }
        for StoredQuote(quote) in &self.quotes {
            message = message.with_quote(quote.clone());
        }
        *message.attachments_mut() = self.attachments.iter().cloned().map(Into::into).collect();
        message
    }
}
