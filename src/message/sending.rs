//! The messages that the program sends into a chat.

use super::{Address, Inbound, InboundKind, Sender};

impl Inbound {
    /// Has a bot send this Markdown to a chat. It waits its turn there, is cut and paced like a
    /// reply, and enters the history once it is delivered.
    ///
    /// It is sent once for an [id](Self::with_event_id) in that chat. If it fails, the chat is told
    /// nothing. The address must be the one that the chat's messages have: see
    /// `Channel::complete_address`.
    ///
    /// ```
    /// use tower_reply::{Address, Inbound};
    ///
    /// let chat = Address::new("telegram", "42").with_account("4242");
    /// let reminder = Inbound::send_text(chat, "Check-in is at **3 pm**.").with_event_id("booking-7");
    /// assert!(reminder.is_send() && !reminder.asks_model());
    /// ```
    pub fn send_text(address: Address, markdown: impl Into<String>) -> Self {
        Self::new(address, Sender::program(), markdown).with_kind(InboundKind::SendText)
    }

    /// Has a bot's model write to a chat, with that chat's history and a guest's rights. It is sent
    /// as a [text](Self::send_text) is.
    pub fn send_prompt(address: Address, instruction: impl Into<String>) -> Self {
        Self::new(address, Sender::program(), instruction).with_kind(InboundKind::SendPrompt)
    }

    /// Whether it is a [text](Self::send_text) or a [prompt](Self::send_prompt) that the program sends.
    pub fn is_send(&self) -> bool {
        matches!(self.kind(), InboundKind::SendText | InboundKind::SendPrompt)
    }

    /// Whether a `/stop`, a `/new` or a later message may end its turn. Nobody in the chat can keep
    /// back what the program sends or records.
    pub fn can_be_stopped(&self) -> bool {
        !self.kind().is_made_by_program() && !self.sender().is_program()
    }
}
