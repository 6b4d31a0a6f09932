//! The layers for a hyper or axum service that knows nothing of this crate.
//!
//! This module has what they share. Each is made from the layer that it adapts, is in that layer's
//! module, and keeps that layer's settings and state.
//!
//! | Around | Start from | Then |
//! | --- | --- | --- |
//! | a server | [`DedupeLayer`] | [`for_header`], [`for_json`](crate::DedupeLayer::for_json), [`for_form`](crate::DedupeLayer::for_form), [`for_request`] or [`for_idempotency_key`](crate::DedupeLayer::for_idempotency_key) |
//! | a server | [`DebounceLayer`] | [`for_json`](crate::DebounceLayer::for_json) or [`for_request`](crate::DebounceLayer::for_request) |
//! | a server | [`DirectiveLayer`] | [`for_json`](crate::DirectiveLayer::for_json) |
//! | a client | [`FailoverLayer`] | [`for_bearer`] or [`for_header`](crate::FailoverLayer::for_header) |
//! | a client | [`PerRequestRetryLayer`] | [`for_http`] |
//! | a client of an LLM's API | [`FailoverLayer`] | [`for_llm`](crate::FailoverLayer::for_llm) |
//! | a client of an LLM's API | [`PerRequestRetryLayer`] | [`for_llm`](crate::PerRequestRetryLayer::for_llm) |
//!
//! With default settings, a 2xx from a server layer means that the handler has completed all that
//! the request carried, and within the dedupe window it does so once.
//!
//! A server layer reads the whole body, within limits of size, time and total memory, and only then readies its
//! [`Handler`]. It keeps the handler's error type, so `Router::layer` takes it as it is. Verify
//! signatures outside these layers, since they may rewrite the body.
//!
//! ```
//! use axum::{Router, routing::post};
//! use tower::ServiceBuilder;
//! use tower_reply::{DebounceLayer, DedupeLayer};
//!
//! let layers = ServiceBuilder::new()
//!     .layer(DedupeLayer::default().for_json("/id"))
//!     .layer(DebounceLayer::default().for_json("/text", ["/chat", "/from"]));
//! let app: Router = Router::new().route("/hook", post(async |body: String| body)).layer(layers);
//! ```
//!
//! [`DedupeLayer`]: crate::DedupeLayer
//! [`DebounceLayer`]: crate::DebounceLayer
//! [`DirectiveLayer`]: crate::DirectiveLayer
//! [`FailoverLayer`]: crate::FailoverLayer
//! [`PerRequestRetryLayer`]: crate::PerRequestRetryLayer
//! [`for_header`]: crate::DedupeLayer::for_header
//! [`for_request`]: crate::DedupeLayer::for_request
//! [`for_bearer`]: crate::FailoverLayer::for_bearer
//! [`for_http`]: crate::PerRequestRetryLayer::for_http

pub(crate) mod client;
mod literal;
pub(crate) mod server;

pub use self::{
    client::{
        BufferBody, BufferBodyLayer, BufferError, FailedResponse, FailoverHint, HttpClient,
        NoOutputInTime, ReplayBody, RequestBody,
    },
    literal::OrLiteral,
    server::{
        BodyError, Burst, FoundDirectives, Handler, InvalidPointer, JsonPointer, OrderGuard,
        ResponseBody,
    },
};

crate::util::boxed_future! {
    /// The future of each service in this module.
    ResponseFuture<T> => T
}

#[cfg(all(doctest, feature = "gateway"))]
#[doc = include_str!("../../docs/existing-services.md")]
struct Manual;
