use std::{collections::BTreeMap, path::PathBuf};

use super::{
    ChannelEntry, InboundConfig, LlmConfig, OverflowConfig, ProviderConfig, ReplyConfig,
    ServerConfig, StoreConfig,
};
use crate::config::{CommandsConfig, FailoverConfig, InboxConfig, QueueConfig, SessionConfig};

/// A gateway's settings, with variables expanded and defaults filled in. `Debug` hides its secrets.
#[derive(Clone, Debug)]
pub struct Config {
    pub(in crate::gateway) file: Option<PathBuf>,
    pub(in crate::gateway) server: ServerConfig,
    pub(in crate::gateway) store: StoreConfig,
    pub(in crate::gateway) inbox: InboxConfig,
    pub(in crate::gateway) llm: LlmConfig,
    pub(in crate::gateway) failover: FailoverConfig,
    pub(in crate::gateway) providers: BTreeMap<String, ProviderConfig>,
    pub(in crate::gateway) inbound: InboundConfig,
    #[cfg(feature = "media")]
    pub(in crate::gateway) media: super::media::MediaSection,
    pub(in crate::gateway) queue: QueueConfig,
    pub(in crate::gateway) overflow: OverflowConfig,
    pub(in crate::gateway) session: SessionConfig,
    pub(in crate::gateway) commands: CommandsConfig,
    pub(in crate::gateway) reply: ReplyConfig,
    pub(in crate::gateway) channels: Vec<ChannelEntry>,
}

impl Config {
    /// A commented config to start from.
    pub const STARTER: &str = include_str!("starter.toml");

    /// The address to serve on.
    pub fn listen(&self) -> &str {
        &self.server.listen
    }
}
