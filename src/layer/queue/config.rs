use serde::{Deserialize, Serialize};

use super::{QueueLayer, QueueMode};
use crate::util::config::{InvalidValue, at_least, in_any_case};

/// The settings of a [`QueueLayer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct QueueConfig {
    /// What becomes of a message that arrives during a turn.
    #[serde(deserialize_with = "in_any_case")]
    pub mode: QueueMode,
    /// How many messages may wait in one chat: 20 by default.
    #[serde(alias = "maxDepth")]
    pub max_depth: usize,
    /// How many turns there may be over all chats: 20,000 by default, and at least 1.
    #[serde(alias = "maxTurns")]
    pub max_turns: usize,
}

impl Default for QueueConfig {
    fn default() -> Self {
        Self {
            mode: QueueMode::default(),
            max_depth: 20,
            max_turns: 20_000,
        }
    }
}

impl QueueConfig {
    /// The layer.
    pub fn layer(&self) -> Result<QueueLayer, InvalidValue> {
        at_least("max_turns", self.max_turns as u64, 1)?;
        Ok(QueueLayer::new(self.mode)
            .with_max_depth(self.max_depth)
            .with_max_turns(self.max_turns))
    }
}
