//! LINE's Messaging API: a signed webhook in, plain text out.
//!
//! A reply is free and a push counts against the monthly quota. So the sink spends each reply token
//! that the webhook of the same [`Line`] has received, once and while it is fresh, and pushes when
//! it has none.
//!
//! ```
//! # fn main() -> Result<(), tower_reply::BoxError> {
//! # let http = axum::Router::<()>::new();
//! use tower::ServiceBuilder;
//! use tower_reply::channel::line::Line;
//! use tower_reply::{BoxError, ChunkLayer, DeliverLayer, Inbound, PerRequestRetryLayer, Reply};
//!
//! let line = Line::new(http, "access-token")?.with_channel_secret("a-secret")?;
//! let sink = ServiceBuilder::new()
//!     .layer(ChunkLayer::new(line.format()))
//!     .layer(PerRequestRetryLayer::default())
//!     .service(line.sink());
//! let bot = ServiceBuilder::new()
//!     .layer(DeliverLayer::new(sink))
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Reply::text("pong")) });
//!
//! let app: axum::Router = axum::Router::new().route_service("/line", line.webhook(bot));
//! # Ok(()) }
//! ```
#![doc = include_str!("details.md")]

mod api;
mod buttons;
mod client;
mod config;
mod content;
mod event;
mod names;
mod routes;
mod setup;
mod sink;
mod webhook;

pub use self::{client::Line, config::LineConfig};
