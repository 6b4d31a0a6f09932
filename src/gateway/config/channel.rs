use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ConfigError, ReplyConfig, Table,
    platform::{OwnKeys, Platform},
    reply, under,
    variables::Lookup,
};
use crate::{
    PerRequestRetryLayer, RateLimitLayer,
    channel::{BuildContext, Channel, rest::is_path_safe, terminal::Terminal},
    config::{AccessConfig, InvalidValue, MentionConfig, RateLimitConfig, RetryConfig, Url},
    message::Line,
    transport::{BoxHttp, InvalidSetting},
};

/// The terminal's name among the channels.
pub(crate) const TERMINAL: &str = "terminal";

/// One account on one platform.
#[derive(Clone, Debug)]
pub(crate) struct ChannelEntry {
    pub(crate) kind: &'static str,
    /// `telegram`, or `telegram/name`: its name in logs, and its path under `/webhooks`.
    pub(crate) label: String,
    /// Where it is in the config, for errors.
    pub(crate) key: String,
    pub(crate) common: ChannelConfig,
    pub(crate) reply: ReplyConfig,
    /// `None` for a channel that is made in code.
    pub(super) own: Option<Arc<dyn OwnKeys>>,
}

/// The keys that every channel has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    #[serde(default = "on")]
    pub(crate) rate_limit: bool,
    pub(crate) rates: RateLimitConfig,
    pub(crate) retry: RetryConfig,
}

fn on() -> bool {
    true
}

impl ChannelConfig {
    fn read(table: &Table<'_>, platform: &Platform) -> Result<Self, ConfigError> {
        let mut config = Self {
            access: table.part()?,
            mention: table.part()?,
            ..table.part()?
        };
        if !config.name.as_deref().is_none_or(is_path_safe) {
            let problem = "must be letters, digits, `_` or `-`";
            return Err(ConfigError::at("name", problem));
        }
        _ = config.access.layer()?;
        normalize_ids(platform, "allow_from", &mut config.access.allow_from)?;
        normalize_ids(platform, "owners", &mut config.access.owners)?;
        let (retry, rates) = (PerRequestRetryLayer::default(), RateLimitLayer::per_chat());
        _ = config.retry.apply(retry).map_err(under("retry"))?;
        _ = config.rates.apply(rates).map_err(under("rates"))?;
        Ok(config)
    }
}

fn normalize_ids(platform: &Platform, key: &str, ids: &mut [String]) -> Result<(), ConfigError> {
    for (index, id) in ids.iter_mut().enumerate() {
        if id.trim() != "*" {
            let invalid = |problem| ConfigError::at(&format!("{key}[{index}]"), problem);
            *id = (platform.sender_id)(id).map_err(invalid)?;
        }
    }
    Ok(())
}

impl ChannelEntry {
    /// The person at the keyboard is the owner, and nothing limits the rate.
    pub(crate) fn terminal(terminal: &Terminal, debounce: bool, reply: &ReplyConfig) -> Self {
        let mut common = ChannelConfig::default();
        common.access.owners = vec![terminal.message("").sender().id().to_owned()];
        common.debounce_ms = (!debounce).then_some(0);
        Self {
            kind: TERMINAL,
            label: TERMINAL.into(),
            key: "reply".into(),
            common,
            reply: reply.clone(),
            own: None,
        }
    }

    /// The settings that a webhook request is checked against, in words.
    pub(crate) fn webhook_settings(&self) -> String {
        let keys = self.own.as_ref().map_or(&[][..], |own| own.webhook_keys());
        match keys {
            [] => format!("the secret of {}", self.key),
            keys => format!("`{}` in {}", keys.join("` and `"), self.key),
        }
    }

    /// The channel that its keys describe.
    pub(crate) fn build(&self, http: &BoxHttp) -> Result<Box<dyn Channel>, ConfigError> {
        let missing = || ConfigError::new("the program gave the gateway no channel of this name");
        let mut context = BuildContext::new(http.clone());
        context.base_url = self.common.base_url.clone();
        context.link_previews = self.reply.link_previews;
        context.answers_unmentioned = !self.common.mention.require_mention;
        let built = self.own.as_ref().ok_or_else(missing)?.build(&context);
        built.map_err(|error| match error.downcast::<InvalidValue>() {
            Ok(invalid) => ConfigError::from(*invalid),
            Err(error) => match error.downcast_ref::<InvalidSetting>() {
                Some(invalid) => ConfigError::at(invalid.setting(), invalid.problem()),
                None => ConfigError::new(error),
            },
        })
    }

    fn read(
        platform: &Platform,
        key: String,
        value: &Value,
        reply: &Value,
        lines: &[Line],
    ) -> Result<Self, ConfigError> {
        if !is_path_safe(platform.name) {
            let problem = "a channel's name must be letters, digits, `_` or `-`";
            return Err(ConfigError::new(problem));
        }
        let mut inherited = value.clone();
        reply::inherit(&mut inherited, reply);
        let table = Table::new(&inherited);
        let common = ChannelConfig::read(&table, platform)?;
        let reply = ReplyConfig::read(&table, lines)?;
        // `reply.max_messages` must not raise the cap of a platform that charges for each message.
        let own = table.parts_of(value, |table| (platform.read)(table));
        // A misspelt key explains a missing one, so it is reported first.
        table.finish()?;
        Ok(Self {
            kind: platform.name,
            label: match &common.name {
                Some(name) => format!("{}/{name}", platform.name),
                None => platform.name.into(),
            },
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
    lines: &[Line],
    lookup: Lookup<'_>,
) -> Result<Vec<ChannelEntry>, ConfigError> {
    let mut entries: Vec<ChannelEntry> = Vec::new();
    for (written, value) in channels {
        let platform = Platform::named(platforms, &written)?;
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
            if is_alone {
                platform.fill(&mut account, lookup);
            }
            let read =
                ChannelEntry::read(platform, format!("channels.{key}"), &account, reply, lines);
            let entry = read.map_err(|error| match is_alone {
                true => platform.name_variable(error).under(&key),
                false => error.under(&key),
            })?;
            if entries.iter().any(|other| other.label == entry.label) {
                let problem = "each account of one platform needs a name of its own";
                return Err(ConfigError::at("name", problem).under(&key));
            }
            entries.push(entry);
        }
    }
    Ok(entries)
}
