//! Joins the two halves of a bot: it gets a message's [`Reply`](crate::Reply) from the inner
//! service and hands it to the sink stack.
//!
//! While the turn runs, [`DeliverLayer`] shows that the bot is [typing](crate::message::Action::Typing).
//! When the turn fails, by an
//! error or a panic, the chat gets one neutral line, the log gets the cause, and the caller gets the
//! error. When the [`Turn`](crate::Turn) is stopped, the model's call is dropped and the outcome is
//! [`Cancelled`](crate::Outcome::Cancelled). At the [time limit](DeliverLayer::with_time_limit) the
//! model's call is dropped too, and the chat gets what was written and a line that says why it ends.
//!
//! Every bot that answers in a chat needs one. It goes below [`QueueLayer`](crate::QueueLayer), and
//! above the layers that make a reply. To write your own, use [`TurnRun`](crate::turn::TurnRun).
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{
//!     Address, BoxError, ChunkLayer, DeliverLayer, Inbound, Outbound, Outcome, Receipt, Reply, markup::Format,
//! };
//!
//! let sink = ServiceBuilder::new()
//!     .layer(ChunkLayer::new(Format::markdown()))
//!     .service_fn(|_: Outbound| async { Ok::<_, BoxError>(Receipt::default()) });
//! let bot = ServiceBuilder::new()
//!     .layer(DeliverLayer::new(sink))
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Reply::text("pong")) });
//!
//! let ping = Inbound::new(Address::new("sms", "1"), "ann", "ping");
//! assert_eq!(bot.oneshot(ping).await?, Outcome::Answered);
//! # Ok(()) }
//! ```

mod config;
mod layer;
pub mod lines;
mod output;
mod service;
mod typing;
mod welcome;

pub use self::{
    config::{DeliverConfig, Notices},
    layer::DeliverLayer,
    service::{Deliver, ResponseFuture},
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::deliver";
