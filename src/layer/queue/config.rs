use std::fmt;

use serde::{Deserialize, Serialize};

use crate::util::config::in_any_case;

/// The settings of a [`QueueLayer`](super::QueueLayer).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

/// What becomes of a message that arrives during a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum QueueMode {
    /// One sender's messages become one next turn.
    #[default]
    Collect,
    /// Each gets a turn of its own.
    Followup,
    /// It stops the running answer, if its sender could do so with `/stop`, and is collected. A
    /// command is not interrupted.
    Interrupt,
}

impl fmt::Display for QueueMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Collect => "collect",
            Self::Followup => "followup",
            Self::Interrupt => "interrupt",
        })
    }
}
