//! The layers' settings as serde types, to embed in a config of your own.
//!
//! Every key is optional, and may be in snake or camel case; a mode's name may be in any case. An
//! unknown key is refused. Each type has a method that gives its layer, or an [`InvalidValue`] that
//! names the key.
//!
//! ```
//! use tower_reply::{PerRequestRetryLayer, config::{DebounceConfig, RetryConfig}};
//!
//! #[derive(Default, serde::Deserialize)]
//! #[serde(default)]
//! struct Settings {
//!     port: u16,
//!     debounce: DebounceConfig,
//!     retry: RetryConfig,
//! }
//!
//! let settings: Settings = serde_json::from_str(
//!     r#"{ "debounce": { "window_ms": 800 }, "retry": { "attempts": 5, "minDelayMs": 200 } }"#,
//! )?;
//! let debounce = settings.debounce.layer()?;
//! let retry = settings.retry.apply(PerRequestRetryLayer::telegram())?;
//! # Ok::<_, tower_reply::BoxError>(())
//! ```
//!
//! To make one in code, start from its default and set fields.

mod access;
mod admit;
mod answer;
mod mode;
mod pace;
mod reply;

pub use self::{
    access::{AccessConfig, MentionConfig},
    admit::{DebounceConfig, DedupeConfig, DirectiveConfig, InboxConfig, QueueConfig},
    answer::{CommandsConfig, EnvelopeConfig, SessionConfig},
    pace::{RateConfig, RateLimitConfig, RetryConfig},
    reply::{ChunkConfig, DeliverConfig, HumanDelayConfig, HumanDelayMode},
};
#[doc(no_inline)]
pub use crate::failover::FailoverConfig;

const DAY_MS: u64 = 86_400_000;

/// A value that its layer cannot work with. It names the key, and never quotes the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct InvalidValue {
    key: String,
    problem: String,
}

impl InvalidValue {
    fn new(key: impl Into<String>, problem: impl ToString) -> Self {
        Self {
            key: key.into(),
            problem: problem.to_string(),
        }
    }

    /// The key in snake case, as a path within its config: `per_chat.every_ms`, `owners[2]`.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What is wrong with the value.
    pub fn problem(&self) -> &str {
        &self.problem
    }
}

fn require(holds: bool, key: &str, problem: &str) -> Result<(), InvalidValue> {
    if holds {
        Ok(())
    } else {
        Err(InvalidValue::new(key, problem))
    }
}

fn at_least(key: &str, value: u64, least: u64) -> Result<(), InvalidValue> {
    let problem = format!("out of range; expected a whole number of {least} or more");
    require(value >= least, key, &problem)
}

/// A config has no `None` in TOML, so it spells "no limit" as zero.
fn unless_zero(millis: u64) -> Option<std::time::Duration> {
    (millis > 0).then(|| std::time::Duration::from_millis(millis))
}
