//! The config file: its schema, and how it is read.

mod channel;
mod error;
mod llm;
mod loader;
mod rates;
mod reader;
mod reply;
mod secret;
mod sections;
mod store;
mod text;
mod variables;

use std::{collections::BTreeMap, path::PathBuf};

use serde::Serialize;

pub(super) use self::{
    channel::{ChannelConfig, ChannelEntry},
    llm::{Api, LlmConfig, ProfileConfig, ProviderConfig},
    reader::Table,
    reply::ReplyConfig,
    secret::{Secret, Url},
    sections::{CommandsConfig, InboundConfig, QueueConfig, ServerConfig, SessionConfig},
    store::{Location, StoreConfig},
};
pub use self::{error::ConfigError, loader::Loader};
use crate::failover::FailoverConfig;

/// A gateway's settings, with variables expanded and defaults filled in. `Debug` hides its secrets.
#[derive(Clone, Debug)]
pub struct Config {
    pub(super) file: Option<PathBuf>,
    pub(super) server: ServerConfig,
    pub(super) store: StoreConfig,
    pub(super) llm: LlmConfig,
    pub(super) failover: FailoverConfig,
    pub(super) providers: BTreeMap<String, ProviderConfig>,
    pub(super) inbound: InboundConfig,
    pub(super) queue: QueueConfig,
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

    /// The whole config as TOML, with its secrets hidden.
    pub fn to_toml(&self) -> Result<String, ConfigError> {
        let mut channels = BTreeMap::<_, Vec<_>>::new();
        for entry in &self.channels {
            let tables = [
                table(&entry.common)?,
                table(&entry.reply)?,
                entry.platform.to_table()?,
            ];
            channels
                .entry(entry.kind)
                .or_default()
                .push(tables.into_iter().flatten().collect::<toml::Table>());
        }
        let sections = [
            ("server", table(&self.server)?),
            ("store", table(&self.store)?),
            (
                "llm",
                table(&self.failover)?
                    .into_iter()
                    .chain(table(&self.llm)?)
                    .collect(),
            ),
            ("providers", table(&self.providers)?),
            ("inbound", table(&self.inbound)?),
            ("queue", table(&self.queue)?),
            ("session", table(&self.session)?),
            ("commands", table(&self.commands)?),
            ("reply", table(&self.reply)?),
            ("channels", table(&channels)?),
        ];
        let write = |(name, section)| {
            toml::to_string(&BTreeMap::from([(name, section)])).map_err(ConfigError::new)
        };
        let sections = sections
            .into_iter()
            .filter(|(_, section)| !section.is_empty());
        Ok(sections
            .map(write)
            .collect::<Result<Vec<_>, _>>()?
            .join("\n"))
    }
}

pub(super) fn table(section: &impl Serialize) -> Result<toml::Table, ConfigError> {
    toml::Table::try_from(section).map_err(ConfigError::new)
}
