use std::{
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use futures::future::{BoxFuture, Either};
use pin_project::pin_project;
use tower::Service;
use tracing::field::display;

use super::{LOG, Paced};
use crate::{
    message::{Address, BoxError, Error},
    util::{
        Millis, Tickets, debug_fields, inner_accessors, lock, ready, take_ready, unless_stopped,
    },
};

/// The service of [`HumanDelayLayer`](super::HumanDelayLayer).
#[derive(Clone, Debug)]
pub struct HumanDelay<S> {
    pub(super) inner: S,
    pub(super) pacing: Arc<Pacing>,
}

#[derive(Debug)]
pub(super) struct Pacing {
    pub(super) min: Duration,
    pub(super) max: Duration,
    pub(super) random: Mutex<fastrand::Rng>,
    pub(super) order: Tickets<Address>,
}

impl Pacing {
    fn wait_before(&self, request: &impl Paced) -> Duration {
        if !request.wants_pause() {
            return Duration::ZERO;
        }
        let spread = u64::try_from((self.max - self.min).as_millis()).unwrap_or(u64::MAX);
        self.min + Duration::from_millis(lock(&self.random).u64(0..=spread))
    }
}

impl<S> HumanDelay<S> {
    inner_accessors!();
}

impl<S, R> Service<R> for HumanDelay<S>
where
    S: Service<R, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    R: Paced,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Future, S::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, request: R) -> Self::Future {
        let (wait, chat) = (self.pacing.wait_before(&request), request.chat());
        if wait.is_zero()
            && chat
                .as_ref()
                .is_none_or(|chat| self.pacing.order.is_free(chat))
        {
            tracing::debug!(target: LOG, chat = chat.as_ref().map(display), "passed");
            return ResponseFuture(Either::Left(self.inner.call(request)));
        }

        // A reservation held through the wait would hold up other chats.
        drop(take_ready(&mut self.inner));
        let mut inner = self.inner.clone();
        let mut ticket = chat.clone().map(|chat| self.pacing.order.take(chat));
        let turn = request.turn().cloned();
        ResponseFuture(Either::Right(Box::pin(async move {
            let prepare = async {
                if let Some(ticket) = &mut ticket {
                    ticket.wait().await;
                }
                let chat = chat.as_ref().map(display);
                if wait.is_zero() {
                    tracing::debug!(target: LOG, chat, "passed after an earlier piece");
                } else {
                    tracing::debug!(target: LOG, chat, wait = %Millis(wait), "pausing between blocks");
                    tokio::time::sleep(wait).await;
                }
                ready(&mut inner).await
            };
            unless_stopped(turn.as_ref(), prepare).await?;
            let call = inner.call(request);
            drop(ticket);
            call.await.map_err(Error::new)
        })))
    }
}

/// The future of [`HumanDelay`].
#[pin_project]
#[must_use = "futures do nothing unless they are polled"]
pub struct ResponseFuture<F, T>(#[pin] Either<F, BoxFuture<'static, Result<T, Error>>>);

impl<F, T, E> Future for ResponseFuture<F, T>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().0.as_pin_mut() {
            Either::Left(call) => call.poll(cx).map_err(Error::new),
            Either::Right(call) => call.poll(cx),
        }
    }
}

debug_fields!(ResponseFuture<F, T>);
