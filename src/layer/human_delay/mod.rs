//! Pauses between the blocks of a reply, as a person would.
//!
//! [`HumanDelayLayer`] waits before a block that follows another block. It never waits before the
//! first block, a tool result, the final piece, an edit or typing. Within a chat, requests keep
//! their order; no chat waits for another. Stopping the [`Turn`](crate::Turn) ends the wait with
//! [`Cancelled`](crate::message::Cancelled).
//!
//! Use it where several messages at once would read as a machine's. It goes below
//! [`ChunkLayer`](crate::ChunkLayer), and above Retry so that a repeated request is not delayed
//! again. It also takes a request type of your own that implements [`Paced`].
//!
//! ```
//! use tower::ServiceBuilder;
//! use tower_reply::{BoxError, HumanDelayLayer, Outbound, Receipt};
//!
//! let sink = ServiceBuilder::new()
//!     .layer(HumanDelayLayer::natural())
//!     .service_fn(|_: Outbound| async { Ok::<_, BoxError>(Receipt::default()) });
//! ```

mod config;
mod layer;
mod request;
mod service;

pub use self::config::{HumanDelayConfig, HumanDelayMode};
pub use self::{
    layer::HumanDelayLayer,
    request::Paced,
    service::{HumanDelay, ResponseFuture},
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::human_delay";
