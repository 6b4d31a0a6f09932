//! How providers and platforms reach their servers.
//!
//! They take any [`HttpService`]. In production that is usually `Client` (feature `client`), which
//! is hyper with rustls. In a test it can be an `axum::Router` or a closure, and no socket is
//! opened.
//!
//! ```
//! use std::convert::Infallible;
//!
//! use bytes::Bytes;
//! use http_body_util::Full;
//! use tower_reply::transport::HttpService;
//!
//! fn always_ok() -> impl HttpService {
//!     tower::service_fn(|_: http::Request<Full<Bytes>>| async {
//!         Ok::<_, Infallible>(http::Response::new(Full::new(Bytes::from("ok"))))
//!     })
//! }
//! # always_ok();
//! ```
#![cfg_attr(
    not(feature = "gateway"),
    allow(dead_code, unused_imports, reason = "each feature uses its own part")
)]

mod boxed;
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "client")]
mod connect;
mod erased;
mod error;
#[cfg(feature = "client")]
mod proxies;
mod retry_after;
mod setting;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use tower::Service;

#[cfg(feature = "client")]
pub use self::client::{BuildError, Client, ClientBuilder, ResponseBody, ResponseFuture};
pub use self::{
    boxed::{BoxHttp, BoxHttpBody},
    error::{TransportError, TransportErrorKind},
    setting::InvalidSetting,
};
pub(crate) use self::{
    erased::{Body, Transport},
    error::kind_of,
    retry_after::{retry_after, seconds},
    setting::BaseUrl,
};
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
