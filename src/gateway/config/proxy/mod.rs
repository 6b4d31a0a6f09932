//! The `[proxy]` section.

mod warnings;

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ConfigError, listen::check_address, reader::read, under};
use crate::{
    budget::Limits,
    config::Secret,
    proxy::{Key, Provider, ProxyBuilder},
};

const LONGEST_ID: usize = 64;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ProxySection {
    /// `None` without the table.
    #[serde(flatten)]
    pub(crate) settings: Option<ProxyConfig>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ProxyConfig {
    pub(crate) listen: String,
    pub(crate) keys: Vec<KeyConfig>,
    pub(crate) max_connections: NonZeroUsize,
    pub(crate) header_timeout_ms: NonZeroU32,
    pub(crate) answer_timeout_ms: NonZeroU64,
    pub(crate) max_body_bytes: NonZeroUsize,
    pub(crate) max_total_body_bytes: NonZeroUsize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct KeyConfig {
    pub(crate) id: String,
    pub(crate) key: Secret,
    pub(crate) budget: Option<Limits>,
}

impl Default for ProxyConfig {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:8082".into(),
            keys: Vec::new(),
            max_connections: const { NonZeroUsize::new(2_000).unwrap() },
            header_timeout_ms: const { NonZeroU32::new(30_000).unwrap() },
            answer_timeout_ms: const {
                NonZeroU64::new(Provider::DEFAULT_ANSWER_TIMEOUT.as_millis() as u64).unwrap()
            },
            max_body_bytes: const { NonZeroUsize::new(ProxyBuilder::DEFAULT_MAX_BODY).unwrap() },
            max_total_body_bytes: const { NonZeroUsize::new(ProxyBuilder::DEFAULT_BODY_MEMORY).unwrap() },
        }
    }
}

impl ProxySection {
    pub(super) fn read(table: &Value) -> Result<Self, ConfigError> {
        let settings = (!table.is_null()).then(|| read(table).and_then(ProxyConfig::checked));
        let settings = settings.transpose().map_err(|error| error.under("proxy"))?;
        Ok(Self { settings })
    }

    pub(crate) fn listen(&self) -> Option<&str> {
        Some(&self.settings.as_ref()?.listen)
    }
}

impl ProxyConfig {
    fn checked(mut self) -> Result<Self, ConfigError> {
        check_address("listen", &mut self.listen)?;
        if self.keys.is_empty() {
            let problem = r#"needs at least one key, as in `[{ id = "app", key = "${APP_KEY}" }]`"#;
            return Err(ConfigError::at("keys", problem));
        }
        for (index, key) in self.keys.iter().enumerate() {
            key.check(&self.keys[..index])
                .map_err(|error| error.under(&format!("keys[{index}]")))?;
        }
        if self.max_total_body_bytes < self.max_body_bytes {
            let error =
                ConfigError::at("max_total_body_bytes", "must be at least `max_body_bytes`");
            return Err(error.with_related("max_body_bytes"));
        }
        Ok(self)
    }
}

impl KeyConfig {
    fn check(&self, earlier: &[Self]) -> Result<(), ConfigError> {
        let (id, key) = (&self.id, self.key.expose());
        // It is written in logs and in metrics.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if id.is_empty() || id.len() > LONGEST_ID || !id.bytes().all(is_plain) {
            let problem = format!("expected 1 to {LONGEST_ID} letters, digits and `-._`");
            return Err(ConfigError::at("id", problem));
        }
        if earlier.iter().any(|other| other.id == *id) {
            return Err(ConfigError::at("id", "another key has the same id"));
        }
        if let Err(error) = Key::new(id.as_str(), key) {
            let problem = format!("{}; `openssl rand -hex 24` makes one", error.problem());
            return Err(ConfigError::at("key", problem));
        }
        if earlier.iter().any(|other| other.key.expose() == key) {
            return Err(ConfigError::at("key", "another id has the same key"));
        }
        let budget = self.budget.as_ref();
        budget
            .map_or(Ok(()), Limits::check)
            .map_err(under("budget"))
    }
}
