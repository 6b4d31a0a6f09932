//! What the layers that go around a client share.

mod buffer;
pub(crate) mod endpoint;
pub(crate) mod failure;
mod first_output;
pub(crate) mod inspect;
mod replay;
pub(crate) mod request_body;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use tower::Service;

pub use self::{
    buffer::{BufferBody, BufferBodyLayer, BufferError},
    failure::FailedResponse,
    inspect::{FailoverHint, NoOutputInTime},
    replay::ReplayBody,
    request_body::RequestBody,
};
use crate::message::BoxError;

/// What a client layer wraps: hyper-util's `Client`, or any cloneable service from a request with
/// the body `B` to a response.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an HTTP client that this layer can repeat `Request<{B}>` on",
    note = "it must be a `Clone + Send + Sync` service from `http::Request<{B}>` to an `http::Response`",
    note = "each attempt takes a copy of the body, so that must be `Clone`, as `Full<Bytes>` and `String` are",
    note = "for any other body, put `web::BufferBodyLayer` above this layer"
)]
pub trait HttpClient<B>:
    Service<
        Request<B>,
        Response = Response<<Self as HttpClient<B>>::Body>,
        Error: Into<BoxError>,
        Future: Send + 'static,
    > + Clone
    + Send
    + Sync
    + 'static
{
    /// The body of its responses.
    type Body: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static;
}

#[diagnostic::do_not_recommend]
impl<S, B, T> HttpClient<B> for S
where
    S: Service<Request<B>, Response = Response<T>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send + 'static,
    B: Clone,
    T: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Body = T;
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/http-clients.md")]
struct Manual;
