use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures::FutureExt;
use pin_project::pin_project;
use tower::Service;

use crate::{
    message::{FromOutcome, Inbound, Outcome},
    turn::{Stopped, Turn},
};

/// Drops the call of a stopped turn, unless a layer below has promised to wind it down itself.
pub(super) struct Stoppable<S>(pub(super) S);

impl<S: Service<Inbound, Response: FromOutcome>> Service<Inbound> for Stoppable<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = StoppableFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        let turn = message.turn().clone();
        StoppableFuture {
            call: self.0.call(message),
            stopped: turn.stopped(),
            turn,
        }
    }
}

#[pin_project]
pub(super) struct StoppableFuture<F> {
    #[pin]
    call: F,
    stopped: Stopped,
    turn: Turn,
}

impl<F, T, E> Future for StoppableFuture<F>
where
    F: Future<Output = Result<T, E>>,
    T: FromOutcome,
{
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let result = this.call.poll(cx);
        if result.is_pending() && this.stopped.poll_unpin(cx).is_ready() && !this.turn.is_managed()
        {
            return Poll::Ready(Ok(T::from_outcome(Outcome::Cancelled)));
        }
        result
    }
}
