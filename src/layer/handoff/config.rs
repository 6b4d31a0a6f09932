use serde::{Deserialize, Serialize};

use crate::util::config::{InvalidValue, at_least, require};

/// More would fill the staff chat with one guest's past.
const MOST_RECENT: usize = 20;

/// The settings of a [`HandoffLayer`](super::HandoffLayer).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HandoffConfig {
    /// The bot takes a chat back this long after the pause, or after the staff's last answer: a day
    /// by default.
    pub resume_after_ms: u64,
    /// How many earlier messages the staff get: 6 by default, and 20 at most.
    pub recent_messages: usize,
    /// How many messages and files of a guest are relayed while staff do not answer: 30 by default.
    pub max_unanswered: u32,
    /// How many chats all guests together may hand over in an hour: 100 by default.
    pub max_per_hour: u32,
    /// How many bytes of one message's files are passed on: 10 MiB by default.
    pub max_file_bytes: usize,
}

impl Default for HandoffConfig {
    fn default() -> Self {
        Self {
            resume_after_ms: 86_400_000,
            recent_messages: 6,
            max_unanswered: 30,
            max_per_hour: 100,
            max_file_bytes: 10 << 20,
        }
    }
}

impl HandoffConfig {
    /// Fails on a value that is out of range.
    pub fn check(&self) -> Result<(), InvalidValue> {
        at_least("resume_after_ms", self.resume_after_ms, 1)?;
        let problem = format!("out of range; expected a whole number from 0 to {MOST_RECENT}");
        let is_in_range = self.recent_messages <= MOST_RECENT;
        require(is_in_range, "recent_messages", &problem)?;
        at_least("max_unanswered", self.max_unanswered.into(), 1)?;
        at_least("max_per_hour", self.max_per_hour.into(), 1)
    }
}
