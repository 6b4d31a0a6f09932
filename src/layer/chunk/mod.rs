//! Turns a reply into messages that its platform accepts.
//!
//! [`ChunkLayer`] reads a [`Delivery`](crate::Delivery)'s stream, cuts it with a
//! [`Chunker`](crate::chunker::Chunker), and sends the pieces to a
//! [`ChannelSink`](crate::ChannelSink) one at a time, in order. It goes on reading the model while
//! a piece is delayed or retried, up to a cap.
//!
//! It is the top of every sink stack, above the layers that delay, retry and pace single requests.
//! To cut replies in a way of your own, use [`PieceSender`](crate::turn::PieceSender).
//!
//! - Reasoning, and whatever else a [`ReplyFilter`](crate::chunker::ReplyFilter) hides, stays out of
//!   the answer. A reply that is only `NO_REPLY` sends nothing. Any other that the filter leaves
//!   empty is an [`EmptyReply`](crate::message::ErrorClass::EmptyReply) error, unless a tool has
//!   [shown something](crate::Turn::mark_shown_by_tool).
//! - If the stream breaks before anything was sent, nothing is. If it breaks later, what has
//!   arrived is sent, and then the stream's error is returned.
//! - Past the [cap on messages](ChunkLayer::with_max_messages), the stream is dropped, and a notice
//!   says that the reply was shortened.
//! - A [note](crate::message::Event::Note) goes out with the next piece, or after a second in which
//!   the model writes no text.
//! - [Buttons](crate::message::Event::Buttons) go under the last piece of their text, if the
//!   [format](crate::markup::Format::with_buttons) takes them all. Otherwise their fallback is sent.
//! - In a [continued](crate::Turn::is_continued) run, the parts that an earlier run has cut are skipped.
//! - If a piece fails, no later one is sent, and the error is [`Undelivered`].
//! - If the turn is stopped, the stream is dropped, the send in flight finishes, and the result is
//!   `Ok`.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{Address, BoxError, ChunkLayer, Delivery, Outbound, Receipt, markup::Format};
//!
//! let sink = ServiceBuilder::new()
//!     .layer(ChunkLayer::new(Format::discord()))
//!     .service_fn(|piece: Outbound| async move {
//!         assert!(piece.text().unwrap().len() <= 2_000);
//!         Ok::<_, BoxError>(Receipt::default())
//!     });
//!
//! let long = Delivery::markdown(Address::new("discord", "1"), "word ".repeat(1_000));
//! assert_eq!(sink.oneshot(long).await?.sent().len(), 3);
//! # Ok(()) }
//! ```

mod answer_text;
mod config;
mod edit_stream;
mod error;
mod event_router;
mod layer;
pub mod lines;
mod message_cap;
mod notes;
mod outbox;
mod plan;
mod reader;
mod reasoning_quote;
mod sender;
mod service;
mod settings;
mod side_messages;
mod unopened_reasoning;

pub use self::{
    config::ChunkConfig,
    error::Undelivered,
    layer::ChunkLayer,
    service::{Chunk, ResponseFuture},
    settings::Streaming,
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::chunk";
