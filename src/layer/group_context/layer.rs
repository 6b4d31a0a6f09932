use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use tower::{Layer, Service};

use super::{
    LOG,
    entry::Entry,
    log::{Log, key},
};
use crate::{
    message::{Address, BoxError, Error, Inbound, InboundKind, Intent},
    state::{Erase, MemoryRecords, RecordStore},
    util::{Tickets, boxed_future, inner_accessors, ready, take_ready},
};

/// Has a mention bring along the group's last messages. The [module](super) says where it goes.
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupContextLayer {
    log: Log,
    order: Tickets<String>,
}

impl GroupContextLayer {
    /// Keeps up to `max_messages` of each group, and 64 KiB of them, in memory. Zero keeps none.
    pub fn new(max_messages: usize) -> Self {
        let store = Arc::new(MemoryRecords::default());
        Self {
            log: Log {
                store,
                max_messages,
            },
            order: Tickets::default(),
        }
    }

    /// Keeps them in `store`, so that they survive a restart and reach every replica.
    pub fn with_store(mut self, store: impl RecordStore) -> Self {
        self.log.store = Arc::new(store);
        self
    }

    fn concerns(&self, message: &Inbound) -> bool {
        let is_unsent = matches!(message.kind(), InboundKind::Unsent(_));
        let is_in_order = message.is_group() && !message.intent().overtakes();
        self.log.max_messages > 0 && (is_unsent || is_in_order)
    }
}

impl Erase for GroupContextLayer {
    fn erase<'a>(&'a self, chat: &'a Address) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.log.erase(chat))
    }
}

impl<S> Layer<S> for GroupContextLayer {
    type Service = GroupContext<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        GroupContext { inner, layer }
    }
}

/// The service of [`GroupContextLayer`].
#[derive(Clone, Debug)]
pub struct GroupContext<S> {
    inner: S,
    layer: GroupContextLayer,
}

impl<S> GroupContext<S> {
    inner_accessors!();
}

boxed_future! {
    /// The future of [`GroupContext`].
    ResponseFuture<T> => Result<T, Error>
}

impl<S> Service<Inbound> for GroupContext<S>
where
    S: Service<Inbound, Error: Into<BoxError>, Future: Send + 'static> + Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, mut message: Inbound) -> Self::Future {
        if !self.layer.concerns(&message) {
            let call = self.inner.call(message);
            return ResponseFuture::new(async { call.await.map_err(Error::new) });
        }
        // No reservation is held while the store answers.
        drop(take_ready(&mut self.inner));
        let (mut inner, log) = (self.inner.clone(), self.layer.log.clone());
        let mut ticket = self.layer.order.take(key(&message));
        ResponseFuture::new(async move {
            ticket.wait().await;
            apply(&log, &mut message).await?;
            ready(&mut inner).await?;
            let call = inner.call(message);
            drop(ticket);
            call.await.map_err(Error::new)
        })
    }
}

/// Keeps `message`, or gives it what was kept, or forgets what it asks to.
async fn apply(log: &Log, message: &mut Inbound) -> Result<(), Error> {
    let chat = message.address();
    if let InboundKind::Unsent(id) = message.kind() {
        let is_other = |entry: &Entry| entry.ids.iter().all(|own| **own != **id);
        log.update(message, |all| all.retain(is_other)).await
    } else if message.intent() == Intent::Reset {
        log.update(message, Vec::clear).await
    } else if !message.is_message() || !message.is_talk() || message.intent() == Intent::Start {
        Ok(())
    } else if message.mentions_bot() {
        let taken = log.take(message).await?;
        tracing::debug!(target: LOG, %chat, messages = taken.len(), "brought earlier messages");
        let quotes = taken.into_iter().map(Entry::into_quote);
        message.quotes_mut().extend(quotes);
        Ok(())
    } else {
        tracing::debug!(target: LOG, %chat, "kept for the next mention");
        log.add(message).await
    }
}
