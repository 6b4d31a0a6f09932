//! Chat platforms: for each, a receiver that feeds a bot and a [`ChannelSink`](crate::ChannelSink).
//!
//! Each platform is behind a feature of its name, and any one sink or receiver works without the
//! rest of the stack. Each implements [`Channel`], which is all that the gateway knows of it, and
//! has a [`ChannelConfig`] for its table in the gateway's config.
//!
//! A channel of your own implements the same traits, and can use the same parts:
//!
//! | To | Use |
//! | --- | --- |
//! | hand messages to the bot | [`Intake`], with [`inbound`] for quotes, files and places |
//! | receive by webhook | [`webhook`], with `signature` (feature `signature`) |
//! | poll, or hold a socket | [`Reconnect`] and [`Health`], with `socket` (feature `websocket`) |
//! | go on where an earlier run stopped | [`Cursor`] |
//! | call an HTTP API | [`rest`] and [`api`] |
//! | send | [`PlatformSink`], a [`Format`](crate::markup::Format), and [`resend`] if failures are reported late |
//! | show buttons, and acknowledge their taps | [`buttons`] |
//! | fetch files | [`Downloader`] |
//! | pass notes from the receiver to the sink | [`Recent`] |
#![doc = include_str!("delivery.md")]

pub mod api;
#[cfg(any(feature = "discord", feature = "slack"))]
mod backlog;
pub mod buttons;
mod config;
mod credentials;
mod cursor;
mod definition;
mod health;
pub mod inbound;
mod intake;
pub mod lines;
#[cfg(feature = "_platform")]
mod macros;
mod menus;
#[cfg(any(feature = "line", feature = "whatsapp"))]
mod quotes;
mod recent;
mod reconnect;
#[cfg(any(feature = "line", feature = "whatsapp"))]
mod records;
pub mod resend;
mod response;
pub mod rest;
#[cfg(feature = "signature")]
pub mod signature;
mod sink;
#[cfg(feature = "websocket")]
pub mod socket;
pub mod webhook;

#[cfg(feature = "discord")]
pub mod discord;
#[cfg(feature = "line")]
pub mod line;
#[cfg(feature = "slack")]
pub mod slack;
#[cfg(feature = "sms")]
pub mod sms;
#[cfg(feature = "telegram")]
pub mod telegram;
#[cfg(feature = "terminal")]
pub mod terminal;
#[cfg(feature = "whatsapp")]
pub mod whatsapp;

#[doc(no_inline)]
pub use self::webhook::Webhook;
pub use self::{
    config::{BuildContext, ChannelConfig},
    cursor::Cursor,
    definition::{Capability, Channel, ChannelFuture, ReceiverContext},
    health::Health,
    intake::Intake,
    menus::{Menu, Menus},
    recent::Recent,
    reconnect::{ListenFuture, Reconnect},
    sink::PlatformSink,
};
#[doc(no_inline)]
pub use crate::{
    download::{DownloadLayer, Downloader},
    transport::InvalidSetting,
};
