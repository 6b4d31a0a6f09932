//! Pauses between the blocks of a reply, as a person would.
//!
//! [`HumanDelayLayer`] waits before a block that follows another block. It never waits before the
//! first block, a tool result, the final piece, an edit or typing. Within a chat, requests keep
//! their order; no chat waits for another. Stopping the [`Turn`](crate::Turn) ends the wait with
//! [`Cancelled`].
//!
//! It goes below [`ChunkLayer`](crate::ChunkLayer), and above retry so that a repeated request is
//! not delayed again.
//!
//! ```
//! use tower::ServiceBuilder;
//! use tower_reply::{BoxError, HumanDelayLayer, Outbound, Receipt};
//!
//! let sink = ServiceBuilder::new()
//!     .layer(HumanDelayLayer::natural())
//!     .service_fn(|_: Outbound| async { Ok::<_, BoxError>(Receipt::default()) });
//! ```

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use pin_project::pin_project;
use tower::{Layer, Service};

use crate::{
    message::{Address, BoxError, Cancelled, Error, Outbound, PieceKind},
    util::{Millis, Tickets, inner_accessors, lock, ready, take_ready},
};

const NATURAL_MIN: Duration = Duration::from_millis(800);
const NATURAL_MAX: Duration = Duration::from_millis(2_500);

/// Pauses between blocks. See the [module](self) for when.
#[derive(Clone, Debug)]
pub struct HumanDelayLayer(Arc<Pacing>);

#[derive(Debug)]
struct Pacing {
    min: Duration,
    max: Duration,
    random: Mutex<fastrand::Rng>,
    order: Tickets<Address>,
}

impl HumanDelayLayer {
    /// Never waits.
    pub fn off() -> Self {
        Self::custom(Duration::ZERO, Duration::ZERO)
    }

    /// Waits from 800 to 2,500 ms, uniformly.
    pub fn natural() -> Self {
        Self::custom(None, None)
    }

    /// Waits from `min` to `max`, uniformly. A bound of `None` is the natural one, and if `max` is
    /// not above `min` the wait is `min`.
    pub fn custom(min: impl Into<Option<Duration>>, max: impl Into<Option<Duration>>) -> Self {
        let min = min.into().unwrap_or(NATURAL_MIN);
        let max = max.into().unwrap_or(NATURAL_MAX).max(min);
        Self(Arc::new(Pacing {
            min,
            max,
            random: Mutex::default(),
            order: Tickets::default(),
        }))
    }

    /// Makes the waits repeatable.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self(Arc::new(Pacing {
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            order: self.0.order.clone(),
            ..*self.0
        }))
    }
}

impl Pacing {
    fn wait_before(&self, piece: &Outbound) -> Duration {
        if piece.kind() != PieceKind::Block || !piece.follows_block() {
            return Duration::ZERO;
        }
        let spread = u64::try_from((self.max - self.min).as_millis()).unwrap_or(u64::MAX);
        self.min + Duration::from_millis(lock(&self.random).u64(0..=spread))
    }
}

impl<S> Layer<S> for HumanDelayLayer {
    type Service = HumanDelay<S>;

    fn layer(&self, inner: S) -> Self::Service {
        HumanDelay {
            inner,
            pacing: self.0.clone(),
        }
    }
}

/// The service of [`HumanDelayLayer`].
#[derive(Clone, Debug)]
pub struct HumanDelay<S> {
    inner: S,
    pacing: Arc<Pacing>,
}

impl<S> HumanDelay<S> {
    inner_accessors!();
}

impl<S> Service<Outbound> for HumanDelay<S>
where
    S: Service<Outbound, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Future, S::Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, piece: Outbound) -> Self::Future {
        let wait = self.pacing.wait_before(&piece);
        let may_go = !piece.kind().keeps_order() || self.pacing.order.is_free(piece.address());
        if wait.is_zero() && may_go {
            tracing::debug!(chat = %piece.address(), "passed");
            return ResponseFuture(State::Direct(self.inner.call(piece)));
        }

        // A reservation held through the wait would hold up other chats.
        drop(take_ready(&mut self.inner));
        let mut inner = self.inner.clone();
        let mut ticket = self.pacing.order.take(piece.address().clone());
        ResponseFuture(State::Delayed(Box::pin(async move {
            let prepare = async {
                ticket.wait().await;
                if wait.is_zero() {
                    tracing::debug!(chat = %piece.address(), "passed after an earlier piece");
                } else {
                    let chat = piece.address();
                    tracing::debug!(%chat, wait = %Millis(wait), "pausing between blocks");
                    tokio::time::sleep(wait).await;
                }
                ready(&mut inner).await
            };
            piece
                .turn()
                .unless_stopped(prepare)
                .await
                .ok_or_else(|| Error::new(Cancelled))??;
            let call = inner.call(piece);
            drop(ticket);
            call.await.map_err(Error::new)
        })))
    }
}

/// The future of [`HumanDelay`].
#[pin_project]
#[must_use = "futures do nothing unless they are polled"]
pub struct ResponseFuture<F, T>(#[pin] State<F, T>);

#[pin_project(project = StateProjection)]
enum State<F, T> {
    Direct(#[pin] F),
    Delayed(BoxFuture<'static, Result<T, Error>>),
}

impl<F, T, E> Future for ResponseFuture<F, T>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().0.project() {
            StateProjection::Direct(call) => call.poll(cx).map_err(Error::new),
            StateProjection::Delayed(call) => call.poll_unpin(cx),
        }
    }
}

impl<F, T> fmt::Debug for ResponseFuture<F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
