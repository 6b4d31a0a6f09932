use std::sync::Arc;

/// Who sent an [`Inbound`](super::Inbound) message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Sender {
    id: Arc<str>,
    other_id: Option<Arc<str>>,
    name: Option<Arc<str>>,
    is_bot: bool,
    is_program: bool,
}

impl Sender {
    /// A person with the platform's id `id`.
    pub fn new(id: impl Into<Arc<str>>) -> Self {
        Self {
            id: id.into(),
            other_id: None,
            name: None,
            is_bot: false,
            is_program: false,
        }
    }

    /// The program itself, as the sender of what it [sends first](super::Inbound::send_text).
    pub fn program() -> Self {
        Self {
            is_program: true,
            ..Self::new("(program)")
        }
    }

    /// Sets a second id by which the platform knows the same person. An access list may name either.
    pub fn with_other_id(mut self, id: impl Into<Arc<str>>) -> Self {
        self.other_id = Some(id.into());
        self
    }

    /// Sets the display name.
    pub fn with_name(mut self, name: impl Into<Arc<str>>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Says whether the sender is a bot.
    pub fn with_bot(mut self, is_bot: bool) -> Self {
        self.is_bot = is_bot;
        self
    }

    /// The platform's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// A second id by which the platform knows the same person.
    pub fn other_id(&self) -> Option<&str> {
        self.other_id.as_deref()
    }

    /// The display name, which the sender chooses freely.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Whether the sender is a bot.
    pub fn is_bot(&self) -> bool {
        self.is_bot
    }

    /// Whether it is [the program](Self::program). No id makes a sender that.
    pub fn is_program(&self) -> bool {
        self.is_program
    }

    /// The id, to keep without copying it.
    pub fn shared_id(&self) -> Arc<str> {
        self.id.clone()
    }
}

impl From<&str> for Sender {
    fn from(id: &str) -> Self {
        Self::new(id)
    }
}

impl From<String> for Sender {
    fn from(id: String) -> Self {
        Self::new(id)
    }
}
