//! The config file: its schema, and how it is read.

mod channel;
mod credentials;
mod error;
mod json5;
mod llm;
mod loader;
mod print;
mod reader;
mod reply;
mod secret;
mod sections;
mod store;
mod text;
mod variables;

use std::{collections::BTreeMap, path::PathBuf};

pub(super) use self::{
    channel::{ChannelConfig, ChannelEntry},
    llm::{Api, LlmConfig, ProfileConfig, ProviderConfig},
    print::table,
    reader::Table,
    reply::ReplyConfig,
    secret::{Secret, Url},
    sections::{InboundConfig, OverflowConfig, ServerConfig},
    store::{Backend, StoreConfig},
};
pub use self::{error::ConfigError, loader::Loader};
pub(super) use super::storage::Location;
use crate::config::{
    CommandsConfig, FailoverConfig, InboxConfig, InvalidValue, QueueConfig, SessionConfig,
};

/// A gateway's settings, with variables expanded and defaults filled in. `Debug` hides its secrets.
#[derive(Clone, Debug)]
pub struct Config {
    pub(super) file: Option<PathBuf>,
    pub(super) server: ServerConfig,
    pub(super) store: StoreConfig,
    pub(super) inbox: InboxConfig,
    pub(super) llm: LlmConfig,
    pub(super) failover: FailoverConfig,
    pub(super) providers: BTreeMap<String, ProviderConfig>,
    pub(super) inbound: InboundConfig,
    pub(super) queue: QueueConfig,
    pub(super) overflow: OverflowConfig,
    pub(super) session: SessionConfig,
    pub(super) commands: CommandsConfig,
    pub(super) reply: ReplyConfig,
    pub(super) channels: Vec<ChannelEntry>,
}

impl Config {
    /// A commented config to start from.
    pub const STARTER: &str = include_str!("starter.toml");

    /// The address to serve on.
    pub fn listen(&self) -> &str {
        &self.server.listen
    }
}

/// Turns a layer config's error into that of the table `key`.
pub(super) fn under(key: &str) -> impl Fn(InvalidValue) -> ConfigError {
    move |error| ConfigError::from(error).under(key)
}
