//! The `[budget]` section.

use serde::Serialize;
use serde_json::Value;

use super::{ConfigError, reader::read, under};
use crate::{
    budget::Limits,
    config::{AccessConfig, BudgetConfig},
};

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

    /// Whoever sets one limit may not know that it replaces the default's limit for a day.
    pub(super) fn warning<'a>(
        &self,
        channels: impl Iterator<Item = &'a AccessConfig>,
    ) -> Option<ConfigError> {
        let mut allowed = channels.flat_map(|access| &access.allow_from);
        let has_guests = allowed.any(|id| id.trim() == "*");
        let tables = self.0.tables().map(|(_, limits)| limits);
        let is_off = tables.iter().all(Limits::is_unlimited);
        let is_daily = |it: &Limits| it.tokens_per_day.is_some() || it.dollars_per_day.is_some();
        (has_guests && !is_off && !tables.iter().any(is_daily)).then(|| {
            let problem = format!(
                "`*` admits guests, and this section replaces their default budget with no limit \
                 for a day; add `guest.tokens_per_day = {GUEST_TOKENS_PER_DAY}` to keep it"
            );
            ConfigError::at("budget", problem)
        })
    }
}
