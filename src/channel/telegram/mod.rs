//! Telegram's Bot API: a webhook or long polling in, HTML messages out.
//!
//! ```
//! # fn main() -> Result<(), tower_reply::BoxError> {
//! # let http = axum::Router::<()>::new();
//! use tower::ServiceBuilder;
//! use tower_reply::channel::telegram::Telegram;
//! use tower_reply::{BoxError, ChunkLayer, DeliverLayer, Inbound, PerRequestRetryLayer, Reply};
//!
//! let telegram = Telegram::new(http, "123:token")?.with_webhook_secret("a-secret")?;
//! let sink = ServiceBuilder::new()
//!     .layer(ChunkLayer::new(telegram.format()))
//!     .layer(PerRequestRetryLayer::telegram())
//!     .service(telegram.sink());
//! let bot = ServiceBuilder::new()
//!     .layer(DeliverLayer::new(sink))
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Reply::text("**pong**")) });
//!
//! let app: axum::Router = axum::Router::new().route_service("/telegram", telegram.webhook(bot));
//! # Ok(()) }
//! ```
#![doc = include_str!("details.md")]

mod api;
mod buttons;
mod channel;
mod client;
mod config;
mod mentions;
mod menu;
mod message;
mod poll;
mod registration;
mod setup;
mod sink;
mod update;
mod webhook;

pub use self::{client::Telegram, config::TelegramConfig};
