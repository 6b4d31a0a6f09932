//! An entry's message, as a store keeps them.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    message::{Address, Inbound, InboundKind, Intent, Quote, Sender, Trust},
    state::{
        FormatError, format,
        message_format::{AttachmentV1, TimeV1},
    },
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
