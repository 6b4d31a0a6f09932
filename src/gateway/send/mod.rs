//! Writes to a chat first.

pub(super) mod once;
pub(super) mod refused;

use std::fmt;

use self::once::submit;
use super::{ChatError, ChatRef, Gateway};
use crate::{Inbound, util::unique};

const LONGEST_TEXT: usize = 65_536;
const LONGEST_ID: usize = 200;

/// What [`Gateway::send`] sends.
#[derive(Clone)]
#[must_use]
pub struct Outgoing {
    chat: ChatRef,
    text: String,
    is_prompt: bool,
    id: Option<String>,
}

/// The answer of [`Gateway::send`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Accepted {
    /// The id that was given, or else a new one.
    pub id: String,
    /// The chat already had a send with this id, so nothing more is sent.
    pub is_duplicate: bool,
}

impl Outgoing {
    /// The most bytes of a text or a prompt.
    pub const MAX_BYTES: usize = LONGEST_TEXT;

    /// Markdown that the chat gets as it is.
    pub fn text(chat: ChatRef, markdown: impl Into<String>) -> Self {
        Self {
            chat,
            text: markdown.into(),
            is_prompt: false,
            id: None,
        }
    }

    /// An instruction for the model, whose answer the chat gets.
    pub fn prompt(chat: ChatRef, instruction: impl Into<String>) -> Self {
        Self {
            is_prompt: true,
            ..Self::text(chat, instruction)
        }
    }

    /// Has it sent once, however often it is given with this id for this chat. An id is remembered
    /// for `store.keep_keys_ms`, which is 8 days by default.
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    fn check(&self) -> Result<(), ChatError> {
        let name = if self.is_prompt { "prompt" } else { "text" };
        let problem = match self.id.as_deref() {
            _ if self.text.len() > LONGEST_TEXT => {
                format!("`{name}` must have at most {LONGEST_TEXT} bytes")
            }
            _ if self.text.trim().is_empty() => format!("`{name}` must not be blank"),
            Some(id) if id.trim().is_empty() => "`id` must not be blank".into(),
            Some(id) if id.len() > LONGEST_ID => {
                format!("`id` must have at most {LONGEST_ID} bytes")
            }
            Some(id) if id.contains(char::is_control) => {
                "`id` must not have control characters".into()
            }
            _ => return Ok(()),
        };
        Err(ChatError::Invalid(problem))
    }
}

// A logged value must not hold the conversation.
impl fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing")
            .field("chat", &self.chat)
            .field("is_prompt", &self.is_prompt)
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

impl Gateway {
    /// Stores a text or a prompt for a chat, and returns. Any process that [serves](Self::serve) the
    /// channel then sends it, after the chat's earlier messages. What the platform refuses becomes a
    /// dead letter.
    ///
    /// After [`ChatError::Unavailable`] it may be stored all the same, so try again with the same
    /// [id](Outgoing::with_id).
    ///
    /// With the memory store this process sends it, in the background, and a failure is only logged.
    ///
    /// ```no_run
    /// # async fn remind(gateway: tower_reply::gateway::Gateway) -> Result<(), tower_reply::BoxError> {
    /// use tower_reply::gateway::{ChatRef, Outgoing};
    ///
    /// let reminder = Outgoing::text(ChatRef::new("telegram", "4242"), "Check-in is at **3 pm**.");
    /// gateway.send(reminder.with_id("booking-7/reminder")).await?;
    /// # Ok(()) }
    /// ```
    pub async fn send(&self, outgoing: Outgoing) -> Result<Accepted, ChatError> {
        outgoing.check()?;
        let (directory, chat) = (&self.assembly.directory, &outgoing.chat);
        let (listing, address) = (
            directory.channel(&chat.channel)?,
            directory.address(chat).await?,
        );
        let connected = self
            .channels
            .iter()
            .find(|it| it.listing.label == listing.label);
        if let (Some(connected), Some(id)) = (connected, &outgoing.id) {
            // At the first try, the chat may have gone by another of its ids.
            let mut others = (listing.all_addresses(&chat.chat, chat.thread.as_deref())).await?;
            others.retain(|it| *it != address);
            for other in others {
                let earlier = Inbound::send_text(other, "").with_event_id(&**id);
                let is_duplicate = connected.has_taken(&earlier).await;
                if is_duplicate.map_err(ChatError::Unavailable)? {
                    return Ok(Accepted {
                        id: id.clone(),
                        is_duplicate: true,
                    });
                }
            }
        }
        let new_id = || format!("{:016x}{:016x}", unique(), unique());
        let id = outgoing.id.unwrap_or_else(new_id);
        let message = match outgoing.is_prompt {
            true => Inbound::send_prompt(address, outgoing.text),
            false => Inbound::send_text(address, outgoing.text),
        };
        let message = message.with_event_id(&*id);
        let is_duplicate = match connected.and_then(|it| it.sent_ids.as_ref()) {
            Some(sent_ids) => sent_ids.submit_once(&listing, message).await,
            None => submit(&listing, message).await,
        };
        let is_duplicate = is_duplicate.map_err(ChatError::Unavailable)?;
        Ok(Accepted { id, is_duplicate })
    }
}
