//! The `[proxy]` section.

use serde::Serialize;
use serde_json::Value;

use super::ConfigError;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ProxySection {}

impl ProxySection {
    pub(super) fn read(_table: &Value) -> Result<Self, ConfigError> {
        Ok(Self {})
    }
}
