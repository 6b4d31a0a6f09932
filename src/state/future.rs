use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};

use crate::{
    message::{BoxError, Error},
    util::debug_fields,
};

/// How long a layer waits for one answer from a store.
const DEADLINE: Duration = Duration::from_secs(10);

/// A store failed, or did not answer in time. Its source says how.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the store failed")]
pub struct StoreError(#[source] Error);

/// A store's answer. One that is known at once needs no allocation, and lets the layer skip its
/// waiting machinery.
#[must_use = "futures do nothing unless they are polled"]
pub struct StoreFuture<T>(State<T>);

enum State<T> {
    Ready(Option<T>),
    Pending(BoxFuture<'static, Result<T, Error>>),
}

impl<T> StoreFuture<T> {
    /// An answer that is known already.
    pub fn ready(value: T) -> Self {
        Self(State::Ready(Some(value)))
    }

    /// An answer that takes time. It fails as a [`StoreError`], also if it takes more than ten
    /// seconds.
    pub fn new<F, E>(answer: F) -> Self
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let answer = answer.map_err(Error::new);
        Self(State::Pending(Box::pin(async move {
            let late = |_| {
                Err(Error::new(format!(
                    "the store did not answer within {DEADLINE:?}"
                )))
            };
            tokio::time::timeout(DEADLINE, answer)
                .await
                .unwrap_or_else(late)
                .map_err(|cause| match cause.find::<StoreError>() {
                    // A store that wraps another has this already.
                    Some(_) => cause,
                    None => Error::new(StoreError(cause)),
                })
        })))
    }

    /// The answer, if it was known at once.
    pub fn known(&self) -> Option<&T> {
        match &self.0 {
            State::Ready(value) => value.as_ref(),
            State::Pending(_) => None,
        }
    }
}

// The value is only ever moved out, never pinned.
impl<T> Unpin for StoreFuture<T> {}

impl<T> Future for StoreFuture<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.0 {
            State::Ready(value) => Poll::Ready(Ok(value.take().expect("polled after completion"))),
            State::Pending(answer) => answer.poll_unpin(cx),
        }
    }
}

debug_fields!(StoreFuture<T>);
