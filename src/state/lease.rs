use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

/// The right to work on a chat. Two are equal if their inbox, chat and token are.
#[derive(Clone, Debug)]
pub struct Lease {
    /// The name of the inbox.
    pub inbox: Arc<str>,
    /// The name of the chat.
    pub chat: Arc<str>,
    /// Tells this lease from the chat's earlier and later ones.
    pub token: u64,
    issuer: Option<Arc<str>>,
    /// Lets a session store in memory check the lease of an inbox in memory.
    ended: Option<Arc<AtomicBool>>,
}

impl Lease {
    /// A lease on `chat`.
    pub fn new(inbox: impl Into<Arc<str>>, chat: impl Into<Arc<str>>, token: u64) -> Self {
        Self {
            inbox: inbox.into(),
            chat: chat.into(),
            token,
            issuer: None,
            ended: None,
        }
    }

    /// Names the store that gives it, so that the store knows it again when a session is saved.
    #[must_use]
    pub fn with_issuer(mut self, store: impl Into<Arc<str>>) -> Self {
        self.issuer = Some(store.into());
        self
    }

    /// Whether the store of this name gave it.
    pub fn is_from(&self, store: &str) -> bool {
        self.issuer.as_deref() == Some(store)
    }

    /// A lease whose clones all learn of its [`end`](Self::end), for a store in memory.
    pub fn in_memory(inbox: &str, chat: Arc<str>, token: u64) -> Self {
        Self {
            ended: Some(Arc::default()),
            ..Self::new(inbox, chat, token)
        }
    }

    /// Tells the clones of a lease [in memory](Self::in_memory) that it is no longer held.
    pub fn end(&self) {
        if let Some(ended) = &self.ended {
            ended.store(true, Ordering::SeqCst);
        }
    }

    /// Whether it was [ended](Self::end). Only its store knows that of a lease that is not in memory.
    pub fn has_ended(&self) -> bool {
        self.ended
            .as_ref()
            .is_some_and(|ended| ended.load(Ordering::SeqCst))
    }
}

impl PartialEq for Lease {
    fn eq(&self, other: &Self) -> bool {
        (self.token, &self.chat, &self.inbox) == (other.token, &other.chat, &other.inbox)
    }
}

impl Eq for Lease {}
