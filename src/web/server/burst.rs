//! What Debounce tells the layers below it about a merged request, and what they tell it back.

use std::{
    fmt, mem,
    pin::pin,
    sync::{Arc, Mutex},
    task::Poll,
};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use tower::ServiceExt;

use super::{Handler, ResponseBody, body::refusal};
use crate::util::{Ticket, lock};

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
#[derive(Clone)]
pub struct Burst {
    requests: Arc<[Request<Bytes>]>,
    notes: Arc<Mutex<Notes>>,
}

#[derive(Default)]
struct Notes {
    place: Option<Place>,
    /// For each request, whether it must be handed on by itself. Empty unless the burst is split.
    goes_alone: Vec<bool>,
}

/// A burst's place in its sender's line. The next burst waits until every clone is dropped.
pub(crate) type Place = Arc<Ticket<String>>;

impl Burst {
    pub(crate) fn new(requests: Arc<[Request<Bytes>]>, place: Option<Place>) -> Self {
        let notes = Notes {
            place,
            goes_alone: Vec::new(),
        };
        let notes = Arc::new(Mutex::new(notes));
        Self { requests, notes }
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
    pub(crate) fn merged_in<B>(request: &Request<B>) -> Option<&Self> {
        let burst = request.extensions().get::<Self>();
        burst.filter(|burst| burst.requests.len() > 1)
    }

    /// Takes over the place in line, for a layer that may wait before it calls the handler.
    pub(crate) fn take_place<B>(request: &Request<B>) -> Option<Place> {
        lock(&request.extensions().get::<Self>()?.notes)
            .place
            .take()
    }

    /// Asks Debounce to hand some requests on by themselves, and the others as a burst without
    /// them. It does so in place of passing this response on.
    pub(crate) fn split<B>(
        &self,
        goes_alone: Vec<bool>,
        place: Option<Place>,
    ) -> Response<ResponseBody<B>> {
        *lock(&self.notes) = Notes { place, goes_alone };
        let reason = "the burst holds a request that must be handled by itself";
        refusal(StatusCode::SERVICE_UNAVAILABLE, reason.to_owned())
    }

    /// Lets the next burst start, unless a layer below has the place or has split this one.
    pub(crate) fn give_up_place(&self) {
        let mut notes = lock(&self.notes);
        if notes.goes_alone.is_empty() {
            notes.place = None;
        }
    }

    /// What [`split`](Self::split) was given, if it was called.
    pub(crate) fn take_split(&self) -> Option<(Vec<bool>, Option<Place>)> {
        let Notes { place, goes_alone } = mem::take(&mut *lock(&self.notes));
        goes_alone.contains(&true).then_some((goes_alone, place))
    }
}

impl fmt::Debug for Burst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Burst")
            .field("requests", &self.requests.len())
            .finish()
    }
}

/// Readies a handler and calls it, and lets the sender's next burst follow once it has started.
pub(crate) async fn call_in_order<S: Handler<Bytes>>(
    mut handler: S,
    request: Request<Bytes>,
    place: Option<Place>,
) -> Result<Response<S::Body>, S::Error> {
    let call = handler.ready().await?.call(request);
    after_first_poll(call, || drop(place)).await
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
