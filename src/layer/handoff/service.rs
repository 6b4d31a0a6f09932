//! The guest's side.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{
    call::Call,
    control::Signal,
    shared::{Shared, is_resume, own_command},
};
use crate::{
    message::{BoxError, Error, Inbound, Intent, Outcome},
    util::{boxed_future, inner_accessors, take_ready},
};

/// The service of [`HandoffLayer`](super::HandoffLayer).
#[derive(Clone, Debug)]
pub struct Handoff<S> {
    pub(super) inner: S,
    pub(super) shared: Arc<Shared>,
}

impl<S> Handoff<S> {
    inner_accessors!();
}

boxed_future! {
    /// The future of this module's services.
    ResponseFuture => Result<Outcome, Error>
}

impl<S> Service<Inbound> for Handoff<S>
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

    fn call(&mut self, message: Inbound) -> ResponseFuture {
        let (signal, asks) = (Signal::of(&message), self.shared.asks_for_person(&message));
        if signal.is_none() && !asks && message.intent().overtakes() {
            let call = self.inner.call(message);
            return ResponseFuture::new(async { call.await.map_err(Error::new) });
        }
        // No reservation is held while the store or the staff chat answers.
        drop(take_ready(&mut self.inner));
        message.turn().acknowledge();
        let call = Call::new(&self.shared, self.inner.clone(), &message);
        match signal {
            Some(Signal::Paused) => ResponseFuture::new(call.paused()),
            Some(Signal::Resumed(id)) => ResponseFuture::new(call.resumed(id)),
            None if asks => ResponseFuture::new(call.human(message)),
            None if is_for_model(&message) => ResponseFuture::new(call.talk(message)),
            None => ResponseFuture::new(call.other(message)),
        }
    }
}

/// Whether the bot would answer with the model, or run a tool, or it may end a pause. Other commands
/// work in a pause.
fn is_for_model(message: &Inbound) -> bool {
    let starts_model = own_command(message).is_some_and(|command| {
        let has_question = message.intent() == Intent::Reset && !command.arguments().is_empty();
        has_question || command.is("approve") || command.is("deny")
    });
    let is_captioned_file = message.is_message() && !message.is_only_text();
    message.expects_reply()
        && (message.is_talk() || starts_model || is_resume(message) || is_captioned_file)
}
