use std::{
    collections::BTreeMap,
    path::{self, Path, PathBuf},
};

use super::{
    ChannelEntry, ConfigError, InboundConfig, LlmConfig, OverflowConfig, ProviderConfig,
    ReplyConfig, ServerConfig, StoreConfig, command_line, environment::Environment,
    secret::KnownSecrets,
};
use crate::{
    config::{CommandsConfig, FailoverConfig, InboxConfig, QueueConfig, SessionConfig},
    message::{Line, ModelRef},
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
    pub(in crate::gateway) budget: super::BudgetSection,
    #[cfg(feature = "handoff")]
    pub(in crate::gateway) handoff: super::HandoffSection,
    pub(in crate::gateway) routes: super::RoutesSection,
    #[cfg(feature = "admin")]
    pub(in crate::gateway) admin: super::AdminSection,
    #[cfg(feature = "proxy")]
    pub(in crate::gateway) proxy: super::ProxySection,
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

    pub(in crate::gateway) fn require_model(&self) -> Result<&ModelRef, ConfigError> {
        self.llm.model.as_ref().ok_or_else(|| {
            let env_file = self.environment.file_name();
            let problem = format!(
                "there is no model to answer with; set this key and its provider, or \
                 OPENAI_API_KEY, ANTHROPIC_API_KEY or OPENAI_BASE_URL in the environment or in `{}`",
                env_file.display()
            );
            let error = ConfigError::at("llm.model", problem).with_related("providers");
            error.showing(env_file).in_file(self.file.as_deref())
        })
    }

    /// The command line that runs `command` on this config from any folder.
    pub(in crate::gateway) fn command(&self, command: &str) -> String {
        let whole = |file: &Path| path::absolute(file).unwrap_or_else(|_| file.to_owned());
        let [config, env_file] =
            [self.file.as_deref(), self.environment.named_file()].map(|it| it.map(whole));
        command_line(command, config.as_deref(), env_file.as_deref())
    }

    /// The address to serve on.
    pub fn listen(&self) -> &str {
        &self.server.listen
    }
}
