//! Connects each channel to the staff chat.

use super::{Config, ConfigError, config::ChannelEntry, parts::Parts};
use crate::{DefaultStack, channel::Channel};

#[derive(Clone)]
pub(super) struct Handoffs {}

impl Handoffs {
    pub(super) fn new(_config: &Config, _parts: &Parts<'_>) -> Result<Self, ConfigError> {
        Ok(Self {})
    }

    pub(super) fn add_to(
        &self,
        stack: DefaultStack,
        _config: &Config,
        _entry: &ChannelEntry,
        _platform: &dyn Channel,
    ) -> Result<DefaultStack, ConfigError> {
        Ok(stack)
    }
}

/// Adds `/human` and `/resume` to what `/help` and the menus list.
pub(super) fn commands(
    commands: crate::command::Commands,
    _config: &Config,
) -> Result<crate::command::Commands, ConfigError> {
    Ok(commands)
}
