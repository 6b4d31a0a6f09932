//! In a group, answers only what is meant for the bot.
//!
//! [`MentionLayer`] admits a mention of the bot, a reply to it, or a command, and gives
//! [`Outcome::Ignored`](crate::Outcome::Ignored) for the rest of a group's messages. Direct messages
//! pass. In any chat it ignores a command that is addressed to another bot.
//!
//! Use it for a bot that joins groups. Put it below Debounce, so that one mention counts for its
//! whole burst, and below Directive, which finds a leading `@name`. Put it above Queue, so that an
//! ignored message takes no place there.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{Address, BoxError, Inbound, MentionLayer, Outcome};
//!
//! let bot = ServiceBuilder::new()
//!     .layer(MentionLayer::default())
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Outcome::Answered) });
//!
//! let said = || Inbound::new(Address::new("telegram", "-1"), "bob", "hi").with_group(true);
//! assert_eq!(bot.clone().oneshot(said()).await?, Outcome::Ignored);
//! assert_eq!(bot.oneshot(said().with_mention(true)).await?, Outcome::Answered);
//! # Ok(()) }
//! ```

mod layer;

pub use self::layer::{Mention, MentionConfig, MentionLayer};
pub use crate::util::admission::ResponseFuture;

/// The target of this layer's log events.
const LOG: &str = "tower_reply::mention";
