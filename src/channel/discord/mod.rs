//! Discord: the gateway's WebSocket in, messages that notify nobody out.
//!
//! ```
//! # fn main() -> Result<(), tower_reply::BoxError> {
//! # let http = axum::Router::<()>::new();
//! use tower::ServiceBuilder;
//! use tower_reply::channel::discord::Discord;
//! use tower_reply::{BoxError, ChunkLayer, DeliverLayer, Inbound, PerRequestRetryLayer, Reply};
//!
//! let discord = Discord::new(http, "OTk.bot.token")?;
//! let sink = ServiceBuilder::new()
//!     .layer(ChunkLayer::new(discord.format()))
//!     .layer(PerRequestRetryLayer::discord())
//!     .service(discord.sink());
//! let bot = ServiceBuilder::new()
//!     .layer(DeliverLayer::new(sink))
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Reply::text("**pong**")) });
//!
//! let listening = discord.listen(bot); // Await it, or spawn it.
//! # Ok(()) }
//! ```
//!
//! A thread is a channel of its own on Discord, so its id is the [chat](crate::Address::chat).
#![doc = include_str!("details.md")]

mod api;
mod buckets;
mod buttons;
mod channel;
mod client;
mod commands;
mod config;
mod content;
mod directory;
mod event;
mod files;
mod gateway;
mod heartbeat;
mod history;
mod identify;
mod interaction;
mod json;
mod lookup;
mod mentions;
mod passage;
mod received;
mod responses;
mod session;
mod setup;
mod sink;
mod thread;
mod warnings;

pub use self::{client::Discord, config::DiscordConfig};
