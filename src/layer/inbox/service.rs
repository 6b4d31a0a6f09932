use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tower::Service;

use super::{
    InboxHandle, Insertion, LOG, NewEntry,
    flood::{self, DropLog},
    format::Messages,
    shared::Shared,
};
use crate::{
    message::{Address, Error, Inbound, NotReady, Outcome, Overloaded},
    state::{chat_key, format::off_runtime},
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
    pub(super) drops: DropLog,
    pub(super) closing: CancellationToken,
    /// Set if the service was built outside a runtime, so that a call has to start its worker.
    pub(super) unstarted: Option<InboxHandle>,
}

impl Inbox {
    pub(super) fn without_worker(shared: Shared, closing: CancellationToken) -> Self {
        Self(Arc::new(State {
            shared: Arc::new(shared),
            stored: Arc::default(),
            order: Tickets::default(),
            drops: DropLog::default(),
            closing,
            unstarted: None,
        }))
    }
}

impl State {
    /// Stores the notice for a message that was dropped. If that fails, the next drop tries again.
    async fn tell(&self, notice: NewEntry) {
        let shared = &self.shared;
        match (shared
            .store
            .insert(&shared.name, notice, shared.policy.capacity))
        .await
        {
            Ok(Insertion::Stored) => self.stored.notify_one(),
            Ok(_) => {}
            Err(error) => {
                tracing::debug!(target: LOG, error = format_args!("{error:#}"), "could not store a notice");
            }
        }
    }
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
        let mut ticket = state.order.take(message.address().clone());
        ResponseFuture::new(async move {
            if let Some(handle) = &state.unstarted {
                handle.start();
            }
            let (shared, messages) = (&state.shared, Messages::of(&message));
            let encoded = off_runtime(message.size(), move || messages.encode()).await;
            let (share, capacity) = flood::limits_for(&message, &shared.policy);
            let (per_sender, per_chat) = (share.per_sender, share.per_chat);
            let chat = chat_key(message.address(), None);
            let mut entry = NewEntry::new(chat, encoded.map_err(Error::new)?).with_share(share);
            if let Some(key) = DedupeKey::of(&message) {
                entry = entry.with_key(key, shared.policy.keep_keys);
            }
            ticket.wait().await;
            if state.closing.is_cancelled() {
                return Err(NotReady::wrap(Error::new("the inbox is shutting down")));
            }
            match shared.store.insert(&shared.name, entry, capacity).await? {
                Insertion::Stored => {
                    state.stored.notify_one();
                    Ok(Outcome::Stored)
                }
                Insertion::Duplicate => Ok(Outcome::Duplicate),
                // Unlike a platform, the program can do something about a refusal.
                Insertion::SenderFull if message.is_send() => {
                    let share = "the inbox's share for sends (`max_per_sender`)";
                    Err(Error::new(Overloaded::new(share, per_sender)))
                }
                Insertion::ChatFull if message.is_send() => {
                    let share = "the chat's share of the inbox (`max_per_chat`)";
                    Err(Error::new(Overloaded::new(share, per_chat)))
                }
                refusal @ (Insertion::SenderFull | Insertion::ChatFull) => {
                    state.drops.count(&message, refusal);
                    if let Some(notice) = flood::notice_entry(&message, refusal) {
                        state.tell(notice).await;
                    }
                    Ok(Outcome::Dropped)
                }
                Insertion::Full => Err(Error::new(Overloaded::new("the inbox", capacity))),
            }
        })
    }
}

debug_fields!(Inbox, 0.shared.name);
