use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use tokio::time::Instant;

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
    /// How a store in memory tells the others in memory, since they share no tables.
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

    /// A lease whose clones all learn of its [`end`](Self::end).
    pub(crate) fn in_memory(inbox: &str, chat: Arc<str>, token: u64) -> Self {
        Self {
            ended: Some(Arc::default()),
            ..Self::new(inbox, chat, token)
        }
    }

    pub(crate) fn end(&self) {
        if let Some(ended) = &self.ended {
            ended.store(true, Ordering::SeqCst);
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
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

/// A lease as its holder sees it.
///
/// A store gives the chat to nobody else for a whole term after it has taken a renewal, and it
/// takes one only after the holder has asked. So for a term from the asking, the holder's own
/// clock proves that the chat is still its own.
pub(crate) struct LeaseClock {
    pub(crate) lease: Lease,
    since: Instant,
    /// Nanoseconds from `since`. It is read for each delta that comes during a send.
    certain_for: AtomicU64,
}

impl LeaseClock {
    /// It is not certain until its first renewal.
    pub(crate) fn new(lease: Lease) -> Self {
        Self {
            lease,
            since: Instant::now(),
            certain_for: AtomicU64::new(0),
        }
    }

    pub(crate) fn is_certain(&self) -> bool {
        self.since.elapsed().as_nanos() < u128::from(self.certain_for.load(Ordering::Acquire))
    }

    pub(crate) fn extend_to(&self, end: Instant) {
        let nanos = end.saturating_duration_since(self.since).as_nanos();
        self.certain_for
            .store(nanos.try_into().unwrap_or(u64::MAX), Ordering::Release);
    }
}
