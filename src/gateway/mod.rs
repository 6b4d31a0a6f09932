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
//! let listener = tokio::net::TcpListener::bind(config.listen()).await?;
//! Gateway::new(config)?.serve(listener, std::future::pending()).await?;
//! # Ok(()) }
//! ```

mod announce;
mod assembly;
mod builder;
mod config;
mod connected;
mod connections;
mod counters;
mod dead_letters;
mod inbox;
mod inbox_name;
mod instance;
mod menus;
mod metrics;
mod models;
mod monitoring;
mod probe;
mod profile_list;
mod replica;
mod routes;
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
    config::{Config, ConfigError, Loader, Starter, command_line},
    instance::Gateway,
    probe::Probe,
    storage::Store,
    stored::Stored,
};
