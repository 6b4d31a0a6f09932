//! The layers that go around a client.

mod failover;
mod retry;

use std::{fmt, sync::Arc};

use http::{Request, Response, StatusCode, request::Parts};
use tower::Service;

pub use self::{
    failover::{HttpFailover, HttpFailoverLayer},
    retry::{HttpRetry, HttpRetryLayer},
};
use crate::{
    message::{BoxError, ErrorClass, LlmError},
    transport::retry_after,
};

/// What a client layer wraps: hyper-util's `Client`, or any cloneable service from a request with
/// the body `B` to a response.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an HTTP client that this layer can repeat `Request<{B}>` on",
    note = "it must be a `Clone + Send + Sync` service from `http::Request<{B}>` to an `http::Response`",
    note = "each attempt takes a copy of the body, so that must be `Clone`, as `Full<Bytes>` and `String` are"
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
    type Body: Send + 'static;
}

#[diagnostic::do_not_recommend]
impl<S, B, T> HttpClient<B> for S
where
    S: Service<Request<B>, Response = Response<T>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send + 'static,
    B: Clone,
    T: Send + 'static,
{
    type Body = T;
}

/// Judges which requests are safe to repeat.
#[derive(Clone)]
struct Repeatable(Arc<dyn Fn(&Parts) -> bool + Send + Sync>);

impl Default for Repeatable {
    fn default() -> Self {
        Self(Arc::new(is_idempotent))
    }
}

fn is_idempotent(head: &Parts) -> bool {
    head.method.is_idempotent() || head.headers.contains_key("idempotency-key")
}

impl fmt::Debug for Repeatable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repeatable").finish_non_exhaustive()
    }
}

/// From failover to retry, in a request's extensions: another credential is ready.
#[derive(Clone, Copy)]
struct HasAlternative;

fn blames_credential(status: StatusCode) -> bool {
    matches!(status.as_u16(), 401..=403 | 429)
}

/// A response as the error that the policies understand.
fn as_error<T>(response: &Response<T>) -> LlmError {
    let status = response.status().as_u16();
    let class = ErrorClass::of_status(status).unwrap_or(ErrorClass::Unknown);
    let error = LlmError::new(class, "the request failed").with_status(status);
    retry_after(response.headers())
        .into_iter()
        .fold(error, LlmError::with_retry_after)
}
