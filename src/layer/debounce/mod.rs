//! Merges a burst of messages into one request.
//!
//! Use it where people type one thought as several messages, so that the model answers once and
//! sees all of it. It takes an [`Inbound`](crate::Inbound), [any other request](DebounceLayer::custom),
//! or an [HTTP one](DebounceLayer::for_json). Put it below [`DedupeLayer`](crate::DedupeLayer), and
//! above [`QueueLayer`](crate::QueueLayer) and any timeout or concurrency limit.
//!
//! [`DebounceLayer`] holds a message for a trailing window, per chat, thread and sender. Each new
//! message starts the window again, up to a cap on the whole wait. The last caller of a burst gets
//! the inner service's response, the others [`Outcome::Merged`], and all of them any error
//! or cancel.
//!
//! A command is never held or merged; [`Handling`] says what it does to the waiting text.
//!
//! The service is always ready. It bounds its own backlog, and readies a clone of the inner service
//! when a window closes. It spawns no task, so the futures of a burst must be polled side by side,
//! as a server does. One that is no longer polled must be dropped, which withdraws only its message.
//! After the window has closed the message stays in the call, and a
//! [`MergedCall`](crate::turn::MergedCall) tells the layers above what became of it.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{Address, BoxError, DebounceLayer, Inbound};
//!
//! let bot = ServiceBuilder::new()
//!     .layer(DebounceLayer::default())
//!     .service_fn(|burst: Inbound| async move { Ok::<_, BoxError>(Some(burst.text().to_owned())) });
//!
//! let say = |text| bot.clone().oneshot(Inbound::new(Address::new("sms", "1"), "ann", text));
//! let (first, last) = tokio::join!(say("hello"), say("how are you"));
//! assert_eq!(first.unwrap(), None);
//! assert_eq!(last.unwrap().as_deref(), Some("hello\nhow are you"));
//! # }
//! ```
//!
//! [`Outcome::Merged`]: crate::Outcome::Merged

mod backlog;
mod config;
#[cfg(feature = "http")]
mod http;
mod layer;
mod rules;
mod service;
mod window;

#[cfg(feature = "http")]
pub use self::http::{HttpDebounce, HttpDebounceLayer};
pub use self::{
    config::DebounceConfig,
    layer::{DebounceLayer, SenderKey},
    rules::Handling,
    service::{Debounce, ResponseFuture},
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::debounce";
