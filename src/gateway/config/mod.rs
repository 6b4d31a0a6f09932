//! The config file: its schema, and how it is read.

#[cfg(feature = "admin")]
mod admin;
mod budget;
mod channel;
mod command_line;
mod env_file;
mod environment;
mod error;
#[cfg(feature = "handoff")]
mod handoff;
mod json5;
mod lines;
mod listen;
mod llm;
mod loader;
#[cfg(feature = "media")]
mod media;
mod mistakes;
mod platform;
mod print;
mod print_lines;
#[cfg(feature = "proxy")]
mod proxy;
mod reader;
mod reply;
mod resolved;
mod routes;
mod secret;
mod sections;
mod starter;
mod store;
mod text;
#[cfg(feature = "tools")]
mod tools;
mod tree;
mod variables;
mod warnings;

#[cfg(feature = "admin")]
pub(super) use self::admin::AdminSection;
pub(super) use self::budget::BudgetSection;
#[cfg(feature = "handoff")]
pub(super) use self::handoff::HandoffSection;
#[cfg(feature = "proxy")]
pub(super) use self::proxy::{KeyConfig, ProxyConfig, ProxySection};
pub(super) use self::routes::RoutesSection;
#[cfg(feature = "tools")]
pub(super) use self::tools::ToolsSection;
pub(super) use self::{
    channel::{ChannelEntry, TERMINAL},
    error::under,
    llm::{Api, LlmConfig, ProfileConfig, ProviderConfig},
    reader::Table,
    reply::ReplyConfig,
    sections::{InboundConfig, OverflowConfig, ServerConfig},
    store::StoreConfig,
};
pub use self::{
    command_line::command_line, error::ConfigError, loader::Loader, resolved::Config,
    starter::Starter,
};
