use serde::{Deserialize, Serialize};

use super::{BudgetLayer, Limits};
use crate::util::config::InvalidValue;

/// The settings of a [`BudgetLayer`]. By default nothing is limited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BudgetConfig {
    /// For each sender but an owner, in all their chats on one platform.
    pub sender: Limits,
    /// For each guest. What it leaves open comes from `sender`.
    #[serde(skip_serializing_if = "Limits::is_unlimited")]
    pub guest: Limits,
    /// For each chat. An owner's turns do not count.
    #[serde(skip_serializing_if = "Limits::is_unlimited")]
    pub chat: Limits,
    /// For everybody together, owners too.
    #[serde(skip_serializing_if = "Limits::is_unlimited")]
    pub total: Limits,
}

impl BudgetConfig {
    /// The layer, with its counters in memory.
    pub fn layer(&self) -> Result<BudgetLayer, InvalidValue> {
        for (key, limits) in self.tables() {
            limits.check().map_err(|error| error.under(key))?;
        }
        Ok(BudgetLayer::new()
            .with_sender(self.sender)
            .with_guest(self.guest)
            .with_chat(self.chat)
            .with_total(self.total))
    }

    /// Each table of limits, with its key.
    pub fn tables(&self) -> [(&'static str, Limits); 4] {
        [
            ("sender", self.sender),
            ("guest", self.guest),
            ("chat", self.chat),
            ("total", self.total),
        ]
    }
}
