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

#[cfg(feature = "budget")]
#[doc(no_inline)]
pub use crate::budget::BudgetConfig;
#[cfg(feature = "handoff")]
#[doc(no_inline)]
pub use crate::handoff::HandoffConfig;
#[cfg(feature = "media")]
#[doc(no_inline)]
pub use crate::media::MediaConfig;
#[cfg(feature = "tools")]
#[doc(no_inline)]
pub use crate::tools::ToolsConfig;
pub use crate::util::config::*;
#[cfg(feature = "stack")]
#[doc(no_inline)]
pub use crate::{
    access::AccessConfig,
    chunk::ChunkConfig,
    command::CommandsConfig,
    debounce::DebounceConfig,
    dedupe::DedupeConfig,
    deliver::DeliverConfig,
    directive::DirectiveConfig,
    download::DownloadConfig,
    failover::FailoverConfig,
    human_delay::{HumanDelayConfig, HumanDelayMode},
    inbox::InboxConfig,
    mention::MentionConfig,
    queue::QueueConfig,
    rate_limit::{RateConfig, RateLimitConfig},
    retry::RetryConfig,
    session::{EnvelopeConfig, SessionConfig},
};
