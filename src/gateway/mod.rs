//! A whole bot from a config file, built only from the public layers.
//!
//! This is what the `tower-reply` program runs. [`Gateway::builder`] adds your own layers,
//! commands, tools, channels, providers, routes and store to it.
//!
//! ```no_run
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! use tower_reply::gateway::{Gateway, Loader};
//!
//! let config = Loader::new().load("tower-reply.toml")?;
//! let listener = config.bind().await?;
//! Gateway::new(config)?.serve(listener, std::future::pending()).await?;
//! # Ok(()) }
//! ```

#[cfg(feature = "admin")]
mod admin;
mod announce;
mod assembly;
mod budget;
mod builder;
mod chat_routes;
mod chats;
mod config;
mod connected;
mod connections;
mod counters;
mod dead_letters;
mod directory;
#[cfg(feature = "handoff")]
mod handoff;
mod inbox;
mod inbox_name;
mod instance;
mod menus;
mod metrics;
mod models;
mod monitoring;
mod parts;
mod probe;
mod profile_list;
#[cfg(feature = "proxy")]
mod proxy;
mod replica;
mod routes;
mod send;
mod server;
mod storage;
mod stored;
mod supervisor;
#[cfg(feature = "tools")]
mod tools;
mod unserved;
mod warnings;
mod webhooks;

pub use self::{
    builder::GatewayBuilder,
    chats::*,
    config::{Config, ConfigError, Loader, Starter, command_line},
    directory::{ChatError, ChatRef},
    instance::Gateway,
    probe::Probe,
    send::{Accepted, Outgoing},
    storage::Store,
    stored::Stored,
};
