//! For a layer that admits some messages and refuses others.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project::pin_project;

use crate::message::{FromOutcome, Outcome};

/// The future of a layer that either calls its inner service or refuses the message at once.
#[pin_project]
#[derive(Debug)]
#[must_use = "futures do nothing unless they are polled"]
pub struct ResponseFuture<F>(#[pin] State<F>);

#[pin_project(project = StateProjection)]
#[derive(Debug)]
enum State<F> {
    Admitted(#[pin] F),
    TurnedAway(Outcome),
}

impl<F> ResponseFuture<F> {
    /// Resolves as the inner service's `call` does.
    pub fn admitted(call: F) -> Self {
        Self(State::Admitted(call))
    }

    /// Resolves at once, with `outcome`.
    pub fn turned_away(outcome: Outcome) -> Self {
        Self(State::TurnedAway(outcome))
    }
}

impl<F, T, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<T, E>>,
    T: FromOutcome,
{
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().0.project() {
            StateProjection::Admitted(call) => call.poll(cx),
            StateProjection::TurnedAway(outcome) => Poll::Ready(Ok(T::from_outcome(*outcome))),
        }
    }
}
