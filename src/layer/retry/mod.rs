//! Repeats one failed request, never a whole flow.
//!
//! If the third of five pieces fails, [`PerRequestRetryLayer`] sends only the third again. Unlike
//! `tower::retry`, it comes with policies, and accepts only [`Retryable`] requests, so wrapping it
//! around a whole reply does not compile:
//!
//! ```compile_fail,E0277
//! # use tower::{Layer, Service};
//! # use tower_reply::{BoxError, Delivery, PerRequestRetryLayer, Receipts};
//! fn takes_deliveries(_: impl Service<Delivery>) {}
//!
//! let whole_flow = tower::service_fn(|_: Delivery| async { Ok::<_, BoxError>(Receipts::default()) });
//! takes_deliveries(PerRequestRetryLayer::default().layer(whole_flow));
//! ```
//!
//! Use it wherever a request can fail for a moment. In a sink it goes below Chunk and HumanDelay, and
//! above RateLimit. Around a model it goes below Failover. It never repeats a model call during which
//! an [effect](crate::Turn::mark_effect) was marked.
//!
//! # Waits
//!
//! The delay doubles from `min_delay`, with jitter, up to `max_delay`. It is never shorter than the
//! server's `Retry-After`. If that is above `max_wait`, the error, which carries it, is returned at
//! once.
//!
//! # A send that may have arrived
//!
//! After a timeout, a reset or a server error, nobody knows whether the platform posted the
//! message. By default it is sent again, which may post it twice on a platform without idempotency
//! keys. [`with_resend_unknown(false)`](PerRequestRetryLayer::with_resend_unknown) returns the error
//! instead, which may lose that piece and does lose the rest of its reply.
//!
//! ```
//! use tower::ServiceBuilder;
//! use tower_reply::{BoxError, Outbound, PerRequestRetryLayer, Receipt};
//!
//! let retry = PerRequestRetryLayer::telegram()
//!     .with_max_attempts(5)
//!     .with_on_retry(|retry| eprintln!("attempt {} failed: {}", retry.attempt, retry.error));
//! let sink = ServiceBuilder::new()
//!     .layer(retry)
//!     .service_fn(|_: Outbound| async { Ok::<_, BoxError>(Receipt::default()) });
//! ```

mod config;
#[cfg(feature = "http")]
mod http;
mod layer;
mod policy;
mod preset;
mod request;
mod service;

pub use self::config::RetryConfig;
#[cfg(feature = "http")]
pub use self::http::{HttpRetry, HttpRetryLayer, LlmRetryLayer};
pub use self::{
    layer::PerRequestRetryLayer,
    policy::RetryInfo,
    request::Retryable,
    service::{PerRequestRetry, ResponseFuture},
};
pub use crate::util::Backoff;

/// The target of this layer's log events.
const LOG: &str = "tower_reply::retry";
