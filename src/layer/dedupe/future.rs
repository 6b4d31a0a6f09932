use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, future::BoxFuture};
use pin_project::pin_project;

use super::claim::Claim;
use crate::{
    message::{BoxError, Error},
    util::{RunToEnd, debug_fields},
};

/// The future of [`Dedupe`](super::Dedupe).
#[pin_project]
#[must_use = "futures do nothing unless they are polled"]
pub struct ResponseFuture<F, T> {
    #[pin]
    state: State<F, T>,
}

#[pin_project(project = StateProjection)]
enum State<F, T> {
    Calling {
        // Declared first, so that the request is withdrawn before its claim is released.
        #[pin]
        call: F,
        claim: Option<Claim>,
    },
    /// It waits for the store, an earlier message or an earlier delivery, and then does the rest.
    Waiting(BoxFuture<'static, Result<T, Error>>),
    /// The result is held until the store knows of it, so that an instant redelivery is judged right.
    Done(RunToEnd, Option<Result<T, Error>>),
}

impl<F, T> ResponseFuture<F, T> {
    pub(super) fn ready(response: T) -> Self {
        let state = State::Done(RunToEnd::done(), Some(Ok(response)));
        Self { state }
    }

    pub(super) fn waiting(rest: impl Future<Output = Result<T, Error>> + Send + 'static) -> Self {
        let state = State::Waiting(Box::pin(rest));
        Self { state }
    }

    pub(super) fn calling(call: F, claim: Option<Claim>) -> Self {
        let state = State::Calling { call, claim };
        Self { state }
    }
}

impl<F: Future<Output = Result<T, E>>, T, E: Into<BoxError>> Future for ResponseFuture<F, T> {
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            match state.as_mut().project() {
                StateProjection::Calling { call, claim } => {
                    let result = ready!(call.poll(cx)).map_err(Error::new);
                    let claim = claim.take();
                    // Drops the call first: one that has timed out may still hold the request.
                    state.set(State::Done(RunToEnd::done(), None));
                    let write = claim.map_or_else(RunToEnd::done, |it| it.settle(result.is_ok()));
                    state.set(State::Done(write, Some(result)));
                }
                StateProjection::Waiting(rest) => return rest.poll_unpin(cx),
                StateProjection::Done(write, result) => {
                    ready!(write.poll_unpin(cx));
                    return Poll::Ready(result.take().expect("polled after completion"));
                }
            }
        }
    }
}

debug_fields!(ResponseFuture<F, T>);
