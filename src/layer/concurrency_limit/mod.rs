//! Bounds the calls that a provider has at once, and makes fewer while it answers 429.
//!
//! Unlike `tower::limit::concurrency`, [`ConcurrencyLimitLayer`] keeps a call's slot until its
//! streamed reply has ended, and waits in the future, so a busy provider holds up no command and no
//! other provider. It goes directly around one provider, below Failover and Retry. Clones of the
//! layer share the limit.
//!
//! - Calls wait in the order in which their turns first came, so a retry keeps its place. A wait
//!   ends when the turn is stopped, or after ten minutes. It cools no key, and is no part of the
//!   provider's timeouts or the turn's time limit.
//! - A 429 while the same key and model serve other calls lowers their limit to the number that
//!   they serve. The call goes to Failover's next target if one is ready, and otherwise waits for a
//!   slot. Nothing cools. Each second without a 429 then raises the limit, by a step that doubles.
//! - A 429 with no other call running, or with a `Retry-After` of over ten seconds, is passed on.
//! - A reply that has run for ten seconds is read ahead of its reader, so that a slow platform does
//!   not keep the slot.
//!
//! [`Limiter`] is the same limit for requests of any type.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower_reply::BoxError> {
//! use futures::FutureExt;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{BoxError, ConcurrencyLimitLayer, Prompt, Reply};
//!
//! let llm = ServiceBuilder::new()
//!     .layer(ConcurrencyLimitLayer::new(1))
//!     .service_fn(async |_: Prompt| Ok::<_, BoxError>(Reply::text("Hello")));
//!
//! let first = llm.clone().oneshot(Prompt::user("hi")).await?;
//! let mut second = llm.oneshot(Prompt::user("hi"));
//! assert!((&mut second).now_or_never().is_none());
//! first.into_text().await?;
//! assert_eq!(second.await?.into_text().await?, "Hello");
//! # Ok(()) }
//! ```

mod limiter;
mod permit;
mod service;
mod slots;
mod stream;

pub use self::{
    limiter::Limiter,
    permit::Permit,
    service::{ConcurrencyLimit, ConcurrencyLimitLayer, ResponseFuture},
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::concurrency_limit";
