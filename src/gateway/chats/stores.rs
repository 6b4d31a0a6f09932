use std::sync::Arc;

use crate::{
    Error,
    gateway::{Gateway, storage::Storage},
    inbox::{ChatBacklog, InboxStore, MemoryInbox},
    session::SessionStore,
    store::StoreFuture,
};

/// How many names one request to a store asks for.
const NAMES_AT_ONCE: usize = 256;

/// Where a gateway's chats are.
pub(super) struct Stores {
    pub(super) inbox: Arc<dyn InboxStore>,
    pub(super) sessions: Arc<dyn SessionStore>,
}

impl Stores {
    /// Without `storage` the sessions are in memory, and no message is stored.
    pub(super) fn new(gateway: &Gateway, storage: Option<Storage>) -> Self {
        match storage {
            Some(storage) => Self {
                inbox: storage.clone(),
                sessions: storage,
            },
            None => Self {
                inbox: Arc::new(MemoryInbox::default()),
                sessions: Arc::new(gateway.assembly.memory.sessions.clone()),
            },
        }
    }

    /// A SQLite file is neither created nor upgraded by this.
    pub(super) async fn for_reading(gateway: &Gateway) -> Result<Self, Error> {
        let storage = gateway.assembly.location.for_reading().await?;
        Ok(Self::new(gateway, storage))
    }

    pub(super) fn session_names<'a>(&'a self, prefix: &'a str) -> Pages<'a, String> {
        let request = move |after: Option<&str>| self.sessions.names(prefix, after, NAMES_AT_ONCE);
        Pages::new(request, |name| name)
    }

    pub(super) fn backlogs<'a>(&'a self, prefix: &'a str) -> Pages<'a, ChatBacklog> {
        let request = move |after: Option<&str>| self.inbox.chats(prefix, after, NAMES_AT_ONCE);
        Pages::new(request, |backlog| &backlog.chat)
    }
}

type Request<'a, T> = Box<dyn Fn(Option<&str>) -> StoreFuture<Vec<T>> + Send + 'a>;

/// Goes through a store's listing.
pub(super) struct Pages<'a, T> {
    request: Request<'a, T>,
    name: fn(&T) -> &str,
    after: Option<String>,
    page: std::vec::IntoIter<T>,
    has_more: bool,
}

impl<'a, T> Pages<'a, T> {
    fn new(
        request: impl Fn(Option<&str>) -> StoreFuture<Vec<T>> + Send + 'a,
        name: fn(&T) -> &str,
    ) -> Self {
        Self {
            request: Box::new(request),
            name,
            after: None,
            page: Vec::new().into_iter(),
            has_more: true,
        }
    }

    pub(super) fn after(self, after: Option<String>) -> Self {
        Self { after, ..self }
    }

    pub(super) async fn next(&mut self) -> Result<Option<T>, Error> {
        if self.page.len() == 0 && self.has_more {
            let request = (self.request)(self.after.as_deref());
            let page = request.await?;
            self.has_more = page.len() >= NAMES_AT_ONCE;
            self.after = page.last().map(|last| (self.name)(last).to_owned());
            self.page = page.into_iter();
        }
        Ok(self.page.next())
    }
}
