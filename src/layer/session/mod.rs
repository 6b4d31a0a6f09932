//! Gives each chat a memory, and turns its messages into prompts.
//!
//! [`SessionLayer`] wraps an [`LlmService`](crate::LlmService). Each chat or thread has a session:
//! history, settings and usage. Use it whenever the model should remember the conversation. It is
//! the innermost layer that sees an [`Inbound`](crate::Inbound): below Command, and above Failover.
//! The layers below it get a [`Prompt`](crate::Prompt), which names the sender.
//!
//! - The history holds what the chat saw. A turn is written when it ends, with the text that was
//!   delivered; one that failed before anything was visible is not written, so its redelivery is
//!   there once. Without a [`DeliverLayer`](crate::DeliverLayer) above, a turn is written when its
//!   reply has been read to the end.
//! - The calls in a turn's [`ToolLog`](crate::turn::ToolLog) are written however it ends, each with
//!   a result. In a group, the arguments and results of an owner's turn under `/elevated` are shown
//!   to the model only in an owner's turns, and stay out of summaries. A turn that answers an
//!   approval counts as that of [the person who asked](crate::turn::OnBehalfOf).
//! - Each message reaches the model in an [`Envelope`].
//! - A [`RouteLayer`] gives a chat its own system prompt and default model.
//! - At the history's limits, near the model's context size, and on a context overflow, the model
//!   summarises the older turns and the turn goes on. Until it can, they stay stored, and are left
//!   out of a prompt that has no room for them.
//! - If a provider rejects a prompt, it is tried without earlier images and unanswered messages,
//!   and then with a summary, since the cause may be an overflow that was not recognised.
//! - A call that [marked an effect](crate::Turn::mark_effect) is never made again.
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

mod answer;
mod ask;
mod compact;
mod config;
mod context;
mod control;
mod edit;
mod envelope;
mod format;
mod history;
mod layer;
mod limits;
pub mod lines;
mod names;
mod parts;
mod question;
mod recent;
mod record;
mod reply_text;
mod rounds;
mod route_layer;
mod routed;
mod service;
mod shared;
mod shorten;
mod state;
mod store;
mod stream;
mod truncation;
mod without_model;

pub use self::{
    config::SessionConfig,
    envelope::{Envelope, EnvelopeConfig, UnknownZone},
    layer::SessionLayer,
    parts::SessionParts,
    route_layer::{RouteFuture, RouteLayer, Routed},
    service::{ResponseFuture, Session},
    state::SessionState,
    store::{MemorySessions, SaveTerms, SessionStore},
};
pub use crate::turn::SessionKey;

/// The target of this layer's log events.
const LOG: &str = "tower_reply::session";
