//! The `[handoff]` section.

use serde::Serialize;
use serde_json::Value;

use super::ConfigError;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct HandoffSection {}

impl HandoffSection {
    pub(super) fn read(_table: &Value) -> Result<Self, ConfigError> {
        Ok(Self {})
    }
}
