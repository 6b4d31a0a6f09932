//! The `[budget]` section.

use serde::Serialize;
use serde_json::Value;

use super::{ConfigError, reader::read, under};
use crate::{budget::Limits, config::BudgetConfig};

const GUEST_TURNS_PER_MINUTE: u64 = 60;
const GUEST_TOKENS_PER_DAY: u64 = 2_000_000;

/// It always prints its `sender` table, so that an empty section is not read back as an absent one.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct BudgetSection(pub(crate) BudgetConfig);

impl BudgetSection {
    /// Without the section each guest has a budget, and nobody else.
    pub(super) fn read(table: &Value) -> Result<Self, ConfigError> {
        let mut config: BudgetConfig = read(table).map_err(|error| error.under("budget"))?;
        if table.is_null() {
            config.guest = Limits::new()
                .with_turns_per_minute(GUEST_TURNS_PER_MINUTE)
                .with_tokens_per_day(GUEST_TOKENS_PER_DAY);
        }
        _ = config.layer().map_err(under("budget"))?;
        Ok(Self(config))
    }
}
