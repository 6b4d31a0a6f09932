use std::{collections::BTreeMap, path::PathBuf};

use super::{
    ChannelEntry, ConfigError, InboundConfig, LlmConfig, OverflowConfig, ProviderConfig,
    ReplyConfig, ServerConfig, StoreConfig, environment::Environment, secret::KnownSecrets,
};
use crate::{
    config::{CommandsConfig, FailoverConfig, InboxConfig, QueueConfig, SessionConfig},
    message::Line,
    transport::Client,
};

/// A gateway's settings, with variables expanded and defaults filled in. `Debug` hides its secrets.
#[derive(Clone, Debug)]
pub struct Config {
    pub(in crate::gateway) file: Option<PathBuf>,
    pub(super) environment: Environment,
    pub(super) environment_warnings: Vec<ConfigError>,
    pub(super) secrets: KnownSecrets,
    pub(in crate::gateway) server: ServerConfig,
    pub(in crate::gateway) store: StoreConfig,
    pub(in crate::gateway) inbox: InboxConfig,
    pub(in crate::gateway) llm: LlmConfig,
    pub(in crate::gateway) failover: FailoverConfig,
    pub(in crate::gateway) providers: BTreeMap<String, ProviderConfig>,
    pub(in crate::gateway) inbound: InboundConfig,
    #[cfg(feature = "media")]
    pub(in crate::gateway) media: super::media::MediaSection,
    #[cfg(feature = "tools")]
    pub(in crate::gateway) tools: super::ToolsSection,
    pub(in crate::gateway) queue: QueueConfig,
    pub(in crate::gateway) overflow: OverflowConfig,
    pub(in crate::gateway) session: SessionConfig,
    pub(in crate::gateway) commands: CommandsConfig,
    pub(in crate::gateway) reply: ReplyConfig,
    /// Every line that `notices` can reword.
    pub(super) known_lines: Vec<Line>,
    pub(in crate::gateway) channels: Vec<ChannelEntry>,
}

impl Config {
    /// A variable of the environment, or else of the `.env` file. `None` if it is unset or blank.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.environment.get(name)
    }

    /// The default HTTP client, which also follows the proxy variables in the `.env` file.
    pub fn http_client(&self) -> Result<Client, ConfigError> {
        self.environment.http_client()
    }

    /// The address to serve on.
    pub fn listen(&self) -> &str {
        &self.server.listen
    }
}
