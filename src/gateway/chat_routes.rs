//! Gives a channel, a chat or a thread its own prompt, model and tools.

use super::{Config, ConfigError, config::ChannelEntry, parts::Parts};
use crate::{DefaultStack, channel::Channel};

#[derive(Clone)]
pub(super) struct ChatRoutes {}

impl ChatRoutes {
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
