use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use tower::Service;

use crate::message::BoxError;

/// An HTTP client: any cloneable service from a request with a whole body to a response.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `HttpService`",
    note = "it must be a `Service<http::Request<Full<Bytes>>>` that answers with an `http::Response`, is `Clone + Send + Sync`, and has a `Send` future"
)]
pub trait HttpService:
    Service<
        Request<Full<Bytes>>,
        Response = Response<<Self as HttpService>::Body>,
        Error: Into<BoxError>,
        Future: Send + 'static,
    > + Clone
    + Send
    + Sync
    + 'static
{
    /// The body of its responses.
    type Body: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static;
}

impl<S, B> HttpService for S
where
    S: Service<Request<Full<Bytes>>, Response = Response<B>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send + 'static,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Body = B;
}
