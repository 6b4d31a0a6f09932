//! A whole bot from a model and a channel.
//!
//! [`DefaultStack`] has every layer in its place. It answers anybody until
//! [`with_access`](DefaultStack::with_access) says otherwise, and stores no message until it is
//! given an [inbox](DefaultStack::with_inbox).
//!
//! - To **add** a layer, name its [`Stage`] in [`with_layer`](DefaultStack::with_layer).
//! - To **replace** a layer, call the method named after it, with other settings, a layer of your
//!   own, or tower's `Identity` to leave it out. Such a method touches no other layer, so the order
//!   of the calls does not matter. A second call of the same method replaces the first.
//! - [`with_commands`](DefaultStack::with_commands) and [`with_status`](DefaultStack::with_status)
//!   add to what earlier calls gave.
//!
//! The stack connects some of this crate's layers to each other: Queue's and Failover's figures show
//! in `/status`, and commands go straight to Session. It can do so only with the layer itself, and
//! not with a `ServiceBuilder` that holds it. So add a neighbour at its stage.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use std::time::Duration;
//! use tower::{ServiceExt, layer::util::Identity, service_fn, timeout::TimeoutLayer};
//! use tower_reply::{markup::Format, *};
//!
//! let model = service_fn(|_: Prompt| async { Ok::<_, BoxError>(Reply::text("Hello!")) });
//! let sink = service_fn(|_: Outbound| async { Ok::<_, BoxError>(Receipt::default()) });
//! let bot = DefaultStack::new(model, sink, Format::plain())
//!     .with_access(AccessLayer::new().with_owners(["ann"]))
//!     .with_debounce(Identity::new())
//!     .with_layer(Stage::MODEL, TimeoutLayer::new(Duration::from_secs(60)))
//!     .build();
//!
//! let message = Inbound::new(Address::new("sms", "1"), "ann", "hi");
//! assert_eq!(bot.oneshot(message).await?, Outcome::Answered);
//! # Ok(()) }
//! ```
#![cfg_attr(feature = "http", doc = include_str!("mistakes.md"))]

#[cfg(feature = "tools")]
mod approval;
#[cfg(feature = "budget")]
mod budget;
mod default_stack;
mod ext;
#[cfg(feature = "handoff")]
mod handoff;
mod slot;
mod stage;
mod status;
#[cfg(feature = "tools")]
mod tools;

#[cfg(feature = "tools")]
pub use self::approval::approval_commands;
#[cfg(all(feature = "handoff", feature = "tools"))]
pub use self::handoff::HandOffTool;
#[cfg(feature = "handoff")]
pub use self::handoff::handoff_commands;
pub use self::{
    default_stack::DefaultStack, ext::ServiceBuilderExt, slot::StackLayer, stage::Stage,
};
