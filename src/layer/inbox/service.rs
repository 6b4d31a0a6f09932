use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tower::Service;

use super::{Insertion, NewEntry, format::Messages, layer::Shared};
use crate::{
    message::{Address, Error, Inbound, Outcome, Overloaded},
    state::format::name_of,
    util::{DedupeKey, Tickets, boxed_future, debug_fields},
};

/// The service of [`InboxLayer`](super::InboxLayer). The inner service belongs to its worker.
///
/// It is always ready. After an error the message may or may not be stored, and is safe to send
/// again if it has an id.
#[derive(Clone)]
pub struct Inbox(pub(super) Arc<Front>);

pub(super) struct Front {
    pub(super) shared: Arc<Shared>,
    pub(super) stored: Arc<Notify>,
    pub(super) order: Tickets<Address>,
    pub(super) closing: CancellationToken,
}

impl Drop for Front {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

boxed_future! {
    /// The future of [`Inbox`].
    ResponseFuture => Result<Outcome, Error>
}

impl Service<Inbound> for Inbox {
    type Response = Outcome;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, message: Inbound) -> ResponseFuture {
        message.turn().note_storing();
        let front = self.0.clone();
        let chat = name_of(message.address(), None);
        let mut entry = NewEntry::new(chat, Messages::of(&message).encode());
        if let Some(key) = DedupeKey::of(&message) {
            entry = entry.with_key(key, front.shared.policy.keep_keys);
        }
        let mut ticket = front.order.take(message.address().clone());
        ResponseFuture::new(async move {
            ticket.wait().await;
            if front.closing.is_cancelled() {
                return Err(Error::new("the inbox is shutting down"));
            }
            let Shared {
                store,
                name,
                policy,
            } = &*front.shared;
            match store.insert(name, entry, policy.capacity).await? {
                Insertion::Stored => {
                    front.stored.notify_one();
                    Ok(Outcome::Stored)
                }
                Insertion::Duplicate => Ok(Outcome::Duplicate),
                Insertion::Full => Err(Error::new(Overloaded::new("the inbox", policy.capacity))),
            }
        })
    }
}

debug_fields!(Inbox, 0.shared.name);
