use crate::markup::Rendered;

/// One message of a reply, complete in itself and within the limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub(super) message: Rendered,
    pub(super) source: String,
}

impl Piece {
    /// The message, rendered for the platform.
    pub fn text(&self) -> &str {
        &self.message.text
    }

    /// The message as plain text, to send if the platform rejects the markup.
    ///
    /// Only Telegram's format has one. Where it has none, [`text`](Self::text) is plain already
    /// and must be sent without a parse mode.
    pub fn fallback(&self) -> Option<&str> {
        self.message.fallback.as_deref()
    }

    /// The part of the input that this piece covers, without repairs.
    ///
    /// The sources of all pieces add up to the input, apart from an end that shows nothing. A
    /// run of blank text that is longer than several messages is shortened.
    pub fn source(&self) -> &str {
        &self.source
    }
}
