//! What Debounce tells the layers below it about a merged request, and what they tell it back.

use std::{
    mem,
    pin::pin,
    sync::{Arc, Mutex},
    task::Poll,
};

use bytes::Bytes;
use http::{Request, Response};
use tower::ServiceExt;

use super::{Handler, ResponseBody, body::unavailable};
use crate::util::{debug_fields, lock};

/// The requests of a burst as they came, oldest first.
///
/// [`HttpDebounceLayer`](crate::debounce::HttpDebounceLayer) puts one in the extensions of every request, also
/// of one that it did not merge, so extracting it cannot fail.
///
/// ```
/// use axum::{Extension, Router, routing::post};
/// use tower_reply::{DebounceLayer, web::Burst};
///
/// async fn handle(Extension(burst): Extension<Burst>, merged: String) {
///     println!("{merged} was made of {} bodies", burst.bodies().len());
/// }
///
/// let debounce = DebounceLayer::default().for_json("/text", ["/chat"]);
/// let app: Router = Router::new().route("/hook", post(handle)).layer(debounce);
/// ```
///
/// # For a layer below Debounce
///
/// A layer that waits before it calls the handler holds the [order](Self::take_order) meanwhile. One
/// that cannot handle some of the requests as part of a merge [splits](Self::split) the burst. Dedupe
/// does both.
#[derive(Clone)]
pub struct Burst {
    requests: Arc<[Request<Bytes>]>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    order: Option<OrderGuard>,
    /// For each request, whether it must be handed on by itself. Empty unless the burst is split.
    goes_alone: Vec<bool>,
}

/// Holds back a sender's next [`Burst`] until every clone of it is dropped.
#[derive(Clone)]
pub struct OrderGuard {
    _held: Arc<dyn Send + Sync>,
}

impl OrderGuard {
    /// Wraps whatever lets the next burst go when it is dropped, such as a permit.
    pub fn new(held: impl Send + Sync + 'static) -> Self {
        let _held = Arc::new(held);
        Self { _held }
    }
}

impl Burst {
    /// For a layer that merges requests, to put in the extensions of the merged one.
    pub fn new(requests: Arc<[Request<Bytes>]>, order: Option<OrderGuard>) -> Self {
        let goes_alone = Vec::new();
        let state = Arc::new(Mutex::new(State { order, goes_alone }));
        Self { requests, state }
    }

    /// The original bodies.
    pub fn bodies(&self) -> impl ExactSizeIterator<Item = &Bytes> {
        self.requests.iter().map(Request::body)
    }

    /// The original requests, with their headers.
    pub fn requests(&self) -> &[Request<Bytes>] {
        &self.requests
    }

    /// The burst of a request that is a merge of several.
    pub fn merged_in<B>(request: &Request<B>) -> Option<&Self> {
        let burst = request.extensions().get::<Self>();
        burst.filter(|burst| burst.requests.len() > 1)
    }

    /// Takes the guard of a request's burst. Call this in the first poll, and drop the guard once
    /// the handler has been polled.
    pub fn take_order<B>(request: &Request<B>) -> Option<OrderGuard> {
        lock(&request.extensions().get::<Self>()?.state)
            .order
            .take()
    }

    /// Asks the merging layer to hand on by itself each request whose flag is set, and the others
    /// as a burst without them. Return the response, which that layer discards. It needs
    /// a merge of several requests and a flag for each; otherwise the callers get that response, a 503.
    pub fn split<B>(
        &self,
        goes_alone: Vec<bool>,
        order: Option<OrderGuard>,
    ) -> Response<ResponseBody<B>> {
        *lock(&self.state) = State { order, goes_alone };
        unavailable("the burst holds a request that must be handled by itself".to_owned())
    }

    /// For the merging layer, after the handler's first poll: lets the next burst start, unless a
    /// layer below has taken the guard or has split this one.
    pub fn release_order(&self) {
        let mut state = lock(&self.state);
        if state.goes_alone.is_empty() {
            state.order = None;
        }
    }

    /// For the merging layer, after the call: what [`split`](Self::split) was given, if anything.
    pub fn take_split(&self) -> Option<(Vec<bool>, Option<OrderGuard>)> {
        let State { order, goes_alone } = mem::take(&mut *lock(&self.state));
        let is_split = self.requests.len() > 1 && goes_alone.len() == self.requests.len();
        (is_split && goes_alone.contains(&true)).then_some((goes_alone, order))
    }
}

debug_fields!(Burst);
debug_fields!(OrderGuard);

/// Readies a handler and calls it, and lets the sender's next burst follow once it has started.
pub(crate) async fn call_in_order<S: Handler<Bytes>>(
    mut handler: S,
    request: Request<Bytes>,
    order: Option<OrderGuard>,
) -> Result<Response<S::Body>, S::Error> {
    let call = handler.ready().await?.call(request);
    after_first_poll(call, || drop(order)).await
}

/// Awaits a handler's call, and runs `started` after its first poll. Many handlers, axum's among
/// them, do nothing before that.
pub(crate) async fn after_first_poll<F: Future>(call: F, started: impl FnOnce()) -> F::Output {
    let mut call = pin!(call);
    let first = std::future::poll_fn(|cx| Poll::Ready(call.as_mut().poll(cx))).await;
    started();
    match first {
        Poll::Ready(output) => output,
        Poll::Pending => call.await,
    }
}
