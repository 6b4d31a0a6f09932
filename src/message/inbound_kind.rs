use std::sync::Arc;

use super::Notice;

/// What an [`Inbound`](super::Inbound) brings. Only a message is merged, or needs a mention in a group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum InboundKind {
    /// Something that the sender wrote or attached.
    #[default]
    Message,
    /// The sender has tapped the [button](super::Button) with this payload. The text is its label,
    /// where the platform tells it, and is never a command. A sender can forge both.
    Tap(Arc<str>),
    /// The sender has taken back the message with this id.
    Unsent(Arc<str>),
    /// The chat had this id until now, as a Telegram group does that becomes a supergroup.
    MovedFrom(Arc<str>),
    /// The sender has added the bot as a friend, or unblocked it. Deliver sends the
    /// [welcome](super::common_lines::WELCOME) if one was set, and asks no model.
    Followed,
    /// A layer has something to tell the sender. Deliver sends the line, and asks no model.
    Notice(Notice),
    /// The program has this text and its attachments sent to the chat as they are. No model is
    /// asked. With a sender other than [the program](super::Sender::program), the history says that a
    /// member of staff wrote it.
    SendText,
    /// The program has the model write to the chat. The text is the instruction, which the chat
    /// does not see.
    SendPrompt,
    /// A person's message that enters the history, and gets no answer.
    HistoryOnly,
}

impl InboundKind {
    /// Whether only the program makes it, and no receiver.
    pub fn is_made_by_program(&self) -> bool {
        matches!(self, Self::SendText | Self::SendPrompt | Self::HistoryOnly)
    }
}
