use std::{collections::BTreeMap, num::NonZeroU32, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ConfigError, ReplyConfig, Table, rates::RatesConfig, reader::spelled, secret::Url};
use crate::{
    PerRequestRetryLayer,
    channel::terminal::Terminal,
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
    pub(crate) allow_from: Option<Vec<String>>,
    pub(crate) owners: Vec<String>,
    pub(crate) require_mention: bool,
    pub(crate) debounce_ms: Option<u64>,
    pub(crate) rate_limit: bool,
    pub(crate) rates: RatesConfig,
    pub(crate) retry: RetryConfig,
}

impl Default for ChannelConfig {
    fn default() -> Self {
        Self {
            name: None,
            base_url: None,
            allow_from: None,
            owners: Vec::new(),
            require_mention: true,
            debounce_ms: None,
            rate_limit: true,
            rates: RatesConfig::default(),
            retry: RetryConfig::default(),
        }
    }
}

impl ChannelConfig {
    pub(crate) fn terminal(terminal: &Terminal, debounce: bool) -> Self {
        let owner = terminal.message("").sender().id().to_owned();
        Self {
            owners: vec![owner],
            debounce_ms: (!debounce).then_some(0),
            rate_limit: false,
            ..Self::default()
        }
    }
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
        let (common, reply): (ChannelConfig, _) = (table.part()?, table.part()?);
        let platform = read_platform(&table);
        // A misspelt key explains a missing one, so it is reported first.
        table.finish()?;
        let is_word = |name: &String| {
            !name.is_empty()
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        if !common.name.as_ref().is_none_or(is_word) {
            return Err(ConfigError::at(
                "name",
                "must be letters, digits, `_` or `-`",
            ));
        }
        if common.owners.iter().any(|owner| owner == "*") {
            return Err(ConfigError::at(
                "owners",
                "must list ids; `*` is for `allow_from`",
            ));
        }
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
    channels: &BTreeMap<String, Value>,
) -> Result<Vec<ChannelEntry>, ConfigError> {
    let kinds: Vec<_> = PLATFORMS.iter().map(|(kind, _)| *kind).collect();
    let mut entries: Vec<ChannelEntry> = Vec::new();
    for (written, value) in channels {
        let known = PLATFORMS
            .iter()
            .find(|(kind, _)| spelled(written, &[kind]).is_some());
        let (kind, read_platform) = known
            .ok_or_else(|| ConfigError::among("unknown channel", written, &kinds).under(written))?;
        let accounts = match value {
            Value::Array(accounts) => accounts
                .iter()
                .enumerate()
                .map(|(index, account)| (format!("{written}[{index}]"), account))
                .collect(),
            account => vec![(written.clone(), account)],
        };
        for (key, account) in accounts {
            let entry =
                ChannelEntry::read(kind, format!("channels.{key}"), account, *read_platform)
                    .map_err(|error| error.under(&key))?;
            if entries.iter().any(|other| other.label() == entry.label()) {
                return Err(ConfigError::at(
                    "name",
                    "each account of one platform needs a name of its own",
                )
                .under(&key));
            }
            entries.push(entry);
        }
    }
    Ok(entries)
}

/// What a config changes of a retry preset.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RetryConfig {
    attempts: Option<NonZeroU32>,
    min_delay_ms: Option<u64>,
    max_delay_ms: Option<u64>,
    jitter: Option<f64>,
    /// Zero is no cap.
    max_wait_ms: Option<u64>,
    resend_unknown: Option<bool>,
}

impl RetryConfig {
    pub(crate) fn apply(
        &self,
        mut layer: PerRequestRetryLayer,
    ) -> Result<PerRequestRetryLayer, ConfigError> {
        if self
            .min_delay_ms
            .zip(self.max_delay_ms)
            .is_some_and(|(min, max)| min > max)
        {
            return Err(ConfigError::at(
                "retry.min_delay_ms",
                "must not be above `max_delay_ms`",
            ));
        }
        if let Some(attempts) = self.attempts {
            layer = layer.with_max_attempts(attempts.get());
        }
        if let Some(millis) = self.min_delay_ms {
            layer = layer.with_min_delay(Duration::from_millis(millis));
        }
        if let Some(millis) = self.max_delay_ms {
            layer = layer.with_max_delay(Duration::from_millis(millis));
        }
        if let Some(jitter) = self.jitter {
            if !(0.0..=1.0).contains(&jitter) {
                return Err(ConfigError::at(
                    "retry.jitter",
                    "out of range; expected a number from 0 to 1",
                ));
            }
            layer = layer.with_jitter(jitter);
        }
        if let Some(millis) = self.max_wait_ms {
            layer = layer.with_max_wait((millis > 0).then(|| Duration::from_millis(millis)));
        }
        Ok(layer.with_resend_unknown(self.resends_unknown()))
    }

    pub(crate) fn resends_unknown(&self) -> bool {
        self.resend_unknown.unwrap_or(true)
    }
}
