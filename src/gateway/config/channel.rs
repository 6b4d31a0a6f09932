use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ConfigError, ReplyConfig, Table,
    platform::{OwnKeys, Platform},
    reader::spelled,
    reply, under,
    variables::Lookup,
};
use crate::{
    PerRequestRetryLayer, RateLimitLayer,
    channel::terminal::Terminal,
    config::{AccessConfig, MentionConfig, RateLimitConfig, RetryConfig, Url},
};

/// One account on one platform.
#[derive(Clone, Debug)]
pub(crate) struct ChannelEntry {
    pub(crate) kind: &'static str,
    /// Where it is in the config, for errors.
    pub(crate) key: String,
    pub(crate) common: ChannelConfig,
    pub(crate) reply: ReplyConfig,
    /// `None` for a channel that is made in code.
    pub(crate) own: Option<Arc<dyn OwnKeys>>,
}

/// The keys that every channel has.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ChannelConfig {
    /// Tells several accounts of one platform apart.
    pub(crate) name: Option<String>,
    pub(crate) base_url: Option<Url>,
    /// `access` and `mention` have their keys in the channel's own table.
    #[serde(skip)]
    pub(crate) access: AccessConfig,
    #[serde(skip)]
    pub(crate) mention: MentionConfig,
    pub(crate) debounce_ms: Option<u64>,
    pub(crate) rate_limit: bool,
    pub(crate) rates: RateLimitConfig,
    pub(crate) retry: RetryConfig,
}

impl Default for ChannelConfig {
    fn default() -> Self {
        Self {
            name: None,
            base_url: None,
            access: AccessConfig::default(),
            mention: MentionConfig::default(),
            debounce_ms: None,
            rate_limit: true,
            rates: RateLimitConfig::default(),
            retry: RetryConfig::default(),
        }
    }
}

impl ChannelConfig {
    pub(crate) fn terminal(terminal: &Terminal, debounce: bool) -> Self {
        let mut config = Self {
            debounce_ms: (!debounce).then_some(0),
            rate_limit: false,
            ..Self::default()
        };
        config.access.owners = vec![terminal.message("").sender().id().to_owned()];
        config
    }

    fn read(table: &Table<'_>, platform: &Platform) -> Result<Self, ConfigError> {
        let mut config = Self {
            access: table.part()?,
            mention: table.part()?,
            ..table.part()?
        };
        if !config.name.as_deref().is_none_or(is_word) {
            let problem = "must be letters, digits, `_` or `-`";
            return Err(ConfigError::at("name", problem));
        }
        config.access.layer()?;
        normalize_ids(platform, "allow_from", &mut config.access.allow_from)?;
        normalize_ids(platform, "owners", &mut config.access.owners)?;
        config
            .retry
            .apply(PerRequestRetryLayer::default())
            .map_err(under("retry"))?;
        config
            .rates
            .apply(RateLimitLayer::per_chat())
            .map_err(under("rates"))?;
        Ok(config)
    }
}

/// Whether `name` can stand in a route and in an inbox's name.
fn is_word(name: &str) -> bool {
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    !name.is_empty() && name.bytes().all(is_letter)
}

fn normalize_ids(platform: &Platform, key: &str, ids: &mut [String]) -> Result<(), ConfigError> {
    for (index, id) in ids
        .iter_mut()
        .enumerate()
        .filter(|(_, id)| id.trim() != "*")
    {
        let invalid = |problem| ConfigError::at(&format!("{key}[{index}]"), problem);
        *id = (platform.sender_id)(id).map_err(invalid)?;
    }
    Ok(())
}

impl ChannelEntry {
    /// `telegram`, or `telegram/name`: its name in logs, and its path under `/webhooks`.
    pub(crate) fn label(&self) -> String {
        self.common.name.as_ref().map_or_else(
            || self.kind.to_owned(),
            |name| format!("{}/{name}", self.kind),
        )
    }

    /// The platform's own keys, to print.
    pub(super) fn own_keys(&self) -> Result<Option<Value>, ConfigError> {
        let keys = self.own.as_ref().map(|own| own.to_json());
        keys.transpose().map_err(ConfigError::new)
    }

    fn read(platform: &Platform, key: String, value: &Value) -> Result<Self, ConfigError> {
        if !is_word(platform.name) {
            let problem = "a channel's name must be letters, digits, `_` or `-`";
            return Err(ConfigError::new(problem));
        }
        let table = Table::new(value);
        let common = ChannelConfig::read(&table, platform)?;
        let reply = ReplyConfig::read(&table)?;
        let own = (platform.read)(&table);
        // A misspelt key explains a missing one, so it is reported first.
        table.finish()?;
        Ok(Self {
            kind: platform.name,
            key,
            common,
            reply,
            own: own?,
        })
    }
}

/// Reads `[channels]`, where each platform has a table, or a list of them for several accounts.
pub(super) fn read_all(
    platforms: &[Platform],
    channels: BTreeMap<String, Value>,
    reply: &Value,
    lookup: Lookup<'_>,
) -> Result<Vec<ChannelEntry>, ConfigError> {
    let kinds: Vec<_> = platforms.iter().map(|platform| platform.name).collect();
    let mut entries: Vec<ChannelEntry> = Vec::new();
    for (written, value) in channels {
        let is_named = |platform: &&Platform| spelled(&written, &[platform.name]).is_some();
        let platform = platforms.iter().find(is_named).ok_or_else(|| {
            ConfigError::among("unknown channel", &written, &kinds).under(&written)
        })?;
        let accounts = match value {
            Value::Array(accounts) => accounts
                .into_iter()
                .enumerate()
                .map(|(index, account)| (format!("{written}[{index}]"), account))
                .collect(),
            account => vec![(written, account)],
        };
        // Two accounts must not both become the bot whose token is in the environment.
        let is_alone = accounts.len() == 1;
        for (key, mut account) in accounts {
            reply::inherit(&mut account, reply);
            if is_alone {
                platform.fill(&mut account, lookup);
            }
            let entry = ChannelEntry::read(platform, format!("channels.{key}"), &account).map_err(
                |error| match is_alone {
                    true => platform.name_variable(error).under(&key),
                    false => error.under(&key),
                },
            )?;
            if entries.iter().any(|other| other.label() == entry.label()) {
                let problem = "each account of one platform needs a name of its own";
                return Err(ConfigError::at("name", problem).under(&key));
            }
            entries.push(entry);
        }
    }
    Ok(entries)
}
