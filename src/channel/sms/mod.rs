//! SMS through Twilio: a signed form webhook in, plain text out, a segment at a time.
//!
//! A conversation is a pair of numbers. The bot's own is the [`Address`](crate::Address)'s account, so one [`Sms`]
//! serves every number of a Twilio account, and answers from the one that was written to.
//!
//! ```
//! # fn main() -> Result<(), tower_reply::BoxError> {
//! # let http = axum::Router::<()>::new();
//! use tower::ServiceBuilder;
//! use tower_reply::channel::sms::Sms;
//! use tower_reply::{BoxError, ChunkLayer, DeliverLayer, Inbound, PerRequestRetryLayer, Reply};
//!
//! let sms = Sms::new(http, "AC0123", "auth-token")?.with_public_url("https://example.com/sms")?;
//! let sink = ServiceBuilder::new()
//!     .layer(ChunkLayer::new(sms.format()))
//!     .layer(PerRequestRetryLayer::default())
//!     .service(sms.sink());
//! let bot = ServiceBuilder::new()
//!     .layer(DeliverLayer::new(sink).with_typing(None))
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Reply::text("pong")) });
//!
//! let app: axum::Router = axum::Router::new().route_service("/sms", sms.webhook(bot));
//! # Ok(()) }
//! ```

mod client;
mod config;
mod error;
mod form;
mod keywords;
mod lookup;
mod message;
mod number;
mod public_url;
mod setup;
mod sink;
mod webhook;

pub use self::{client::Sms, config::SmsConfig};
