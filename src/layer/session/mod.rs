//! Gives each chat a memory, and turns its messages into prompts.
//!
//! [`SessionLayer`] wraps an [`LlmService`](crate::LlmService). Each chat or thread has a session:
//! history, settings and usage.
//!
//! - The history holds what the chat saw. A turn is written when it ends, with the text that was
//!   delivered; one that failed before anything was visible is not written, so its redelivery is
//!   there once. Without a [`DeliverLayer`](crate::DeliverLayer) above, a turn is written when its
//!   reply has been read to the end.
//! - Each message reaches the model in an [`Envelope`].
//! - At the history's limits, near the model's context size, and on a context overflow, the model
//!   summarises the older turns and the turn goes on. Until it can, they stay stored, and are left
//!   out of a prompt that has no room for them.
//! - If a provider rejects a prompt, it is tried without earlier images and unanswered messages,
//!   and then with a summary, since the cause may be an overflow in unknown words.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{Address, BoxError, Inbound, Prompt, Reply, SessionLayer};
//!
//! let service = ServiceBuilder::new()
//!     .layer(SessionLayer::default().with_system_prompt("Be brief."))
//!     .service_fn(|prompt: Prompt| async move { Ok::<_, BoxError>(Reply::text(prompt.messages().len().to_string())) });
//!
//! for expected in ["1", "3"] {
//!     let reply = service.clone().oneshot(Inbound::new(Address::new("sms", "1"), "ann", "hi")).await?;
//!     assert_eq!(reply.into_text().await?, expected);
//! }
//! # Ok(()) }
//! ```

mod ask;
mod compact;
mod config;
mod context;
mod edit;
mod envelope;
mod format;
mod layer;
mod limits;
mod record;
mod rewrite;
mod service;
mod state;
mod store;
mod visit;

pub use self::config::{EnvelopeConfig, SessionConfig};
pub use self::{
    envelope::{Envelope, UnknownZone},
    layer::SessionLayer,
    service::{ResponseFuture, Session},
    state::{SessionKey, SessionState},
    store::{MemorySessions, SaveTerms, SessionStore},
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::session";
