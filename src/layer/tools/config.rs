use serde::{Deserialize, Serialize};

use crate::util::config::{InvalidValue, at_least, require};

/// A turn keeps a checkpoint for each round and each call, and has room for 1,024.
pub(super) const MOST_ROUNDS: usize = 200;
/// They must fit in a turn's checkpoints, beside what the model has written.
pub(super) const MOST_RESULT_BYTES_IN_TURN: usize = 512 << 10;

/// The settings of a [`ToolLayer`](super::ToolLayer).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolsConfig {
    /// How many rounds of calls a turn may run: 10 by default, and 200 at most.
    pub max_rounds: usize,
    /// How many calls of one round run at once: 8 by default.
    pub max_concurrency: usize,
    /// How long one call may take: a minute by default.
    pub timeout_ms: u64,
    /// How much of one result the model gets: 32 KiB by default. It is told of the rest.
    pub max_result_bytes: usize,
    /// How long a call waits for its approval: an hour by default.
    pub approval_timeout_ms: u64,
}

impl Default for ToolsConfig {
    fn default() -> Self {
        Self {
            max_rounds: 10,
            max_concurrency: 8,
            timeout_ms: 60_000,
            max_result_bytes: 32 << 10,
            approval_timeout_ms: 3_600_000,
        }
    }
}

impl ToolsConfig {
    pub(super) fn check(&self) -> Result<(), InvalidValue> {
        let within = |key, value, most| {
            let problem = format!("out of range; expected a whole number from 1 to {most}");
            require((1..=most).contains(&value), key, &problem)
        };
        within("max_rounds", self.max_rounds, MOST_ROUNDS)?;
        at_least("max_concurrency", self.max_concurrency as u64, 1)?;
        at_least("timeout_ms", self.timeout_ms, 1)?;
        let bytes = self.max_result_bytes;
        within("max_result_bytes", bytes, MOST_RESULT_BYTES_IN_TURN)?;
        at_least("approval_timeout_ms", self.approval_timeout_ms, 1)
    }
}
