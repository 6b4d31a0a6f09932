//! A whole bot from a config file, built only from the public layers.
//!
//! This is what the `tower-reply` program runs.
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

mod assembly;
mod channels;
mod config;
mod connections;
mod inbox;
mod inbox_name;
mod metrics;
mod models;
mod probe;
mod replica;
mod resends;
mod server;
mod storage;
mod unserved;

use std::fmt;

use self::{assembly::Shared, channels::Channel};
pub use self::{
    config::{Config, ConfigError, Loader},
    probe::Probe,
    storage::Stored,
};
use crate::{
    channel::terminal::Terminal,
    message::{BoxBot, ModelRef},
    transport::{BoxHttp, Client, HttpService},
};

/// The layers, models and channels that a [`Config`] describes.
pub struct Gateway {
    config: Config,
    http: BoxHttp,
    shared: Shared,
    channels: Vec<Channel>,
}

impl Gateway {
    /// Builds it on the default HTTP client. Nothing is sent, and no store is opened, until it is
    /// used.
    pub fn new(config: Config) -> Result<Self, ConfigError> {
        let http = Client::new().map_err(ConfigError::new)?;
        Self::with_http(config, http)
    }

    /// Builds it on your own HTTP client.
    pub fn with_http(config: Config, http: impl HttpService) -> Result<Self, ConfigError> {
        let http = BoxHttp::new(http);
        let build = || {
            let shared = Shared::new(&config, &http)?;
            let connect = |channel| Channel::connect(channel, &config, &shared, &http);
            let channels = config.channels.iter().map(connect);
            Ok((channels.collect::<Result<_, _>>()?, shared))
        };
        let (channels, shared) =
            build().map_err(|error: ConfigError| error.in_file(config.file.as_deref()))?;
        Ok(Self {
            config,
            http,
            shared,
            channels,
        })
    }

    /// The default model, or `None` if there is none and the built-in echo answers.
    pub fn model(&self) -> Option<&ModelRef> {
        self.config.llm.model.as_ref()
    }

    /// The stack for a chat in the terminal. Without `debounce`, each line is taken at once.
    ///
    /// Its sessions are in memory. So is the health of its profiles, unless one is an OAuth login,
    /// whose refresh token it must not spend behind the back of [`serve`](Self::serve).
    pub fn terminal_bot(&self, terminal: &Terminal, debounce: bool) -> Result<BoxBot, ConfigError> {
        let ends = assembly::Ends::terminal(terminal);
        let settings = config::ChannelConfig::terminal(terminal, debounce);
        let shared = self.shared.for_terminal(&self.config, &self.http)?;
        let bot = shared.turns(
            "terminal",
            &self.config,
            &settings,
            &self.config.reply,
            ends,
        );
        let bot = bot.and_then(|turns| shared.admit("terminal", &settings, turns));
        bot.map_err(|error| error.under("reply").in_file(self.config.file.as_deref()))
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
