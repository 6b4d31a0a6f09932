use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{
    LOG,
    pacer::{Pacer, Waiter},
};
use crate::{
    message::{BoxError, Error, Outbound},
    util::{
        Millis, boxed_future, debug_fields, inner_accessors, ready, take_ready, unless_stopped,
    },
};

/// The service of [`RateLimitLayer`](super::RateLimitLayer).
pub struct RateLimit<S, R = Outbound> {
    pub(super) inner: S,
    pub(super) pacer: Arc<Pacer<R>>,
}

boxed_future! {
    /// The future of [`RateLimit`].
    ResponseFuture<T> => Result<T, Error>
}

impl<S, R> RateLimit<S, R> {
    inner_accessors!();
}

impl<S, R> Service<R> for RateLimit<S, R>
where
    S: Service<R, Response: 'static, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + 'static,
    R: Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, request: R) -> Self::Future {
        let pacer = self.pacer.clone();
        let key = (pacer.key)(&request);
        if (pacer.is_best_effort)(&request) {
            let call = pacer.admit_at_once(key).inspect_err(log_refusal).map(|()| {
                tracing::debug!(target: LOG, "passed");
                self.inner.call(request)
            });
            return ResponseFuture::new(async move { pacer.watch(None, call?).await });
        }

        // A reservation held through the wait would hold up other keys.
        drop(take_ready(&mut self.inner));
        let mut inner = self.inner.clone();
        let rates = pacer
            .rates
            .iter()
            .filter(|(_, applies)| applies(&request))
            .map(|(number, _)| *number)
            .collect();
        let turn = (pacer.turn)(&request).cloned();
        let waiter = Waiter::join(pacer.clone(), key);
        ResponseFuture::new(async move {
            let mut waiter = waiter.inspect_err(log_refusal)?;
            let prepare = async {
                waiter.wait(rates).await.inspect_err(log_refusal)?;
                tracing::debug!(target: LOG, waited = %Millis(waiter.since.elapsed()), "passed");
                ready(&mut inner).await
            };
            unless_stopped(turn.as_ref(), prepare).await?;
            let call = inner.call(request);
            drop(waiter);
            pacer.watch(Some(key), call).await
        })
    }
}

fn log_refusal(error: &Error) {
    tracing::debug!(target: LOG, "refused: {error}");
}

impl<S: Clone, R> Clone for RateLimit<S, R> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            pacer: self.pacer.clone(),
        }
    }
}

debug_fields!(RateLimit<S: Debug, R>, inner);
