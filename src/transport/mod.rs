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

#[cfg(feature = "client")]
mod client;
#[cfg(feature = "client")]
mod connect;
#[cfg(feature = "client")]
mod proxies;

#[cfg(feature = "client")]
pub use self::client::{BuildError, Client, ClientBuilder, ResponseBody, ResponseFuture};
pub use crate::util::net::*;
