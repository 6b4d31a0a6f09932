//! The layers that go around a handler.

mod body;
mod burst;
mod debounce;
mod dedupe;
mod directive;
mod json;
mod read;
mod unadapted;

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::Full;
use sha2::{Digest, Sha256};
use tower::Service;

pub use self::{
    body::ResponseBody,
    debounce::{HttpDebounce, HttpDebounceLayer},
    dedupe::{HttpDedupe, HttpDedupeLayer},
    directive::{FoundDirectives, HttpDirectiveLayer, HttpDirectives},
    json::{InvalidPointer, JsonPointer},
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

/// The key of `ids` within a request's method and whole URL, any part of which may name a tenant.
///
/// It is a digest because keys are logged and kept, while a URL may hold a token and an id be long.
fn key_within_url<B>(request: &Request<B>, ids: &[impl AsRef<[u8]>]) -> String {
    let uri = request.uri();
    // HTTP/2 has the host in the URI, and HTTP/1 in a header.
    let host = (uri.authority().map(|host| host.as_str().as_bytes()))
        .or_else(|| Some(request.headers().get(header::HOST)?.as_bytes()));
    let url = [
        request.method().as_str().as_bytes(),
        host.unwrap_or_default(),
        uri.path().as_bytes(),
        uri.query().unwrap_or_default().as_bytes(),
    ];
    let mut digest = Sha256::new();
    for field in url.into_iter().chain(ids.iter().map(AsRef::as_ref)) {
        digest.update((field.len() as u64).to_le_bytes());
        digest.update(field);
    }
    BASE64_STANDARD_NO_PAD.encode(digest.finalize())
}
