//! WhatsApp's Cloud API: a signed webhook in, text with WhatsApp's own marks out.
//!
//! A send that succeeds was accepted, not delivered. A later failure comes to the webhook, and
//! the message is then [sent again](WhatsApp::with_resend) or given up.
//!
//! ```
//! # fn main() -> Result<(), tower_reply::BoxError> {
//! # let http = axum::Router::<()>::new();
//! use tower::ServiceBuilder;
//! use tower_reply::channel::whatsapp::WhatsApp;
//! use tower_reply::{BoxError, ChunkLayer, DeliverLayer, Inbound, PerRequestRetryLayer, Reply};
//!
//! let whatsapp = WhatsApp::new(http, "106540352242922", "access-token")?
//!     .with_app_secret("a-secret")?
//!     .with_verify_token("a-phrase")?;
//! let sink = ServiceBuilder::new()
//!     .layer(ChunkLayer::new(whatsapp.format()))
//!     .layer(PerRequestRetryLayer::default())
//!     .service(whatsapp.sink());
//! let bot = ServiceBuilder::new()
//!     .layer(DeliverLayer::new(sink))
//!     .service_fn(|_: Inbound| async { Ok::<_, BoxError>(Reply::text("**pong**")) });
//!
//! let app: axum::Router = axum::Router::new().route_service("/whatsapp", whatsapp.webhook(bot));
//! # Ok(()) }
//! ```
#![doc = include_str!("details.md")]

mod buttons;
mod client;
mod config;
mod content;
mod error;
pub mod lines;
mod message;
mod people;
mod setup;
mod sink;
mod throttle;
mod webhook;

pub use self::{client::WhatsApp, config::WhatsAppConfig, error::WindowClosed};
