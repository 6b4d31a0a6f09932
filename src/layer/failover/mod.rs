//! Keeps answering when a key, an account or a model fails.
//!
//! [`FailoverLayer`] sends each prompt to one *target* after another, a target being a model and
//! one of its provider's [`Profile`]s. A target that fails cools down, so that later prompts go
//! elsewhere first. A bad prompt cools nothing, and a busy model cools a profile for that
//! model alone, so neither can lock a key out.
//!
//! Use it when you have more than one key or model. It goes below Session and any tool loop, and
//! above Retry, which repeats a call on one target where this layer changes the target. It has one
//! inner service, and names the target on the prompt.
//! [`for_custom`](FailoverLayer::for_custom) takes a request type of your own, and
//! [`for_bearer`](FailoverLayer::for_bearer) and [`for_llm`](FailoverLayer::for_llm) wrap an HTTP
//! client. A call during which an [effect](crate::Turn::mark_effect) was marked is never made again.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::Error> {
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_reply::{
//!     Prompt, Reply,
//!     failover::{FailoverLayer, Profile, ProfileState},
//!     message::{ErrorClass, LlmError},
//! };
//!
//! let failover = FailoverLayer::new([Profile::api_key("old", "key-1"), Profile::api_key("new", "key-2")]);
//! let health = failover.handle();
//!
//! let llm = ServiceBuilder::new().layer(failover).service_fn(|prompt: Prompt| async move {
//!     match prompt.target().map(|target| target.credential().expose()) {
//!         Some("key-2") => Ok(Reply::text("Hello")),
//!         _ => Err(LlmError::new(ErrorClass::Auth, "unknown key")),
//!     }
//! });
//!
//! assert_eq!(llm.oneshot(Prompt::user("hi")).await?.into_text().await?, "Hello");
//! assert_eq!(health.snapshot()[0].state, ProfileState::Cooling);
//! # Ok(()) }
//! ```
#![doc = include_str!("details.md")]

mod caller;
mod caution;
mod clock;
mod config;
mod custom;
mod error;
mod failure;
mod format;
mod handle;
mod health;
#[cfg(feature = "http")]
mod http;
mod layer;
mod oauth;
mod pick;
mod plan;
mod pool;
mod profile;
mod prompt;
mod reference;
mod search;
mod service;
mod shared;
mod store;
mod stream;

#[cfg(feature = "proxy")]
pub(crate) use self::http::relay;
#[cfg(feature = "http")]
pub use self::http::{HttpFailover, HttpFailoverLayer, LlmApi, LlmFailoverLayer};
#[cfg(feature = "oauth")]
pub use self::oauth::{InvalidEndpoint, TokenEndpoint, TokenFuture};
pub use self::{
    config::{FailoverConfig, Scope},
    custom::{CustomFailover, CustomFailoverLayer, CustomFuture},
    error::Exhausted,
    handle::{CooldownStatus, FailoverHandle, ProfileState, ProfileStatus},
    layer::FailoverLayer,
    oauth::{Grant, InvalidGrant, OAuth, RefreshToken},
    profile::Profile,
    reference::ProfileRef,
    service::{Failover, ResponseFuture},
    store::{HealthRecord, HealthStore, MemoryHealthStore},
};

/// The target of this layer's log events.
const LOG: &str = "tower_reply::failover";

#[cfg(all(doctest, feature = "cli"))]
#[doc = include_str!("../../../docs/failover.md")]
struct Manual;
