use std::{fmt, sync::Arc};

use sha2::{Digest, Sha256};

use super::{Address, Attachment, Button};
use crate::{turn::Turn, util::unique};

/// Starts the id of a delivery whose keys have no UUID version.
const UNVERSIONED: char = '\u{1}';

/// One request to a chat platform: the unit that is delayed, retried and paced.
#[derive(Clone, Debug)]
#[must_use]
pub struct Outbound {
    address: Address,
    action: Action,
    kind: PieceKind,
    index: usize,
    follows_block: bool,
    delivery_id: Arc<str>,
    reply_to: Option<Arc<str>>,
    turn: Turn,
}

/// What an [`Outbound`] request does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Posts a message.
    Text(Text),
    /// Posts several messages in one request, on a platform that takes that.
    Batch(Vec<Text>),
    /// Replaces the text of one of the bot's messages.
    Edit {
        /// The message, from its [`Receipt`].
        message_id: Arc<str>,
        /// Its new text.
        text: Text,
    },
    /// Shows that the bot is typing. Deliver repeats it until the request's [turn](Outbound::turn)
    /// ends, or until it fails with a [permanent](super::SendError::is_permanent) error.
    ///
    /// If the platform's sign does not expire, clear it in a hook of [`Turn::on_end`], which runs
    /// however the turn ends.
    Typing,
    /// Reacts to a message.
    Reaction {
        /// The message.
        message_id: Arc<str>,
        /// The emoji.
        emoji: String,
    },
    /// Posts an image, a sticker or another file.
    Attachment(Attachment),
    /// Posts a poll.
    Poll(Poll),
    /// Posts a message with buttons under it.
    Buttons {
        /// The message.
        text: Text,
        /// Its buttons, in order.
        buttons: Vec<Button>,
    },
}

/// The place of an [`Outbound`] request in its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PieceKind {
    /// A piece of a streamed reply, with more to come.
    Block,
    /// A tool result, reasoning or a note, shown beside the answer.
    Tool,
    /// The last piece of a streamed reply, or any piece of a complete one.
    Final,
    /// An update of a message that is already there.
    Edit,
    /// A short-lived sign such as typing, which is not worth a retry.
    Status,
}

impl PieceKind {
    /// Whether it posts something, and so must not overtake an earlier post to its chat.
    pub fn keeps_order(self) -> bool {
        !matches!(self, Self::Edit | Self::Status)
    }
}

impl Outbound {
    /// A request that stands alone, with a random idempotency key.
    pub fn new(address: Address, action: Action) -> Self {
        Self::piece(address, action, Self::random_delivery_id(), Turn::new())
    }

    /// A request of the delivery `delivery_id`.
    pub(super) fn piece(
        address: Address,
        action: Action,
        delivery_id: Arc<str>,
        turn: Turn,
    ) -> Self {
        let kind = match action {
            Action::Edit { .. } => PieceKind::Edit,
            Action::Typing => PieceKind::Status,
            _ => PieceKind::Final,
        };
        Self {
            address,
            action,
            kind,
            index: 0,
            follows_block: false,
            delivery_id,
            reply_to: None,
            turn,
        }
    }

    /// Sets its kind and its index in the reply. A block at any index but 0 is taken to follow
    /// another block.
    pub fn with_position(mut self, kind: PieceKind, index: usize) -> Self {
        self.kind = kind;
        self.index = index;
        self.follows_block = index > 0;
        self
    }

    /// Says whether a block of the same reply came before it.
    pub fn with_follows_block(mut self, follows_block: bool) -> Self {
        self.follows_block = follows_block;
        self
    }

    /// Makes it quote a message.
    pub fn with_reply_to(mut self, message_id: impl Into<Arc<str>>) -> Self {
        self.reply_to = Some(message_id.into());
        self
    }

    /// Makes it part of a turn, whose stop ends any wait before it is sent.
    pub fn with_turn(mut self, turn: Turn) -> Self {
        self.turn = turn;
        self
    }

    /// Where it goes.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// What it does.
    pub fn action(&self) -> &Action {
        &self.action
    }

    /// The text that it posts, if it posts or edits exactly one.
    pub fn text(&self) -> Option<&str> {
        match &self.action {
            Action::Text(text) | Action::Edit { text, .. } | Action::Buttons { text, .. } => {
                Some(text.as_str())
            }
            _ => None,
        }
    }

    /// Its place in the reply.
    pub fn kind(&self) -> PieceKind {
        self.kind
    }

    /// How many requests of its reply came before it.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Whether a block of the same reply came before it.
    pub fn follows_block(&self) -> bool {
        self.follows_block
    }

