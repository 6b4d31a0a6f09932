use std::collections::BTreeMap;

use crate::{
    channel::{BuildContext, Channel},
    config::InvalidValue,
    gateway::{ConfigError, config::ChannelEntry},
    transport::BoxHttp,
};

/// The channels that a program made in code, by their labels.
#[derive(Default)]
pub(in crate::gateway) struct Given(pub(super) BTreeMap<String, Box<dyn Channel>>);

impl Given {
    /// The channel that was given for `entry`, or else the one that its keys describe.
    pub(super) fn take_or_build(
        &mut self,
        entry: &ChannelEntry,
        http: &BoxHttp,
    ) -> Result<Box<dyn Channel>, ConfigError> {
        if let Some(channel) = self.0.remove(&entry.label()) {
            return Ok(channel);
        }
        let missing = || ConfigError::new("the program gave the gateway no channel of this name");
        let mut context = BuildContext::new(http.clone());
        context.base_url = entry.common.base_url.clone();
        context.link_previews = entry.reply.link_previews;
        context.answers_unmentioned = !entry.common.mention.require_mention;
        let built = entry.own.as_ref().ok_or_else(missing)?.build(&context);
        built.map_err(|error| match error.downcast::<InvalidValue>() {
            Ok(invalid) => ConfigError::from(*invalid),
            Err(error) => ConfigError::new(error),
        })
    }

    /// Fails on a channel that has no table, since nobody would be allowed to talk to it.
    pub(super) fn finish(self) -> Result<(), ConfigError> {
        let problem = "this table is required, since the program has a channel of this name";
        match self.0.keys().next() {
            Some(label) => Err(ConfigError::at(label, problem).under("channels")),
            None => Ok(()),
        }
    }
}
