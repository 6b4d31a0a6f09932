//! The platforms that `[channels]` may name.

use std::{fmt::Debug, sync::Arc};

use serde_json::Value;

use super::{ConfigError, Table, reader::spelled, variables::Lookup};
use crate::{
    BoxError,
    channel::{self, BuildContext, Channel, ChannelConfig},
    config::InvalidValue,
};

pub(super) const BUILT_IN: &[Platform] = &[
    Platform::of::<channel::telegram::TelegramConfig>(),
    Platform::of::<channel::discord::DiscordConfig>(),
    Platform::of::<channel::slack::SlackConfig>(),
    Platform::of::<channel::line::LineConfig>(),
    Platform::of::<channel::whatsapp::WhatsAppConfig>(),
    Platform::of::<channel::sms::SmsConfig>(),
];

/// A [`ChannelConfig`] of any type.
pub(crate) trait OwnKeys: Debug + Send + Sync {
    fn build(&self, context: &BuildContext) -> Result<Box<dyn Channel>, BoxError>;

    fn to_json(&self) -> serde_json::Result<Value>;

    fn warnings(&self) -> Vec<InvalidValue>;

    fn id_warning(&self, id: &str) -> Option<&'static str>;

    fn webhook_keys(&self) -> &'static [&'static str];
}

impl<C: ChannelConfig> OwnKeys for C {
    fn build(&self, context: &BuildContext) -> Result<Box<dyn Channel>, BoxError> {
        Ok(Box::new(ChannelConfig::build(self, context)?))
    }

    fn to_json(&self) -> serde_json::Result<Value> {
        serde_json::to_value(self)
    }

    fn warnings(&self) -> Vec<InvalidValue> {
        ChannelConfig::warnings(self)
    }

    fn id_warning(&self, id: &str) -> Option<&'static str> {
        <C as ChannelConfig>::id_warning(id)
    }

    fn webhook_keys(&self) -> &'static [&'static str] {
        C::WEBHOOK_KEYS
    }
}

type ReadOwnKeys = fn(&Table<'_>) -> Result<Option<Arc<dyn OwnKeys>>, ConfigError>;

/// How one platform's table is read.
#[derive(Clone, Copy)]
pub(super) struct Platform {
    pub(super) name: &'static str,
    pub(super) read: ReadOwnKeys,
    pub(super) sender_id: fn(&str) -> Result<String, &'static str>,
    pub(super) chat_id: fn(&str) -> Result<String, &'static str>,
    pub(super) thread_id: fn(&str) -> Result<String, &'static str>,
    pub(super) has_threads: bool,
    variables: &'static [(&'static str, &'static str)],
    alternatives: &'static [&'static str],
    hints: &'static [(&'static str, &'static str)],
}

impl Platform {
    pub(super) const fn of<C: ChannelConfig>() -> Self {
        Self {
            name: C::NAME,
            read: |table| Ok(Some(Arc::new(table.part::<C>()?))),
            sender_id: C::sender_id,
            chat_id: C::chat_id,
            thread_id: C::thread_id,
            has_threads: C::HAS_THREADS,
            variables: C::VARIABLES,
            alternatives: C::ALTERNATIVES,
            hints: C::HINTS,
        }
    }

    /// For a channel that is made in code, whose table has only the common keys.
    pub(super) fn without_keys(name: &'static str) -> Self {
        Self {
            name,
            read: |_| Ok(None),
            sender_id: |id| Ok(id.to_owned()),
            chat_id: |id| Ok(id.to_owned()),
            thread_id: |id| Ok(id.to_owned()),
            has_threads: true,
            variables: &[],
            alternatives: &[],
            hints: &[],
        }
    }

    pub(super) fn named<'a>(platforms: &'a [Self], written: &str) -> Result<&'a Self, ConfigError> {
        let is_named = |platform: &&Self| spelled(written, &[platform.name]).is_some();
        platforms.iter().find(is_named).ok_or_else(|| {
            let names: Vec<_> = platforms.iter().map(|platform| platform.name).collect();
            ConfigError::unknown("unknown channel", written, &names)
        })
    }

    /// The keys that a new account needs, each with its first variable. Of the alternatives it is
    /// the first.
    pub(super) fn needed(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let mut seen = self.alternatives.get(1..).unwrap_or_default().to_vec();
        self.variables.iter().copied().filter(move |(key, _)| {
            let is_new = !seen.contains(key);
            seen.push(key);
            is_new
        })
    }

    /// Where the value of `key` is found, or else "".
    pub(super) fn hint(&self, key: &str) -> &'static str {
        let hint = self.hints.iter().find(|(own, _)| *own == key);
        hint.map_or("", |(_, hint)| hint)
    }

    /// Adds the credentials that `account` lacks and the environment has.
    pub(super) fn fill(&self, account: &mut Value, lookup: Lookup<'_>) {
        let Some(account) = account.as_object_mut() else {
            return;
        };
        for (key, variable) in self.variables {
            let settled_by = match self.alternatives.contains(key) {
                true => self.alternatives,
                false => std::slice::from_ref(key),
            };
            let is_settled = account
                .iter()
                .any(|(written, value)| !value.is_null() && spelled(written, settled_by).is_some());
            if !is_settled && let Some(value) = lookup(variable) {
                account.insert((*key).into(), value.into());
            }
        }
    }

    /// Adds to the error for a missing key which variable would do as well.
    pub(super) fn name_variable(&self, error: ConfigError) -> ConfigError {
        match self.variables.iter().find(|(key, _)| error.is_missing(key)) {
            Some((_, variable)) => error.and(&format!(", or else {variable}")),
            None => error,
        }
    }
}
