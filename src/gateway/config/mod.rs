//! The config file: its schema, and how it is read.

mod channel;
mod command_line;
mod env_file;
mod environment;
mod error;
mod json5;
mod lines;
mod llm;
mod loader;
#[cfg(feature = "media")]
mod media;
mod mistakes;
mod platform;
mod print;
mod print_lines;
mod reader;
mod reply;
mod resolved;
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
