use std::fmt;

use super::{
    Config, ConfigError, assembly::Assembly, config::ChannelEntry, connected::Connected,
    counters::Counters, routes::Routes,
};
use crate::{
    channel::{Channel, terminal::Terminal},
    message::{BoxBot, ModelRef},
};

/// The layers, models and channels that a [`Config`] describes.
pub struct Gateway {
    pub(super) config: Config,
    pub(super) assembly: Assembly,
    pub(super) channels: Vec<Connected>,
    pub(super) routes: Routes,
    pub(super) counters: Counters,
    #[cfg(feature = "proxy")]
    pub(super) proxy: Option<super::proxy::ProxyServer>,
}

impl Gateway {
    /// The default model, or `None` if there is none and the built-in echo answers.
    pub fn model(&self) -> Option<&ModelRef> {
        self.config.llm.model.as_ref()
    }

    /// The stack for a chat in the terminal. Without `debounce`, each line is taken at once.
    ///
    /// Its sessions are in memory. So is the health of its profiles, unless one is an OAuth login,
    /// whose refresh token it must not spend behind the back of [`serve`](Self::serve).
    pub fn terminal_bot(&self, terminal: &Terminal, debounce: bool) -> Result<BoxBot, ConfigError> {
        let (config, assembly) = (&self.config, self.assembly.for_terminal(&self.config));
        let entry = ChannelEntry::terminal(terminal, debounce, &config.reply);
        let in_config =
            |error: ConfigError| error.under(&entry.key).in_file(config.file.as_deref());
        let stack = assembly.stack(config, &entry, terminal, terminal.rate_limit());
        Ok(stack.map_err(in_config)?.build())
    }

    /// Starts the MCP servers, waits until each has connected or failed once, and names those that
    /// are down. They are tried again with a backoff.
    ///
    /// It is for a [terminal chat](Self::terminal_bot), whose first turn would otherwise start them
    /// and might miss a slow one. [`serve`](Self::serve) starts and stops them by itself.
    #[cfg(feature = "mcp")]
    pub async fn start_mcp_servers(&self) -> Vec<String> {
        let Some(servers) = self
            .assembly
            .tools
            .servers
            .as_ref()
            .and_then(|it| it.start())
        else {
            return Vec::new();
        };
        servers.started().await;
        let down = servers.status().into_iter().filter(|server| !server.is_up);
        // Nobody waits for one that offers nothing.
        let offers =
            |it: &crate::mcp::McpConfig| it.allow.len() + it.confirm.len() + it.elevated.len() > 0;
        let names = down.map(|server| server.name);
        names
            .filter(|name| self.config.tools.own.mcp.get(name).is_some_and(offers))
            .collect()
    }

    /// Stops the MCP servers for good, and gives each time to end by itself.
    #[cfg(feature = "mcp")]
    pub async fn stop_mcp_servers(&self) {
        if let Some(servers) = &self.assembly.tools.servers {
            servers.stop().await;
        }
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
