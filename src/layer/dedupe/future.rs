use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, future::BoxFuture};
use pin_project::pin_project;

use super::claim::Claim;
use crate::{
    message::{BoxError, Error, FromOutcome, Outcome},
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
    Duplicate,
    /// It waits for the store, an earlier message or an earlier delivery, and then does the rest.
    Waiting(BoxFuture<'static, Result<T, Error>>),
    Calling {
        // Declared first, so that the request is withdrawn before its claim is released.
        #[pin]
        call: F,
        claim: Option<Claim>,
    },
    /// The result is held until the store knows of it, so that an instant redelivery is judged right.
    Settling {
        claim: Option<Claim>,
        write: RunToEnd,
        result: Option<Result<T, Error>>,
    },
}

impl<F, T> ResponseFuture<F, T> {
    pub(super) fn duplicate() -> Self {
        Self {
            state: State::Duplicate,
        }
    }

    pub(super) fn waiting(rest: impl Future<Output = Result<T, Error>> + Send + 'static) -> Self {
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

impl<F, T, E> Future for ResponseFuture<F, T>
where
    F: Future<Output = Result<T, E>>,
    T: FromOutcome,
    E: Into<BoxError>,
{
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        loop {
            match state.as_mut().project() {
                StateProjection::Duplicate => {
                    return Poll::Ready(Ok(T::from_outcome(Outcome::Duplicate)));
                }
                StateProjection::Waiting(rest) => return rest.poll_unpin(cx),
                StateProjection::Calling { call, claim } => {
                    let result = ready!(call.poll(cx)).map_err(Error::new);
                    let claim = claim.take();
                    state.set(State::Settling {
                        claim,
                        write: RunToEnd::done(),
                        result: Some(result),
                    });
                }
                StateProjection::Settling {
                    claim,
                    write,
                    result,
                } => {
                    if let Some(claim) = claim.take() {
                        *write = claim.settle(matches!(result, Some(Ok(_))));
                    }
                    ready!(write.poll_unpin(cx));
                    return Poll::Ready(result.take().expect("polled after completion"));
                }
            }
        }
    }
}

debug_fields!(ResponseFuture<F, T>);
