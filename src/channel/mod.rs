//! Chat platforms: for each, a receiver that feeds a bot and a [`ChannelSink`](crate::ChannelSink).
//!
//! Each platform is behind a feature of its name. Any one sink or receiver works without the rest
//! of the stack. Receivers hand their messages to an [`Intake`], which a channel of your own can
//! use too.
#![cfg_attr(
    not(feature = "gateway"),
    allow(dead_code, unused_imports, reason = "each feature uses its own part")
)]

#[cfg(feature = "_channel")]
mod api;
#[cfg(feature = "discord")]
pub mod discord;
mod health;
#[cfg(feature = "_channel")]
mod inbound;
mod intake;
#[cfg(feature = "line")]
pub mod line;
#[cfg(any(feature = "line", feature = "whatsapp"))]
mod recent;
pub mod resend;
#[cfg(any(feature = "_signature", feature = "_socket"))]
mod rest;
#[cfg(feature = "_signature")]
mod signature;
#[cfg(feature = "slack")]
pub mod slack;
#[cfg(feature = "sms")]
pub mod sms;
#[cfg(feature = "_socket")]
mod socket;
#[cfg(feature = "telegram")]
pub mod telegram;
#[cfg(feature = "terminal")]
pub mod terminal;
// Spelled out on what is public, because the docs show the condition.
#[cfg(any(
    feature = "discord",
    feature = "line",
    feature = "slack",
    feature = "sms",
    feature = "telegram",
    feature = "whatsapp"
))]
mod webhook;
#[cfg(feature = "whatsapp")]
pub mod whatsapp;

#[cfg(any(
    feature = "discord",
    feature = "line",
    feature = "slack",
    feature = "sms",
    feature = "telegram",
    feature = "whatsapp"
))]
pub use self::webhook::{Webhook, WebhookFuture};
pub use self::{health::Health, intake::Intake};
#[doc(no_inline)]
pub use crate::download::{DownloadLayer, Downloader};
#[doc(no_inline)]
pub use crate::transport::InvalidSetting;

#[cfg(any(
    feature = "discord",
    feature = "line",
    feature = "slack",
    feature = "sms",
    feature = "telegram",
    feature = "whatsapp",
    feature = "terminal"
))]
crate::util::boxed_future! {
    /// The future of a platform's sink.
    SendFuture => Result<crate::Receipt, crate::message::SendError>
}

#[cfg(any(feature = "discord", feature = "slack", feature = "telegram"))]
crate::util::boxed_future! {
    /// The future of a platform's `listen`. It resolves only when the platform refuses for good.
    ListenFuture => crate::message::SendError
}
