use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tower::Service;

use super::{InboxHandle, Insertion, NewEntry, format::Messages, shared::Shared};
use crate::{
    message::{Address, Error, Inbound, NotReady, Outcome, Overloaded},
    state::message_format::name_of,
    turn::InboxDetector,
    util::{DedupeKey, Tickets, boxed_future, debug_fields},
};

/// The service of [`InboxLayer`](super::InboxLayer). The inner service belongs to its worker.
///
/// It is always ready. After an error the message may or may not be stored, and is safe to send
/// again if it has an id.
#[derive(Clone)]
pub struct Inbox(pub(super) Arc<State>);

pub(super) struct State {
    pub(super) shared: Arc<Shared>,
    pub(super) stored: Arc<Notify>,
    pub(super) order: Tickets<Address>,
    pub(super) closing: CancellationToken,
    /// Set if the service was built outside a runtime, so that a call has to start its worker.
    pub(super) unstarted: Option<InboxHandle>,
}

impl Drop for State {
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
        if let Some(detector) = message.turn().get::<InboxDetector>() {
            detector.mark();
        }
        let state = self.0.clone();
        let chat = name_of(message.address(), None);
        let mut entry = NewEntry::new(chat, Messages::of(&message).encode());
        if let Some(key) = DedupeKey::of(&message) {
            entry = entry.with_key(key, state.shared.policy.keep_keys);
        }
        let mut ticket = state.order.take(message.address().clone());
        ResponseFuture::new(async move {
            if let Some(handle) = &state.unstarted {
                handle.start();
            }
            ticket.wait().await;
            if state.closing.is_cancelled() {
                return Err(NotReady::wrap(Error::new("the inbox is shutting down")));
            }
            let (shared, capacity) = (&state.shared, state.shared.policy.capacity);
            match shared.store.insert(&shared.name, entry, capacity).await? {
                Insertion::Stored => {
                    state.stored.notify_one();
                    Ok(Outcome::Stored)
                }
                Insertion::Duplicate => Ok(Outcome::Duplicate),
                Insertion::Full => Err(Error::new(Overloaded::new("the inbox", capacity))),
            }
        })
    }
}

debug_fields!(Inbox, 0.shared.name);
