//! Has a mention bring along what a group said before it.
//!
//! [`GroupContextLayer`] keeps a group's latest messages that were not meant for the bot, and adds
//! them to the next mention as [earlier](crate::message::QuoteKind::Earlier) quotes. Each is brought
//! once; after that the session has it. `/new` forgets them, and so does a day of silence.
//!
//! It stores what people did not say to the bot, so no stack has it by default. Put it below
//! Directive, which finds a leading `@name`, and above a [Mention](crate::MentionLayer) that requires
//! a mention. Below Access it never sees a sender who is refused.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{Address, BoxError, GroupContextLayer, Inbound, MentionLayer, Outcome};
//!
//! let bot = ServiceBuilder::new()
//!     .layer(GroupContextLayer::new(20))
//!     .layer(MentionLayer::default())
//!     .service_fn(async |message: Inbound| {
//!         assert_eq!(message.quotes()[0].text, "Lunch at noon?");
//!         Ok::<_, BoxError>(Outcome::Answered)
//!     });
//!
//! let said = |by, text| Inbound::new(Address::new("telegram", "-1"), by, text).with_group(true);
//! bot.clone().oneshot(said("bob", "Lunch at noon?")).await?;
//! bot.oneshot(said("ann", "Translate that.").with_mention(true)).await?;
//! # Ok(()) }
//! ```

mod entry;
mod layer;
mod log;

pub use self::layer::{GroupContext, GroupContextLayer, ResponseFuture};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::group_context";
