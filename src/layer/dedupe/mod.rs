//! Answers a message once, however often the platform delivers it.
//!
//! Use it wherever a request can arrive twice: a platform repeats a webhook that was answered too
//! slowly, and a socket replays events after a reconnect. It takes an [`Inbound`](crate::Inbound),
//! [any other request](DedupeLayer::with_key), or an [HTTP one](DedupeLayer::for_json).
//!
//! [`DedupeLayer`] *claims* a message's key, calls the inner service, and then *commits* the key or
//! *releases* it. A repeat of a committed key resolves as [`Outcome::Duplicate`]. A failure or a
//! drop before the [`Turn`](crate::Turn) is visible releases the key, so that the redelivery is
//! answered; after that the key stays, so that nothing is posted twice.
//!
//! A repeat of a claimed key waits for that call. It is a duplicate once the call has succeeded or
//! is visible, and runs in its place if it fails. One that cannot wait any longer fails with
//! [`StillRunning`].
//!
//! Put it below [`AccessLayer`](crate::AccessLayer), so that strangers cannot fill its table, and
//! above [`DebounceLayer`](crate::DebounceLayer), which would otherwise merge a message with its
//! own repeat. Messages from an [inbox](crate::InboxLayer) pass, since the inbox has checked them.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{Address, BoxError, DedupeLayer, Inbound, Outcome};
//!
//! let bot = ServiceBuilder::new()
//!     .layer(DedupeLayer::default())
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Outcome::Answered) });
//!
//! let message = || Inbound::new(Address::new("telegram", "42"), "ann", "hi").with_id("7");
//! assert_eq!(bot.clone().oneshot(message()).await?, Outcome::Answered);
//! assert_eq!(bot.clone().oneshot(message()).await?, Outcome::Duplicate);
//! # Ok(()) }
//! ```
//!
//! [`Outcome::Duplicate`]: crate::Outcome::Duplicate

mod cache;
mod claim;
mod config;
mod future;
#[cfg(feature = "http")]
mod http;
mod key;
mod layer;
mod pending;
mod service;
mod shared;
mod store;
mod table;

#[cfg(feature = "http")]
pub use self::http::{HttpDedupe, HttpDedupeLayer, HttpIdempotency, HttpIdempotencyLayer};
pub use self::{
    cache::DedupeCache,
    config::DedupeConfig,
    future::ResponseFuture,
    key::{ByMessage, KeySource, WithMessage},
    layer::DedupeLayer,
    pending::StillRunning,
    service::Dedupe,
    store::{ClaimStatus, DedupeStore},
};
pub use crate::util::DedupeKey;

/// The target of this layer's log events.
const LOG: &str = "tower_reply::dedupe";
