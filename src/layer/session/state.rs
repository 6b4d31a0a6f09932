use std::{sync::Arc, time::SystemTime};

use super::{context::Truncation, edit::Source};
use crate::{
    message::{Address, Answerer, Inbound, Message, Part, Role, Settings},
    turn::Totals,
    util::unique,
};

/// Names a session: a chat or thread, and perhaps a named session within it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey {
    address: Address,
    name: Option<Box<str>>,
}

impl SessionKey {
    /// The session that a message belongs to.
    pub fn of(message: &Inbound) -> Self {
        Self {
            address: message.address().clone(),
            name: message.session().map(Into::into),
        }
    }

    /// Picks a named session of the chat.
    #[must_use]
    pub fn with_name(mut self, name: &str) -> Self {
        self.name = Some(name.into());
        self
    }

    /// The chat or thread.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The name of the session within the chat.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

/// The chat's own session.
impl From<Address> for SessionKey {
    fn from(address: Address) -> Self {
        Self {
            address,
            name: None,
        }
    }
}

/// All that is kept of a session.
#[derive(Clone, Debug, Default)]
pub struct SessionState {
    pub(super) revision: u64,
    pub(super) history: History,
    pub(super) settings: Settings,
    pub(super) totals: Totals,
    /// Names the session to a provider's cache. It is random, since a hash of a chat's id or a phone
    /// number can be reversed by trying them all.
    pub(super) cache_key: Option<Arc<str>>,
    pub(super) context_tokens: Option<u64>,
    pub(super) truncation: Option<Truncation>,
    pub(super) compactions: u32,
    /// Tells a turn that began before a `/new` that its session is gone.
    pub(super) resets: u64,
    pub(super) last_answerer: Option<Answerer>,
    /// The model's last notes, which are not shown again on every turn.
    pub(super) last_note: Option<String>,
    /// Keeps a turn that an inbox takes up again from entering the history twice.
    pub(super) last_message_id: Option<Arc<str>>,
    pub(super) last_message_at: Option<SystemTime>,
    pub(super) updated_at: Option<SystemTime>,
}

impl SessionState {
    /// The history as the model reads it, oldest first.
    pub fn messages(&self) -> impl Iterator<Item = Message> {
        self.history.messages()
    }

    /// How many times a layer has saved it.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.history.size()
    }
}

pub(super) fn new_cache_key() -> Arc<str> {
    format!("{:016x}{:016x}", unique(), unique()).into()
}

#[derive(Clone, Debug, Default)]
pub(super) struct History {
    /// Stands for everything before the exchanges.
    pub(super) summary: Option<String>,
    pub(super) exchanges: Vec<Exchange>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Exchange {
    pub(super) question: Message,
    /// `None` if the chat saw no answer.
    pub(super) answer: Option<Message>,
    pub(super) sources: Vec<Source>,
}

impl History {
    pub(super) fn messages(&self) -> impl Iterator<Item = Message> {
        // Not in the system prompt: it is made of what users wrote.
        let summary = self.summary.iter().map(|summary| {
            Message::user(format!("[Summary of the conversation so far]\n{summary}"))
        });
        summary.chain(
            self.exchanges
                .iter()
                .flat_map(|exchange| exchange.messages().cloned()),
        )
    }

    pub(super) fn size(&self) -> usize {
        self.summary.as_ref().map_or(0, String::len)
            + self.exchanges.iter().map(Exchange::size).sum::<usize>()
    }

    /// Drops the oldest images, and then the oldest exchanges, until it is within both caps.
    pub(super) fn trim(&mut self, max_exchanges: usize, max_bytes: usize) {
        self.exchanges
            .drain(..self.exchanges.len().saturating_sub(max_exchanges));
        let mut size = self.size();
        for exchange in &mut self.exchanges {
            if size <= max_bytes {
                return;
            }
            size -= exchange.size();
            exchange.remove_images();
            size += exchange.size();
        }
        self.exchanges.retain(|exchange| {
            let keep = size <= max_bytes;
            size -= if keep { 0 } else { exchange.size() };
            keep
        });
    }

    /// Whether it is `earlier`, with at most some exchanges added.
    pub(super) fn continues(&self, earlier: &Self) -> bool {
        self.summary == earlier.summary && self.exchanges.starts_with(&earlier.exchanges)
    }

    /// The same without its oldest exchanges.
    pub(super) fn without_oldest(&self, exchanges: usize) -> Self {
        Self {
            summary: self.summary.clone(),
            exchanges: self.exchanges[exchanges..].to_vec(),
        }
    }

    /// Whether it has what a provider is most likely to reject: images, and messages that no model
    /// has answered.
    pub(super) fn has_suspects(&self) -> bool {
        let is_suspect = |exchange: &Exchange| exchange.answer.is_none() || exchange.has_images();
        self.exchanges.iter().any(is_suspect)
    }

    pub(super) fn remove_suspects(&mut self) {
        self.exchanges.retain(|exchange| exchange.answer.is_some());
        self.exchanges.iter_mut().for_each(Exchange::remove_images);
    }
}

impl Exchange {
    pub(super) fn messages(&self) -> impl Iterator<Item = &Message> {
        std::iter::once(&self.question).chain(&self.answer)
    }

    pub(super) fn size(&self) -> usize {
        let size_of_part = |part: &Part| match part {
            Part::Text(text) => text.len(),
            Part::Image(image) => image.size(),
            _ => 0,
        };
        self.messages()
            .flat_map(Message::parts)
            .map(|part| size_of::<Part>() + size_of_part(part))
            .sum()
    }

    fn has_images(&self) -> bool {
        self.question
            .parts()
            .iter()
            .any(|part| matches!(part, Part::Image(_)))
    }

    fn remove_images(&mut self) {
        if self.has_images() {
            let parts = self.question.parts().iter().map(|part| match part {
                Part::Image(_) => Part::Text("[An image was here]".into()),
                other => other.clone(),
            });
            self.question = Message::new(Role::User, parts);
        }
    }
}
