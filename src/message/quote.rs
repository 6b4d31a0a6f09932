/// Words in an [`Inbound`](super::Inbound) message that its sender did not type there. They are
/// never a command or a directive.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quote {
    /// How it came with the message.
    pub kind: QuoteKind,
    /// The display name of its author.
    pub author: Option<String>,
    /// The platform's id of its author, which tells apart two people with one name.
    pub author_id: Option<String>,
    /// Whether the bot itself wrote it. No name can say that, since anyone can take one.
    pub is_from_bot: bool,
    /// The platform's id of the quoted message.
    pub message_id: Option<String>,
    /// Its text.
    pub text: String,
    /// Whether it has content that the model is not given. The sender is then told.
    pub is_incomplete: bool,
}

/// How a [`Quote`] came with a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum QuoteKind {
    /// The message replies to it.
    #[default]
    Reply,
    /// The sender has forwarded or shared it.
    Forward,
    /// The platform shows it with the message, as it does a link's preview.
    Preview,
    /// It was said earlier in the thread or the group.
    Earlier,
}

impl Quote {
    /// The last line of a quote whose files are among the message's attachments.
    pub const FILES_ATTACHED: &str = "[Its files are attached to this message]";

    /// A message that is replied to.
    pub fn new(author: Option<String>, text: impl Into<String>) -> Self {
        Self {
            kind: QuoteKind::Reply,
            author,
            author_id: None,
            is_from_bot: false,
            message_id: None,
            text: text.into(),
            is_incomplete: false,
        }
    }

    /// Says how it came with the message.
    #[must_use]
    pub fn with_kind(mut self, kind: QuoteKind) -> Self {
        self.kind = kind;
        self
    }

    /// Sets the platform's id of its author.
    #[must_use]
    pub fn with_author_id(mut self, id: impl Into<String>) -> Self {
        self.author_id = Some(id.into());
        self
    }

    /// Says whether the bot itself wrote it.
    #[must_use]
    pub fn with_from_bot(mut self, is_from_bot: bool) -> Self {
        self.is_from_bot = is_from_bot;
        self
    }

    /// Sets the platform's id of the quoted message.
    #[must_use]
    pub fn with_message_id(mut self, id: impl Into<String>) -> Self {
        self.message_id = Some(id.into());
        self
    }

    /// Says whether it has content that the model is not given.
    #[must_use]
    pub fn with_incomplete(mut self, is_incomplete: bool) -> Self {
        self.is_incomplete = is_incomplete;
        self
    }
}
