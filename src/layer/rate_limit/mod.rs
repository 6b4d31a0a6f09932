//! Paces requests for each key and overall, so that a 429 is rare.
//!
//! Unlike `tower::limit::rate`, [`RateLimitLayer`] has a budget for each key, and waits in the
//! future, so one busy chat holds up no other. When a request does fail with a
//! [`SendError`](crate::message::SendError) that has a `Retry-After`, later requests of its key wait too,
//! and all requests if the error is bot-wide.
//!
//! Use it in front of any API that has a rate limit. It is the innermost layer of a sink, below
//! Retry, so that repeats are paced as well. Each platform offers one with its own rates, as
//! `rate_limit()`.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{BoxError, RateLimitLayer, rate_limit::Rate};
//!
//! let service = ServiceBuilder::new()
//!     .layer(RateLimitLayer::new(|user: &u32| *user).with_rate(Rate::per_second(1)))
//!     .service_fn(|_: u32| async { Ok::<_, BoxError>(tokio::time::Instant::now()) });
//!
//! let first = service.clone().oneshot(7).await?;
//! assert_eq!(service.clone().oneshot(8).await?, first);
//! assert_eq!((service.clone().oneshot(7).await? - first).as_secs(), 1);
//! # Ok(()) }
//! ```

mod budget;
mod config;
mod layer;
mod pacer;
mod rate;
mod service;

pub use self::config::{RateConfig, RateLimitConfig};
pub use self::{
    layer::RateLimitLayer,
    rate::Rate,
    service::{RateLimit, ResponseFuture},
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::rate_limit";
