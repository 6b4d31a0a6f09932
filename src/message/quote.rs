/// An earlier message that an [`Inbound`](super::Inbound) one replies to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quote {
    /// The display name of its author.
    pub author: Option<String>,
    /// Its text.
    pub text: String,
    /// Whether it has content that the model is not given. The sender is then told.
    pub is_incomplete: bool,
}

impl Quote {
    /// A quoted message.
    pub fn new(author: Option<String>, text: impl Into<String>) -> Self {
        Self {
            author,
            text: text.into(),
            is_incomplete: false,
        }
    }

    /// Says whether it has content that the model is not given.
    #[must_use]
    pub fn with_incomplete(mut self, is_incomplete: bool) -> Self {
        self.is_incomplete = is_incomplete;
        self
    }
}
