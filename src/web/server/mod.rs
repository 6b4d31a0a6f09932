//! The layers that go around a handler.

mod body;
mod burst;
mod debounce;
mod dedupe;
mod directive;
mod json;
mod read;

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use sha2::{Digest, Sha256};
use tower::Service;

pub use self::{
    body::ResponseBody,
    debounce::{HttpDebounce, HttpDebounceLayer},
    dedupe::{HttpDedupe, HttpDedupeLayer},
    directive::{FoundDirectives, HttpDirectiveLayer, HttpDirectives},
};

/// What a server layer wraps: an axum route, or any cloneable service that takes a request with a
/// whole body.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an HTTP handler that this layer can wrap",
    note = "it must be a `Clone + Send` tower service from `http::Request<Full<Bytes>>` to an `http::Response`",
    note = "the layer has read the body, so take `Full<Bytes>` and not `hyper::body::Incoming`",
    note = "use `tower::service_fn` and not hyper's, and share what is not `Clone` in an `Arc`"
)]
pub trait Handler:
    Service<
        Request<Full<Bytes>>,
        Response = Response<<Self as Handler>::Body>,
        Error: Send + 'static,
        Future: Send + 'static,
    > + Clone
    + Send
    + 'static
{
    /// The body of its responses.
    type Body: Send + 'static;
}

#[diagnostic::do_not_recommend]
impl<S, B> Handler for S
where
    S: Service<Request<Full<Bytes>>, Response = Response<B>> + Clone + Send + 'static,
    S::Error: Send + 'static,
    S::Future: Send + 'static,
    B: Send + 'static,
{
    type Body = B;
}

/// What a server layer around the handler `S` resolves to.
type Served<S> = Result<
    Response<ResponseBody<<S as Handler>::Body>>,
    <S as Service<Request<Full<Bytes>>>>::Error,
>;

/// Something that the user reads from a request.
type Extract<T> = Arc<dyn Fn(&Request<Bytes>) -> T + Send + Sync>;

/// Calls a handler that is ready.
async fn pass<S: Handler>(mut handler: S, request: Request<Bytes>) -> Served<S> {
    let response = handler.call(request.map(Full::new)).await?;
    Ok(response.map(ResponseBody::inner))
}

/// Tells routes apart. It is a digest because keys are logged, and a path may hold a token.
fn route_of<B>(request: &Request<B>) -> String {
    let digest = Sha256::digest(format!("{} {}", request.method(), request.uri().path()));
    let bytes = digest.iter().take(16);
    let number = bytes.fold(0, |number, byte| number << 8 | u128::from(*byte));
    format!("{number:032x}")
}
