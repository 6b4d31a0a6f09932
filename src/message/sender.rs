use std::sync::Arc;

/// Who sent an [`Inbound`](super::Inbound) message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Sender {
    id: Arc<str>,
    name: Option<Arc<str>>,
    is_bot: bool,
}

impl Sender {
    /// A person with the platform's id `id`.
    pub fn new(id: impl Into<Arc<str>>) -> Self {
        Self {
            id: id.into(),
            name: None,
            is_bot: false,
        }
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

    /// The display name, which the sender chooses freely.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Whether the sender is a bot.
    pub fn is_bot(&self) -> bool {
        self.is_bot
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
