//! Decides who may talk to the bot, and how far each sender is trusted.
//!
//! [`AccessLayer`] admits the senders that it lists and sets their [`Trust`](crate::message::Trust),
//! which the layers below read. Without it everybody is admitted, as a guest.
//!
//! Use it for any bot that strangers can reach. Put it outermost, so that a refused message touches
//! no state.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{AccessLayer, Address, BoxError, Inbound, Outcome};
//!
//! let bot = ServiceBuilder::new()
//!     .layer(AccessLayer::new().with_owners(["ann"]).with_allowed(["bob"]))
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Outcome::Answered) });
//!
//! let from = |sender| Inbound::new(Address::new("telegram", "-1"), sender, "hi");
//! assert_eq!(bot.clone().oneshot(from("eve")).await?, Outcome::Refused);
//! assert_eq!(bot.oneshot(from("bob")).await?, Outcome::Answered);
//! # Ok(()) }
//! ```

mod config;
mod layer;

pub use self::{
    config::AccessConfig,
    layer::{Access, AccessLayer},
};
pub use crate::util::admission::ResponseFuture;

/// The target of this layer's log events.
const LOG: &str = "tower_reply::access";
