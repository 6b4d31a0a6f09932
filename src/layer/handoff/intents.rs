//! Says how the layers that hold messages back are to treat a handoff's commands.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::{Layer, Service};

use super::{
    ResponseFuture,
    shared::{Shared, is_resume, words_after_command},
};
use crate::{
    message::{Address, BoxError, Error, Inbound, Intent, Outcome},
    util::{Tickets, inner_accessors, ready, take_ready},
};

/// Lets `/human` overtake a slow answer, and keeps `/stop` and `/new` in a pause from cancelling
/// messages that are on their way to the staff.
///
/// [`HandoffLayer::intents`](super::HandoffLayer::intents) makes it. It goes below Access and
/// `Commands::classify`, and above the inbox.
#[derive(Clone, Debug)]
#[must_use]
pub struct IntentLayer {
    pub(super) shared: Arc<Shared>,
    pub(super) order: Tickets<Address>,
}

impl<S> Layer<S> for IntentLayer {
    type Service = Intents<S>;

    fn layer(&self, inner: S) -> Intents<S> {
        let layer = self.clone();
        Intents { inner, layer }
    }
}

/// The service of [`IntentLayer`].
#[derive(Clone, Debug)]
pub struct Intents<S> {
    inner: S,
    layer: IntentLayer,
}

impl<S> Intents<S> {
    inner_accessors!();
}

/// The intent that `message` has in a paused chat, if that is another.
fn in_pause(message: &Inbound) -> Option<Intent> {
    match message.intent() {
        Intent::Reset if words_after_command(message).is_some() => Some(Intent::Chat),
        Intent::Stop | Intent::Reset => Some(Intent::Command),
        _ => is_resume(message).then_some(Intent::Command),
    }
}

impl<S> Service<Inbound> for Intents<S>
where
    S: Service<Inbound, Response = Outcome, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
{
    type Response = Outcome;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, mut message: Inbound) -> ResponseFuture {
        let IntentLayer { shared, order } = &self.layer;
        if shared.asks_for_person(&message) && shared.may_pause(&message) {
            message = message.with_intent(Intent::Status);
        }
        let intent = in_pause(&message);
        if intent.is_none() && order.is_free(message.address()) {
            let call = self.inner.call(message);
            return ResponseFuture::new(async { call.await.map_err(Error::new) });
        }
        // No reservation is held while the store answers.
        drop(take_ready(&mut self.inner));
        let mut ticket = order.take(message.address().clone());
        let (shared, mut inner) = (shared.clone(), self.inner.clone());
        ResponseFuture::new(async move {
            ticket.wait().await;
            if let Some(intent) = intent
                && (shared.records.live_pause(message.address()).await?).is_some()
            {
                message = message.with_intent(intent);
            }
            ready(&mut inner).await?;
            let call = inner.call(message);
            drop(ticket);
            call.await.map_err(Error::new)
        })
    }
}