    /// The message that it quotes.
    pub fn reply_to(&self) -> Option<&str> {
        self.reply_to.as_deref()
    }

    /// The turn that it belongs to.
    pub fn turn(&self) -> &Turn {
        &self.turn
    }

    /// The [name](super::Delivery::with_id) of its delivery. A reply has that of the
    /// [message](super::Inbound::delivery_id) that it answers. A notice or a replay adds a `/` and more.
    pub fn delivery_id(&self) -> &str {
        self.delivery_id.trim_start_matches(UNVERSIONED)
    }

    /// A key that stays the same however often this request is repeated.
    pub fn idempotency_key(&self) -> IdempotencyKey {
        let address = &self.address;
        let mut hash = Sha256::new();
        let account = address.account().unwrap_or("");
        let thread = address.thread().unwrap_or("");
        let id = self.delivery_id();
        for field in [address.channel(), account, address.chat(), thread, id] {
            hash.update((field.len() as u64).to_be_bytes());
            hash.update(field);
        }
        hash.update((self.index as u64).to_be_bytes());
        let mut key = [0; 16];
        key.copy_from_slice(&hash.finalize()[..16]);
        if !self.delivery_id.starts_with(UNVERSIONED) {
            key[6] = key[6] & 0x0f | 0x40;
            key[8] = key[8] & 0x3f | 0x80;
        }
        IdempotencyKey(u128::from_be_bytes(key))
    }

    /// The same request without markup, if it has any.
    pub fn without_markup(&self) -> Option<Self> {
        let mut plain = self.clone();
        let texts = match &mut plain.action {
            Action::Text(text) | Action::Edit { text, .. } | Action::Buttons { text, .. } => {
                std::slice::from_mut(text)
            }
            Action::Batch(texts) => texts.as_mut_slice(),
            _ => return None,
        };
        let mut had_markup = false;
        for text in texts {
            if let Some(fallback) = text.fallback.take() {
                text.body = fallback;
                had_markup = true;
            }
        }
        had_markup.then_some(plain)
    }

    /// An id for a delivery that was given none.
    pub fn random_delivery_id() -> Arc<str> {
        format!("{:016x}{:016x}", unique(), unique()).into()
    }

    /// The id under which to resume a delivery from stored format 1. Its keys had no UUID version,
    /// and must stay as they were, or a piece that has arrived would be posted again.
    pub fn unversioned_delivery_id(id: &str) -> Arc<str> {
        format!("{UNVERSIONED}{id}").into()
    }
}

/// The text of one message, ready for its platform. Cloning is cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    body: Arc<str>,
    fallback: Option<Arc<str>>,
}

impl Text {
    /// Text that is sent as it is, with no parse mode.
    pub fn new(body: impl Into<Arc<str>>) -> Self {
        Self {
            body: body.into(),
            fallback: None,
        }
    }

    /// Markup that the platform must parse, and the plain text to send if it cannot.
    pub fn markup(body: impl Into<Arc<str>>, fallback: impl Into<Arc<str>>) -> Self {
        Self {
            body: body.into(),
            fallback: Some(fallback.into()),
        }
    }

    /// The text to send.
    pub fn as_str(&self) -> &str {
        &self.body
    }

    /// Whether the platform must be told to parse it.
    pub fn is_markup(&self) -> bool {
        self.fallback.is_some()
    }

    /// The text without markup, where it has a version without.
    pub fn plain(&self) -> &str {
        self.fallback.as_deref().unwrap_or(&self.body)
    }
}

/// A question with fixed answers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Poll {
    /// The question.
    pub question: String,
    /// The answers to choose from.
    pub options: Vec<String>,
}

impl Poll {
    /// A poll.
    pub fn new(
        question: impl Into<String>,
        options: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            question: question.into(),
            options: options.into_iter().map(Into::into).collect(),
        }
    }
}

/// Lets a platform recognise a repeated request. It displays as a UUID of version 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IdempotencyKey(u128);

impl IdempotencyKey {
    /// The key as a number, for a platform that wants another form.
    pub fn as_u128(self) -> u128 {
        self.0
    }
}

impl fmt::Display for IdempotencyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex = format!("{:032x}", self.0);
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
        f.write_str(&groups.join("-"))
    }
}

/// A platform's confirmation that it took an [`Outbound`] request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    message_id: Option<Arc<str>>,
}

impl Receipt {
    /// The request made the message `message_id`. Use [`Receipt::default`] when there is no id.
    pub fn new(message_id: impl Into<Arc<str>>) -> Self {
        Self {
            message_id: Some(message_id.into()),
        }
    }

    /// The platform's id of the message.
    pub fn message_id(&self) -> Option<&str> {
        self.message_id.as_deref()
    }
}
