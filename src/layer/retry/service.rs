use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{LOG, Retryable, policy::Policy};
use crate::{
    message::{BoxError, Error},
    util::{Ticket, boxed_future, inner_accessors, ready, take_ready, unless_stopped},
};

/// The service of [`PerRequestRetryLayer`](super::PerRequestRetryLayer).
#[derive(Clone, Debug)]
pub struct PerRequestRetry<S> {
    pub(super) inner: S,
    pub(super) policy: Arc<Policy>,
}

boxed_future! {
    /// The future of [`PerRequestRetry`].
    ResponseFuture<T> => Result<T, Error>
}

impl<S> PerRequestRetry<S> {
    inner_accessors!();
}

impl<S, R> Service<R> for PerRequestRetry<S>
where
    S: Service<R, Error: Into<BoxError>, Future: Send + 'static> + Clone + Send + 'static,
    R: Retryable,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, mut request: R) -> Self::Future {
        // Held to the end, so that the next piece cannot overtake a retry of this one.
        let mut ticket = request
            .ordered_within()
            .map(|chat| self.policy.order.take(chat.clone()));
        let (mut first_call, mut effects) = (None, request.effects());
        if ticket.as_ref().is_none_or(Ticket::is_first) {
            first_call = Some(self.inner.call(request.clone()));
        } else {
            tracing::debug!(target: LOG, "held behind an earlier request to its chat");
            // Give back the readiness: the request at the front of the queue may need that permit.
            drop(take_ready(&mut self.inner));
        }
        let (mut inner, policy) = (self.inner.clone(), self.policy.clone());

        ResponseFuture::new(async move {
            let turn = request.stopped_by().cloned();
            let (mut attempt, mut delay, mut fell_back) = (1, None, false);
            loop {
                let call = match first_call.take() {
                    Some(call) => call,
                    None => {
                        let prepare = async {
                            if let Some(ticket) = &mut ticket {
                                ticket.wait().await;
                            }
                            if let Some(delay) = delay.take() {
                                tokio::time::sleep(delay).await;
                            }
                            ready(&mut inner).await
                        };
                        unless_stopped(turn.as_ref(), prepare).await?;
                        effects = request.effects();
                        inner.call(request.clone())
                    }
                };
                let error = match call.await {
                    Ok(response) => {
                        tracing::debug!(target: LOG, attempt, "succeeded");
                        return Ok(response);
                    }
                    Err(error) => Error::new(error),
                };
                if request.effects() != effects {
                    tracing::debug!(target: LOG, attempt, "gave up: the call had an effect");
                    return Err(error);
                }
                if !fell_back && let Some(simpler) = request.fallback(&error) {
                    tracing::warn!(
                        target: LOG,
                        error = %request.describe(&error),
                        "sending a simpler request instead"
                    );
                    (request, fell_back) = (simpler, true);
                    continue;
                }
                delay = policy.next_delay(attempt, &error, &request);
                if delay.is_none() {
                    return Err(error);
                }
                attempt += 1;
            }
        })
    }
}
