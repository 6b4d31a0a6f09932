use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{answer::answer, shared::Shared, without_model::record};
use crate::{
    message::{BoxError, Error, Inbound, Prompt, Reply, Settings, Trust},
    turn::{SessionAction, SessionControl, SessionLink, SessionRequest},
    util::{boxed_future, debug_fields, inner_accessors},
};

/// The service of [`SessionLayer`](super::SessionLayer).
///
/// It is always ready, and readies a clone of the model for each call that a turn needs: a command
/// makes none, and must not wait behind a limit on the model.
#[derive(Clone)]
pub struct Session<S> {
    pub(super) inner: S,
    pub(super) shared: Arc<Shared>,
    pub(super) control: Arc<dyn SessionControl>,
}

debug_fields!(Session<S: Debug>, inner);

boxed_future! {
    /// The future of [`Session`].
    ResponseFuture => Result<Reply, Error>
}

impl<S> Session<S> {
    inner_accessors!();

    /// A handle that resets, compacts and reports on this service's sessions, for
    /// [`CommandLayer::with_session`](crate::CommandLayer::with_session) or for your own use.
    pub fn handle(&self) -> Arc<dyn SessionControl> {
        self.control.clone()
    }
}

impl<S> Service<Inbound> for Session<S>
where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        SessionLink::announce(&self.control);
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut message: Inbound) -> ResponseFuture {
        let from_command = SessionLink::receive(&self.control, &mut message);
        if from_command.is_none()
            && let Some(action) = action_without_command(&message)
        {
            let work = self.control.execute(SessionRequest::of(&message, action));
            return ResponseFuture::new(async { work.await.map(|_| Reply::empty()) });
        }
        if !message.asks_model() && from_command.is_none() {
            if message.kind().is_made_by_program() {
                return ResponseFuture::new(record(self.shared.clone(), message));
            }
            return ResponseFuture::new(async { Ok(Reply::empty()) });
        }
        let (shared, model) = (self.shared.clone(), self.inner.clone());
        let guard = message.turn().defer_interrupts();
        ResponseFuture::new(answer(shared, model, message, guard, from_command))
    }
}

/// What a notice, or a message of only directives, asks for where no command layer has taken it.
fn action_without_command(message: &Inbound) -> Option<SessionAction> {
    if message.directives().is_empty() || !message.is_blank() {
        return SessionAction::of_notice(message.kind());
    }
    let mut settings = Settings::default();
    settings.apply(message.directives());
    // Only a command layer can open these to a guest.
    if message.trust() == Trust::Guest {
        (settings.verbose, settings.reasoning) = (None, None);
        settings.think.take_if(|_| message.is_group());
    }
    Some(SessionAction::Keep(settings))
}
