use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower::Service;

use super::{
    LOG, RateLimitLayer,
    budget::{Budget, Key},
    layer::Pacer,
};
use crate::{
    message::{BoxError, Cancelled, Error, Outbound, Overloaded, SendError},
    util::{Millis, Ticket, boxed_future, debug_fields, inner_accessors, lock, ready, take_ready},
};

/// The service of [`RateLimitLayer`].
pub struct RateLimit<S, R = Outbound> {
    pub(super) inner: S,
    pub(super) layer: RateLimitLayer<R>,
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
        let pacer = self.layer.0.clone();
        let key = (pacer.key)(&request);
        if (pacer.is_fleeting)(&request) {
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
        let (turn, waiter) = (
            (pacer.turn)(&request).unwrap_or_default(),
            Waiter::join(pacer.clone(), key),
        );
        ResponseFuture::new(async move {
            let mut waiter = waiter.inspect_err(log_refusal)?;
            let prepare = async {
                waiter.wait(rates).await.inspect_err(log_refusal)?;
                tracing::debug!(target: LOG, waited = %Millis(waiter.since.elapsed()), "passed");
                ready(&mut inner).await
            };
            turn.unless_stopped(prepare)
                .await
                .ok_or_else(|| Error::new(Cancelled))??;
            let call = inner.call(request);
            drop(waiter);
            pacer.watch(Some(key), call).await
        })
    }
}

fn log_refusal(error: &Error) {
    tracing::debug!(target: LOG, "refused: {error}");
}

impl<R> Pacer<R> {
    fn admit_at_once(&self, key: Key) -> Result<(), Error> {
        let mut budget = lock(&self.budget);
        let wait = budget.held_for(key, Instant::now()).or_else(|| {
            // It must not take the place of a request that is waiting.
            if self.lines.is_free(&None) {
                budget.spend_overall().err()
            } else {
                Some(Duration::ZERO)
            }
        });
        wait.map_or(Ok(()), |wait| {
            Err(Error::new(SendError::rate_limited(wait)))
        })
    }

    /// Awaits a call, and holds back the requests that its named wait applies to.
    async fn watch<T, E: Into<BoxError>>(
        &self,
        key: Option<Key>,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        call.await.map_err(Error::new).inspect_err(|error| {
            if let Some(error) = error.find::<SendError>()
                && let Some(wait) = error.retry_after()
                && (key.is_some() || error.is_bot_wide())
            {
                let whose = if error.is_bot_wide() {
                    "all"
                } else {
                    "its key's"
                };
                tracing::debug!(target: LOG, wait = %Millis(wait), "holding {whose} requests back");
                lock(&self.budget).hold(key.filter(|_| !error.is_bot_wide()), wait, Instant::now());
            }
        })
    }
}

/// A request's place in the backlog and in its key's line.
struct Waiter<R> {
    pacer: Arc<Pacer<R>>,
    key: Key,
    ticket: Ticket<Option<Key>>,
    since: Instant,
}

impl<R> Waiter<R> {
    fn join(pacer: Arc<Pacer<R>>, key: Key) -> Result<Self, Error> {
        let since = Instant::now();
        let mut budget = lock(&pacer.budget);
        budget.sweep(since);
        if budget.waiting >= pacer.max_backlog {
            return Err(Error::new(Overloaded::new(
                "the rate limit's backlog",
                pacer.max_backlog,
            )));
        }
        budget.waiting += 1;
        drop(budget);
        Ok(Self {
            ticket: pacer.lines.take(Some(key)),
            pacer,
            key,
            since,
        })
    }

    async fn wait(&mut self, rates: Vec<usize>) -> Result<(), Error> {
        self.ticket.wait().await;
        let key = self.key;
        self.sit_out_holds().await?;
        for rate in rates {
            self.until_allowed(|budget| budget.spend(rate, key)).await;
        }
        // A hold may begin during any wait, and its end must not let everything go at once.
        loop {
            self.sit_out_holds().await?;
            let mut overall = self.pacer.lines.take(None);
            overall.wait().await;
            if self.held_for().is_none() {
                self.until_allowed(Budget::spend_overall).await;
            }
            if self.held_for().is_none() {
                return Ok(());
            }
        }
    }

    fn held_for(&self) -> Option<Duration> {
        lock(&self.pacer.budget).held_for(self.key, Instant::now())
    }

    async fn sit_out_holds(&self) -> Result<(), Error> {
        while let Some(left) = self.held_for() {
            if left > self.pacer.max_wait {
                return Err(Error::new(SendError::rate_limited(left)));
            }
            sleep(left).await;
        }
        Ok(())
    }

    async fn until_allowed(&self, spend: impl Fn(&mut Budget) -> Result<(), Duration>) {
        loop {
            let Err(wait) = spend(&mut lock(&self.pacer.budget)) else {
                return;
            };
            sleep(wait).await;
        }
    }
}

impl<R> Drop for Waiter<R> {
    fn drop(&mut self) {
        lock(&self.pacer.budget).waiting -= 1;
    }
}

impl<S: Clone, R> Clone for RateLimit<S, R> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            layer: self.layer.clone(),
        }
    }
}

debug_fields!(RateLimit<S: Debug, R>, inner, layer);
