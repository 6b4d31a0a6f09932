use std::task::{Context, Poll};

use tower::Service;

use super::{SessionKey, SessionLayer, visit::Visit};
use crate::{
    message::{BoxError, Error, Inbound, Prompt, Reply},
    turn::SessionRequest,
    util::{boxed_future, inner_accessors},
};

/// The service of [`SessionLayer`].
///
/// It is always ready, and readies a clone of the model for each call that a turn needs: a command
/// makes none, and must not wait behind a limit on the model.
#[derive(Clone, Debug)]
pub struct Session<S> {
    pub(super) inner: S,
    pub(super) layer: SessionLayer,
}

boxed_future! {
    /// The future of [`Session`].
    ResponseFuture => Result<Reply, Error>
}

impl<S> Session<S> {
    inner_accessors!();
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
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut message: Inbound) -> ResponseFuture {
        let request = message.extensions_mut().remove::<SessionRequest>();
        let visit = Visit {
            config: self.layer.0.clone(),
            model: self.inner.clone(),
            key: SessionKey::of(&message),
            shield: Some(message.turn().defer_interrupts()),
            message,
        };
        ResponseFuture::new(visit.run(request))
    }
}
