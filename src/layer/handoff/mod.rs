//! Lets a person take over a chat.
//!
//! `/human`, [a tool](TurnHandoff) or [the program](HandoffLayer::pause) pauses the bot in one chat.
//! A staff chat, which may be on another platform, gets the last few messages and then each new one.
//! Staff answer by replying to those. `/resume` in such a reply, or the time limit, hands the chat
//! back, and its history has all that was said meanwhile.
//!
//! `DefaultStack::with_handoff` puts its layers in their places. The first two are required.
//!
//! | Layer | In the stack of | Goes | So that |
//! | --- | --- | --- | --- |
//! | [`HandoffLayer`] | each channel | below Queue, above Deliver | a message that waited for its turn is not answered after the switch |
//! | [`StaffLayer`] | the staff chat's channel | below Dedupe, above Debounce | answers to two guests are never merged, and none is read for directives |
//! | [`IntentLayer`] | each channel | below Access, above the inbox | `/human` overtakes, and `/stop` in a pause cancels no relay |
//! | [`RefusalLayer`] | the staff chat's channel | above Access | a colleague who is not listed learns that their reply was not sent |
//!
//! They reach other chats through [`Channels`], which you implement. All layers of one staff chat
//! need the same store: clone one layer, or give each the same.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use futures::future::BoxFuture;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{handoff::Channels, message::{BoxBot, Receipts}, *};
//!
//! struct Hotel { guests: std::sync::OnceLock<BoxBot> }
//!
//! impl Channels for Hotel {
//!     fn post(&self, _: Delivery) -> BoxFuture<'_, Result<Receipts, Error>> {
//!         // A real one calls the staff channel's Chunk.
//!         Box::pin(async { Ok(vec![Receipt::new("7")].into()) })
//!     }
//!
//!     fn submit(&self, _channel: &str, message: Inbound) -> BoxFuture<'_, Result<(), Error>> {
//!         let bot = self.guests.get().expect("it is set at the start").clone();
//!         Box::pin(async { bot.oneshot(message).await.map(drop) })
//!     }
//! }
//!
//! let hotel = std::sync::Arc::new(Hotel { guests: Default::default() });
//! let handoff = HandoffLayer::new(Address::new("telegram", "-100"), hotel.clone());
//! let below = tower::service_fn(async |_: Inbound| Ok::<_, BoxError>(Outcome::Answered));
//! let guests = BoxBot::new(ServiceBuilder::new().layer(handoff.clone()).service(below));
//! let staff = ServiceBuilder::new().layer(handoff.staff()).service(below);
//! hotel.guests.get_or_init(|| guests.clone());
//!
//! let chat = Address::new("line", "U1");
//! guests.oneshot(Inbound::new(chat.clone(), "ann", "/human")).await?;
//! assert!(handoff.is_paused(&chat).await?);
//!
//! let resume = Inbound::new(Address::new("telegram", "-100"), "bob", "/resume")
//!     .with_quote(message::Quote::new(None, "").with_message_id("7"));
//! staff.oneshot(resume.with_owner(true)).await?;
//! assert!(!handoff.is_paused(&chat).await?);
//! # Ok(()) }
//! ```

mod call;
mod channels;
mod config;
mod control;
mod files;
mod intents;
mod layer;
pub mod lines;
mod notices;
mod pages;
mod records;
mod refusals;
mod relay;
mod request;
mod running;
mod service;
mod shared;
mod staff;
mod switch;
mod talk;

pub use self::{
    channels::Channels,
    config::HandoffConfig,
    control::StaffChatError,
    intents::{IntentLayer, Intents},
    layer::HandoffLayer,
    records::HandoffRecords,
    refusals::{RefusalLayer, Refusals},
    request::TurnHandoff,
    service::{Handoff, ResponseFuture},
    staff::{Staff, StaffLayer},
};

/// The name of the command that asks for a person.
pub const HUMAN: &str = "human";
/// The name of the command with which staff, or a guest who asked, hand a chat back.
pub const RESUME: &str = "resume";

/// The target of this layer's log events.
const LOG: &str = "tower_reply::handoff";
