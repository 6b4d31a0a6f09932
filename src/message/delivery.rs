use std::sync::Arc;

use http::Extensions;

use super::{Action, Address, FinishReason, Inbound, Lines, Receipt, Reply};
use crate::turn::Turn;

/// Something to say, and where to say it: the request of a sink stack.
///
/// ```
/// use tower_reply::{Address, Delivery};
///
/// let reminder = Delivery::markdown(Address::new("telegram", "42"), "Time for **tea**.");
/// # assert_eq!(reminder.address().chat(), "42");
/// ```
#[derive(Debug)]
#[must_use]
pub struct Delivery {
    address: Address,
    content: Content,
    id: Option<Arc<str>>,
    reply_to: Option<Arc<str>>,
    turn: Turn,
    extensions: Extensions,
}

/// What a [`Delivery`] carries.
#[derive(Debug)]
#[non_exhaustive]
pub enum Content {
    /// A reply that may still be streaming.
    Reply(Reply),
    /// A complete text, cut only where the channel's limit demands it.
    Markdown(String),
    /// One platform request, such as typing or a reaction, passed on as it is.
    Action(Action),
}

impl Delivery {
    /// Delivers a reply.
    pub fn new(address: Address, reply: Reply) -> Self {
        Self::of(address, Content::Reply(reply), Turn::new())
    }

    /// Delivers a complete Markdown text.
    pub fn markdown(address: Address, text: impl Into<String>) -> Self {
        Self::of(address, Content::Markdown(text.into()), Turn::new())
    }

    /// Delivers one action.
    pub fn action(address: Address, action: Action) -> Self {
        Self::of(address, Content::Action(action), Turn::new())
    }

    /// Delivers the reply to a message: in its chat, on its turn, and quoting it in a group.
    pub fn answering(message: &Inbound, reply: Reply) -> Self {
        let quotes = message.is_group() && !message.is_send();
        Self {
            id: message.delivery_id(),
            reply_to: message.id().filter(|_| quotes).map(Into::into),
            extensions: message.extensions().clone(),
            ..Self::of(
                message.address().clone(),
                Content::Reply(reply),
                message.turn().clone(),
            )
        }
    }

    fn of(address: Address, content: Content, turn: Turn) -> Self {
        Self {
            address,
            content,
            id: None,
            reply_to: None,
            turn,
            extensions: Extensions::new(),
        }
    }

    /// Replaces what it carries.
    pub fn with_content(mut self, content: Content) -> Self {
        self.content = content;
        self
    }

    /// Changes its reply, if it carries one.
    pub fn map_reply(mut self, change: impl FnOnce(Reply) -> Reply) -> Self {
        if let Content::Reply(reply) = self.content {
            self.content = Content::Reply(change(reply));
        }
        self
    }

    /// Names the delivery within its chat. Its pieces' idempotency keys derive from the name, so a
    /// second delivery under one name has the same keys. Without a name they are random.
    pub fn with_id(mut self, id: impl Into<Arc<str>>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Makes the first piece quote a message.
    pub fn with_reply_to(mut self, message_id: impl Into<Arc<str>>) -> Self {
        self.reply_to = Some(message_id.into());
        self
    }

    /// Makes it part of a turn.
    pub fn with_turn(mut self, turn: Turn) -> Self {
        self.turn = turn;
        self
    }

    /// [Adds](Turn::add_lines) `lines` to its turn, for what the sink says in its own words, such as
    /// that a text was shortened.
    pub fn with_lines(self, lines: &Lines) -> Self {
        self.turn.add_lines(lines);
        self
    }

    /// Where it goes.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// What it carries.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// Takes what it carries.
    pub fn into_content(self) -> Content {
        self.content
    }

    /// Its name within the chat.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The message that the first piece quotes.
    pub fn reply_to(&self) -> Option<&str> {
        self.reply_to.as_deref()
    }

    /// The turn that it belongs to.
    pub fn turn(&self) -> &Turn {
        &self.turn
    }

    /// Your own data.
    pub fn extensions(&self) -> &Extensions {
        &self.extensions
    }

    /// Your own data, to change.
    pub fn extensions_mut(&mut self) -> &mut Extensions {
        &mut self.extensions
    }
}

/// What the platform said of each request that a [`Delivery`] became, edits aside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipts {
    sent: Vec<Receipt>,
    finish: Option<FinishReason>,
}

impl Receipts {
    /// The receipts, in the order of sending.
    pub fn sent(&self) -> &[Receipt] {
        &self.sent
    }

    /// Why the model stopped writing, if it said.
    pub fn finish_reason(&self) -> Option<FinishReason> {
        self.finish
    }

    /// Records why the model stopped writing.
    #[must_use]
    pub fn with_finish_reason(mut self, reason: Option<FinishReason>) -> Self {
        self.finish = reason;
        self
    }
}

impl From<Vec<Receipt>> for Receipts {
    fn from(sent: Vec<Receipt>) -> Self {
        Self { sent, finish: None }
    }
}
