use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, future::BoxFuture};
use pin_project::pin_project;

use super::claim::Claim;
use crate::{
    message::{FromOutcome, Outcome},
    util::RunToEnd,
};

/// The future of [`Dedupe`](super::Dedupe).
#[pin_project]
#[must_use = "futures do nothing unless they are polled"]
pub struct ResponseFuture<F: Future> {
    #[pin]
    state: State<F>,
}

#[pin_project(project = StateProjection)]
enum State<F: Future> {
    Duplicate,
    /// The store, or an earlier message of the chat, needs time; this does all the rest too.
    Waiting(BoxFuture<'static, F::Output>),
    Calling {
        #[pin]
        call: F,
        claim: Option<Claim>,
    },
    /// The result is held until the store knows of it, so that an instant redelivery is judged right.
    Settling {
        write: RunToEnd,
        result: Option<F::Output>,
    },
}

impl<F: Future> ResponseFuture<F> {
    pub(super) fn duplicate() -> Self {
        Self {
            state: State::Duplicate,
        }
    }

    pub(super) fn waiting(rest: impl Future<Output = F::Output> + Send + 'static) -> Self {
        Self {
            state: State::Waiting(Box::pin(rest)),
        }
    }

    pub(super) fn calling(call: F, claim: Option<Claim>) -> Self {
        Self {
            state: State::Calling { call, claim },
        }
    }
}

impl<F, T, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<T, E>>,
    T: FromOutcome,
{
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            match state.as_mut().project() {
                StateProjection::Duplicate => {
                    return Poll::Ready(Ok(T::from_outcome(Outcome::Duplicate)));
                }
                StateProjection::Waiting(rest) => return rest.poll_unpin(cx),
                StateProjection::Calling { call, claim } => {
                    let result = ready!(call.poll(cx));
                    let write = claim
                        .as_mut()
                        .map_or_else(RunToEnd::done, |claim| claim.settle(result.is_ok()));
                    state.set(State::Settling {
                        write,
                        result: Some(result),
                    });
                }
                StateProjection::Settling { write, result } => {
                    ready!(write.poll_unpin(cx));
                    return Poll::Ready(result.take().expect("polled after completion"));
                }
            }
        }
    }
}

impl<F: Future> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
