use crate::{
    message::{Error, Outbound, Receipt},
    util::debug_fields,
};

/// A piece of a reply could not be sent. Its source is the sink's error, with any
/// `Retry-After`.
#[derive(Clone, thiserror::Error)]
#[error("sending stopped after {} of the reply's requests, with {} unsent", sent.len(), unsent.len())]
pub struct Undelivered {
    pub(super) sent: Vec<Receipt>,
    pub(super) unsent: Vec<Outbound>,
    pub(super) complete: bool,
    pub(super) source: Error,
}

impl Undelivered {
    /// The receipts of what did arrive.
    pub fn sent(&self) -> &[Receipt] {
        &self.sent
    }

    /// The request that failed and those after it, ready to be sent later.
    pub fn unsent(&self) -> &[Outbound] {
        &self.unsent
    }

    /// Whether [`unsent`](Self::unsent) reaches the end of the reply. It does not if the model was
    /// still writing.
    pub fn is_complete(&self) -> bool {
        self.complete
    }
}

// A logged error must not hold the conversation.
debug_fields!(Undelivered, complete, source);
