//! Stores a message before it is acknowledged, so that a crash, a deploy or an outage of the
//! platform only delays its reply.
//!
//! [`InboxLayer`] is tower's `Buffer`, made durable. A call resolves as [`Outcome::Stored`] once
//! the message is in the [`InboxStore`], or as [`Outcome::Duplicate`] if it has been there before.
//! A worker then hands each chat's messages to the inner service in order, and removes them when
//! they have been dealt with. Processes that share a store share the work: one at a time holds a
//! chat's lease.
//!
//! Over [`DeliverLayer`](crate::DeliverLayer) and [`ChunkLayer`](crate::ChunkLayer) the pieces of a
//! reply are stored too, and a later run sends the rest without asking the model again. A
//! [replayable](crate::Turn::mark_replayable) reply, such as a tool loop's, also goes on after its
//! last ended part.
//!
//! | The inner service fails with | The message |
//! | --- | --- |
//! | [`Overloaded`](crate::message::Overloaded) | waits for room, for as long as it takes |
//! | an error of `poll_ready`, or [`NotReady`](crate::message::NotReady), before Deliver begins the turn | waits likewise, and goes to a new clone of the service |
//! | a sink's transient error, a later `NotReady` as from a sink's `poll_ready`, or a [`StoreError`](crate::store::StoreError) | is tried again after a backoff, and holds up its chat |
//! | a [transient](crate::message::LlmError::is_transient) error of the model, with nothing shown or done that would be [repeated](crate::Turn::will_retry) | waits for the model, for up to an hour, and holds up its chat |
//! | anything else, or those once too often | becomes a [`DeadLetter`] |
//!
//! The messages that wait for one model are retried one at a time, and faster with each answer. One
//! that keeps failing while the model answers others is given up after about a minute.
//!
//! Each sender and each chat has a [share](InboxLayer::with_shares) of the inbox. Past it a call
//! resolves as [`Outcome::Dropped`], and Deliver tells the sender once. A `/stop` is still taken,
//! and reaches a backlog of any depth.
//!
//! Use it where a lost message matters. Put it directly under [`AccessLayer`](crate::AccessLayer),
//! and above Debounce and Queue, which hold messages in memory. A message's extensions are not
//! stored, so add yours below it. The layers below see each run through its
//! [`Journal`](crate::turn::Journal).
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{Address, BoxError, Inbound, InboxLayer, Outcome, inbox::MemoryInbox};
//!
//! let inbox = InboxLayer::new(MemoryInbox::default(), "my-bot");
//! let bot = ServiceBuilder::new()
//!     .layer(inbox.clone())
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Outcome::Answered) });
//!
//! let message = || Inbound::new(Address::new("telegram", "42"), "ann", "hi").with_id("7");
//! assert_eq!(bot.clone().oneshot(message()).await?, Outcome::Stored);
//! assert_eq!(bot.clone().oneshot(message()).await?, Outcome::Duplicate);
//! inbox.handle().drain().await;
//! # Ok(()) }
//! ```
//!
//! [`Outcome::Stored`]: crate::Outcome::Stored
//! [`Outcome::Dropped`]: crate::Outcome::Dropped
//! [`Outcome::Duplicate`]: crate::Outcome::Duplicate

mod attempt;
mod chat;
mod config;
mod dispatch;
mod erase;
mod flood;
mod format;
mod handle;
mod journal;
mod layer;
mod lease;
mod memory;
mod outage;
mod page;
mod policy;
mod progress;
mod run;
mod scheduler;
mod service;
mod shared;
mod store;
mod stored;
mod writes;

pub use self::{
    attempt::Attempt,
    config::InboxConfig,
    erase::{ErasedMessages, erase_chat},
    handle::InboxHandle,
    layer::InboxLayer,
    memory::MemoryInbox,
    outage::OutageTracker,
    service::{Inbox, ResponseFuture},
    store::{
        Backlog, Change, ChatBacklog, DeadLetter, Entry, InboxStore, Insertion, KeptMessage,
        LeaseUpdate, NewEntry, Share,
    },
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::inbox";
