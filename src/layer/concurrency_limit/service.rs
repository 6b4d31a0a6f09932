use std::task::{Context, Poll};

use tower::{Layer, Service};

use super::{Limiter, stream::holding};
use crate::{
    message::{BoxError, Error, Prompt, Reply},
    util::{boxed_future, inner_accessors},
};

/// Bounds the calls to one provider. See the [module](super) for how.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConcurrencyLimitLayer(Limiter);

impl ConcurrencyLimitLayer {
    /// Allows `max` calls at once, and at least one. The default is 256.
    pub fn new(max: usize) -> Self {
        Self(Limiter::new(max))
    }
}

/// Shares the limiter's slots, and takes its settings.
impl From<Limiter> for ConcurrencyLimitLayer {
    fn from(limiter: Limiter) -> Self {
        Self(limiter)
    }
}

impl<S> Layer<S> for ConcurrencyLimitLayer {
    type Service = ConcurrencyLimit<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let limiter = self.0.clone();
        ConcurrencyLimit { inner, limiter }
    }
}

/// The service of [`ConcurrencyLimitLayer`].
#[derive(Clone, Debug)]
pub struct ConcurrencyLimit<S> {
    inner: S,
    limiter: Limiter,
}

impl<S> ConcurrencyLimit<S> {
    inner_accessors!();
}

impl<S> Service<Prompt> for ConcurrencyLimit<S>
where
    S: Service<Prompt, Response = Reply, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    /// Always ready: the inner service is readied once the call has its slot.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, prompt: Prompt) -> ResponseFuture {
        let (mut inner, limiter) = (self.inner.clone(), self.limiter.clone());
        ResponseFuture::new(async move {
            let (target, turn) = (prompt.target().cloned(), prompt.turn().clone());
            let call = limiter.call(&mut inner, prompt, target.as_ref(), Some(&turn));
            let (reply, permit) = call.await?;
            Ok(holding(reply, permit))
        })
    }
}

boxed_future! {
    /// The future of [`ConcurrencyLimit`].
    ResponseFuture => Result<Reply, Error>
}
