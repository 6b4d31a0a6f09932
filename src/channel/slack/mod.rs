//! Slack: the Events API or Socket Mode in, mrkdwn messages out.
//!
//! ```
//! # fn main() -> Result<(), tower_reply::BoxError> {
//! # let http = axum::Router::<()>::new();
//! use tower::ServiceBuilder;
//! use tower_reply::channel::slack::Slack;
//! use tower_reply::{BoxError, ChunkLayer, DedupeLayer, DeliverLayer, Inbound, Reply};
//!
//! let slack = Slack::new(http, "xoxb-token")?.with_signing_secret("a-secret")?;
//! let sink = ServiceBuilder::new()
//!     .layer(ChunkLayer::new(slack.format()))
//!     .service(slack.sink());
//! let bot = ServiceBuilder::new()
//!     .layer(DedupeLayer::default())
//!     .layer(DeliverLayer::new(sink))
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Reply::text("**pong**")) });
//!
//! let app: axum::Router = axum::Router::new().route_service("/slack", slack.webhook(bot));
//! # Ok(()) }
//! ```
//!
//! Slack reports a mention twice, as `message` and as `app_mention`. Both get the same address and
//! id, so [`DedupeLayer`](crate::DedupeLayer) lets only the first through.
#![doc = include_str!("details.md")]

mod api;
mod blocks;
mod buttons;
mod channel;
mod client;
mod config;
mod content;
mod event;
mod file;
mod lookup;
mod mrkdwn;
mod names;
mod queries;
mod response_url;
mod scopes;
mod sink;
mod slash;
mod socket_mode;
mod status;
mod tap;
mod thread;
mod upload;
mod webhook;

pub use self::{client::Slack, config::SlackConfig};
