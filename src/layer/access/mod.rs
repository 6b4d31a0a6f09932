//! Decides which messages the bot answers.
//!
//! [`AccessLayer`] judges the sender, and goes outermost so that a stranger's message touches no
//! state. [`MentionLayer`] judges whether a message in a group is meant for the bot, and goes below
//! Debounce and Directive so that it sees the whole burst.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{AccessLayer, Address, BoxError, Inbound, MentionLayer, Outcome};
//!
//! let bot = ServiceBuilder::new()
//!     .layer(AccessLayer::new().with_owners(["ann"]).with_allowed(["bob"]))
//!     .layer(MentionLayer::default())
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Outcome::Answered) });
//!
//! let from = |sender| Inbound::new(Address::new("telegram", "-1"), sender, "hi").with_group(true);
//! assert_eq!(bot.clone().oneshot(from("eve")).await?, Outcome::Refused);
//! assert_eq!(bot.clone().oneshot(from("bob")).await?, Outcome::Ignored);
//! assert_eq!(bot.clone().oneshot(from("bob").with_mention(true)).await?, Outcome::Answered);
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
