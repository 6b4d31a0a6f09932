//! Puts the budgets in the stacks.

use super::{Config, ConfigError, config::ChannelEntry, parts::Parts};
use crate::{DefaultStack, channel::Channel};

#[derive(Clone)]
pub(super) struct Budgets {}

impl Budgets {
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

impl Budgets {
    /// Counts each call of a transcriber, below its failover and retry.
    #[cfg(feature = "transcription")]
    pub(super) fn metered(&self, transcriber: crate::message::BoxLlm) -> crate::message::BoxLlm {
        transcriber
    }
}
