//! Runs one turn at a time in each chat, in order. No chat waits for another.
//!
//! Use it with Session, so that each turn sees the answer to the one before, and so that `/stop`
//! works. Put it directly above Deliver: a turn then lasts until its last piece is sent.
//!
//! [`QueueMode`] says what becomes of a message that arrives during a turn. Three commands are
//! special:
//!
//! - `/status` overtakes.
//! - `/stop` overtakes, stops the running turn and cancels the waiting ones. In a group it reaches
//!   only the sender's own, unless the sender is an owner.
//! - `/new` does what `/stop` does, stops the running turn whoever's it is, and then waits its turn.
//!
//! Unlike `tower::buffer`, there is a queue for each chat and no task, so the futures of a chat must
//! be polled side by side, or dropped. The service is always ready, and a full queue fails with
//! [`Overloaded`](crate::message::Overloaded). Put a concurrency limit around the model and not
//! directly below this layer, where `/stop` would wait for it.
//!
//! ```
//! use tower::ServiceBuilder;
//! use tower_reply::{Address, BoxError, Inbound, Outcome, QueueLayer, queue::QueueMode};
//!
//! let queue = QueueLayer::new(QueueMode::Followup).with_max_depth(5);
//! let handle = queue.handle();
//! let bot = ServiceBuilder::new()
//!     .layer(queue)
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Outcome::Answered) });
//! assert_eq!(handle.chat(&Address::new("sms", "1")).waiting, 0);
//! ```

mod chats;
mod config;
mod handle;
mod layer;
pub mod lines;
mod service;
mod stoppable;

pub use self::config::{QueueConfig, QueueMode};
pub use self::{
    handle::{QueueHandle, QueueSnapshot},
    layer::QueueLayer,
    service::{Queue, ResponseFuture},
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::queue";
