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
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
