//! Shows a config as it was resolved.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Config, ConfigError,
    secret::{HIDDEN, KnownSecrets, has_secret_word},
};

impl Config {
    /// The whole config as TOML, with its secrets hidden.
    pub fn to_toml(&self) -> Result<String, ConfigError> {
        let mut channels = BTreeMap::<_, Vec<_>>::new();
        for entry in &self.channels {
            let own = entry.own.as_ref().map(|own| own.to_json()).transpose();
            let (common, own) = (&entry.common, own.map_err(ConfigError::new)?);
            let parts = json!([common, common.access, common.mention, entry.reply, own]);
            channels.entry(entry.kind).or_default().push(joined(parts));
        }
        let sections = [
            ("server", json!(self.server)),
            ("store", joined(json!([self.store, self.inbox]))),
            ("llm", joined(json!([self.failover, self.llm]))),
            ("providers", json!(self.providers)),
            ("inbound", json!(self.inbound)),
            #[cfg(feature = "media")]
            ("media", json!(self.media)),
            #[cfg(feature = "tools")]
            ("tools", json!(self.tools)),
            ("queue", joined(json!([self.queue, self.overflow]))),
            ("session", json!(self.session)),
            ("commands", json!(self.commands)),
            ("reply", json!(self.reply)),
            ("budget", json!(self.budget)),
            #[cfg(feature = "handoff")]
            ("handoff", json!(self.handoff)),
            ("routes", json!(self.routes)),
            #[cfg(feature = "admin")]
            ("admin", json!(self.admin)),
            #[cfg(feature = "proxy")]
            ("proxy", json!(self.proxy)),
            ("channels", json!(channels)),
        ];
        let mut written = Vec::new();
        for (name, mut section) in sections {
            make_printable(&mut section, false, &self.secrets);
            if ![json!(null), json!([]), json!({})].contains(&section) {
                written.push(toml::to_string(&json!({ name: section })).map_err(ConfigError::new)?);
            }
        }
        Ok(written.join("\n"))
    }
}

/// One table with the keys of a list of tables.
fn joined(tables: Value) -> Value {
    let tables = tables.as_array().into_iter().flatten();
    tables
        .filter_map(Value::as_object)
        .flat_map(Clone::clone)
        .collect()
}

/// Hides the secrets that no type marks, and removes what TOML cannot hold: a null, or a huge number.
fn make_printable(value: &mut Value, in_body: bool, secrets: &KnownSecrets) {
    match value {
        // Or it would be read back as a variable.
        Value::String(text) => *text = secrets.hidden_in(text).replace("${", "$${"),
        Value::Number(huge) if !huge.is_f64() && !huge.is_i64() => *value = huge.to_string().into(),
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            for item in items {
                make_printable(item, in_body, secrets);
            }
        }
        Value::Object(table) => {
            table.retain(|_, value| !value.is_null());
            for (key, value) in table {
                // A provider's extra `body` is free-form, so only a field's name can tell.
                if in_body && value.is_string() && has_secret_word(key) {
                    *value = HIDDEN.into();
                }
                make_printable(value, in_body || key == "body", secrets);
            }
        }
        _ => {}
    }
}
