use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, MaybeDone},
};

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
pub struct StoreFuture<T>(MaybeDone<BoxFuture<'static, Result<T, Error>>>);

impl<T> StoreFuture<T> {
    /// An answer that is known already.
    pub fn ready(value: T) -> Self {
        Self(MaybeDone::Done(Ok(value)))
    }

    /// An answer that takes time. It fails as a [`StoreError`], also if it takes more than ten
    /// seconds.
    pub fn new<F, E>(answer: F) -> Self
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let answer = answer.map_err(Error::new);
        Self(MaybeDone::Future(Box::pin(async move {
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

    /// The answer of a provided method that a store has not implemented.
    #[cfg(any(feature = "inbox", feature = "session"))]
    pub(crate) fn unsupported(method: &'static str) -> Self {
        let problem = format!("this store cannot list or erase chats, since it lacks `{method}`");
        Self(MaybeDone::Done(Err(Error::new(problem))))
    }

    /// The answer, if it was known at once.
    pub fn known(&self) -> Option<&T> {
        match &self.0 {
            MaybeDone::Done(Ok(value)) => Some(value),
            _ => None,
        }
    }
}

impl<T> Future for StoreFuture<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(self.0.poll_unpin(cx));
        let answer = Pin::new(&mut self.0).take_output();
        Poll::Ready(answer.expect("polled after completion"))
    }
}

debug_fields!(StoreFuture<T>);
