use serde::{Deserialize, Serialize};

use super::Limits;

/// The settings of a [`BudgetLayer`](super::BudgetLayer). By default nothing is limited.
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
