//! Shows a config as it was resolved.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{Config, ConfigError, secret::HIDDEN};

/// A provider's extra `body` is free-form, so only a field's name can tell that it is a secret.
const SECRET_WORDS: [&str; 5] = ["key", "token", "secret", "password", "auth"];

impl Config {
    /// The whole config as TOML, with its secrets hidden.
    pub fn to_toml(&self) -> Result<String, ConfigError> {
        let mut channels = BTreeMap::<_, Vec<_>>::new();
        for entry in &self.channels {
            channels.entry(entry.kind).or_default().push(joined([
                table(&entry.common)?,
                table(&entry.common.access)?,
                table(&entry.common.mention)?,
                table(&entry.reply)?,
                table(&entry.own_keys()?)?,
            ]));
        }
        let sections = [
            ("server", table(&self.server)?),
            ("store", joined([table(&self.store)?, table(&self.inbox)?])),
            ("llm", joined([table(&self.failover)?, table(&self.llm)?])),
            ("providers", table(&self.providers)?),
            ("inbound", table(&self.inbound)?),
            (
                "queue",
                joined([table(&self.queue)?, table(&self.overflow)?]),
            ),
            ("session", table(&self.session)?),
            ("commands", table(&self.commands)?),
            ("reply", table(&self.reply)?),
            ("channels", table(&channels)?),
        ];
        let written = sections
            .into_iter()
            .filter(|(_, section)| !section.is_empty())
            .map(|section| toml::to_string(&BTreeMap::from([section])).map_err(ConfigError::new));
        Ok(written.collect::<Result<Vec<_>, _>>()?.join("\n"))
    }
}

fn joined<const N: usize>(tables: [toml::Table; N]) -> toml::Table {
    tables.into_iter().flatten().collect()
}

/// Goes by way of JSON, since a config may hold what TOML cannot: a null, or a huge number.
fn table(section: &impl Serialize) -> Result<toml::Table, ConfigError> {
    let section = serde_json::to_value(section).map_err(ConfigError::new)?;
    match to_toml(section, false) {
        Some(toml::Value::Table(table)) => Ok(table),
        _ => Ok(toml::Table::new()),
    }
}

fn to_toml(value: Value, in_body: bool) -> Option<toml::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => flag.into(),
        Value::String(text) => text.into(),
        Value::Number(number) if number.is_f64() => number.as_f64()?.into(),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| number.to_string().into(), toml::Value::from),
        Value::Array(items) => {
            let items = items.into_iter().filter_map(|item| to_toml(item, in_body));
            toml::Value::Array(items.collect())
        }
        Value::Object(table) => {
            let entry = |(key, value): (String, Value)| {
                let is_named = |word: &&str| key.to_lowercase().contains(word);
                let value = if in_body && value.is_string() && SECRET_WORDS.iter().any(is_named) {
                    HIDDEN.into()
                } else {
                    to_toml(value, in_body || key == "body")?
                };
                Some((key, value))
            };
            toml::Value::Table(table.into_iter().filter_map(entry).collect())
        }
    })
}
