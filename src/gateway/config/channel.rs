use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ConfigError, ReplyConfig, Table, credentials, reader::spelled, reply, secret::Url, under,
    variables::Lookup,
};
use crate::{
    PerRequestRetryLayer, RateLimitLayer,
    channel::terminal::Terminal,
    config::{AccessConfig, MentionConfig, RateLimitConfig, RetryConfig},
    gateway::channels::{PLATFORMS, Platform, ReadPlatform},
};

/// One account on one platform.
#[derive(Clone, Debug)]
pub(crate) struct ChannelEntry {
    pub(crate) kind: &'static str,
    /// Where it is in the config, for errors.
    pub(crate) key: String,
    pub(crate) common: ChannelConfig,
    pub(crate) reply: ReplyConfig,
    pub(crate) platform: Arc<dyn Platform>,
}

/// The keys that every channel has.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ChannelConfig {
    /// Tells several accounts of one platform apart.
    pub(crate) name: Option<String>,
    pub(crate) base_url: Option<Url>,
    /// This and the next have their keys in the channel's own table.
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

    fn read(table: &Table<'_>, kind: &str) -> Result<Self, ConfigError> {
        let mut config = Self {
            access: table.part()?,
            mention: table.part()?,
            ..table.part()?
        };
        let is_word = |name: &String| {
            let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            !name.is_empty() && name.bytes().all(is_letter)
        };
        if !config.name.as_ref().is_none_or(is_word) {
            let problem = "must be letters, digits, `_` or `-`";
            return Err(ConfigError::at("name", problem));
        }
        config.access.layer()?;
        phone_numbers(kind, "allow_from", &mut config.access.allow_from)?;
        phone_numbers(kind, "owners", &mut config.access.owners)?;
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

/// Twilio writes a sender with a plus and WhatsApp without, and any other form would match nobody.
fn phone_numbers(kind: &str, key: &str, ids: &mut [String]) -> Result<(), ConfigError> {
    const LONGEST_SHORT_CODE: usize = 8;
    for (index, id) in ids.iter_mut().enumerate() {
        let bare = id.trim();
        let is_number = bare.bytes().all(|byte| byte.is_ascii_digit());
        match kind {
            "whatsapp" => *id = bare.trim_start_matches('+').to_owned(),
            // Without quotes, the plus is read as a sign and lost.
            "sms" if is_number && bare.len() > LONGEST_SHORT_CODE => {
                let problem = "write a number in quotes, with `+` and its country code";
                return Err(ConfigError::at(&format!("{key}[{index}]"), problem));
            }
            _ => {}
        }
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

    fn read(
        kind: &'static str,
        key: String,
        value: &Value,
        read_platform: ReadPlatform,
    ) -> Result<Self, ConfigError> {
        let table = Table::new(value);
        let (common, reply) = (
            ChannelConfig::read(&table, kind)?,
            ReplyConfig::read(&table)?,
        );
        let platform = read_platform(&table);
        // A misspelt key explains a missing one, so it is reported first.
        table.finish()?;
        Ok(Self {
            kind,
            key,
            common,
            reply,
            platform: platform?,
        })
    }
}

/// Reads `[channels]`, where each platform has a table, or a list of them for several accounts.
pub(super) fn read_all(
    channels: BTreeMap<String, Value>,
    reply: &Value,
    lookup: Lookup<'_>,
) -> Result<Vec<ChannelEntry>, ConfigError> {
    let kinds: Vec<_> = PLATFORMS.iter().map(|(kind, _)| *kind).collect();
    let mut entries: Vec<ChannelEntry> = Vec::new();
    for (written, value) in channels {
        let known = PLATFORMS
            .iter()
            .find(|(kind, _)| spelled(&written, &[kind]).is_some());
        let &(kind, read_platform) = known.ok_or_else(|| {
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
                credentials::fill(kind, &mut account, lookup);
            }
            let entry =
                ChannelEntry::read(kind, format!("channels.{key}"), &account, read_platform)
                    .map_err(|error| match is_alone {
                        true => credentials::name_variable(kind, error).under(&key),
                        false => error.under(&key),
                    })?;
            if entries.iter().any(|other| other.label() == entry.label()) {
                let problem = "each account of one platform needs a name of its own";
                return Err(ConfigError::at("name", problem).under(&key));
            }
            entries.push(entry);
        }
    }
    Ok(entries)
}
