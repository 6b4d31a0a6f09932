use std::fmt;

use super::{
    Config, ConfigError, assembly::Assembly, channels::Connected, config::ChannelConfig,
    routes::Routes,
};
use crate::{
    DefaultStack,
    channel::{Channel, terminal::Terminal},
    message::{BoxBot, ModelRef},
};

/// The terminal's name among the channels.
pub(super) const TERMINAL: &str = "terminal";

/// The layers, models and channels that a [`Config`] describes.
pub struct Gateway {
    pub(super) config: Config,
    pub(super) assembly: Assembly,
    pub(super) channels: Vec<Connected>,
    pub(super) routes: Routes,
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
        let (config, rate_limit) = (&self.config, terminal.rate_limit());
        let settings = ChannelConfig::terminal(terminal, debounce);
        self.assembly
            .for_terminal(config)
            .stack(
                TERMINAL,
                config,
                &settings,
                &config.reply,
                terminal,
                rate_limit,
            )
            .map(DefaultStack::build)
            .map_err(|error| error.under("reply").in_file(config.file.as_deref()))
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
