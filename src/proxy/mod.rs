//! Failover for any OpenAI or Anthropic client.
//!
//! [`Proxy`] is a service that speaks those APIs. A program that has it as its base URL gets the key
//! rotation, cooldowns and fallbacks of a [`FailoverLayer`](crate::FailoverLayer), and shares that
//! layer's health. It serves `POST` at `/v1/chat/completions`, `/v1/responses` and `/v1/messages`, and
//! `GET` at `/v1/models`. A caller needs one of its [`Key`]s.
//!
//! ```
//! use hyper_util::{client::legacy::Client, rt::TokioExecutor};
//! use tower_reply::{
//!     FailoverLayer,
//!     failover::{LlmApi, Profile},
//!     message::ModelRef,
//!     proxy::{Key, Provider, Proxy},
//! };
//!
//! let failover = FailoverLayer::new([Profile::api_key("a", "key-1"), Profile::api_key("b", "key-2")])
//!     .with_model(ModelRef::new("local", "large"))
//!     .with_fallbacks([ModelRef::new("local", "small")]);
//! let proxy = Proxy::builder(failover)
//!     .with_provider("local", Provider::new(LlmApi::openai("http://localhost:8000/v1")?))
//!     .with_key(Key::new("app", "a-long-random-secret")?)
//!     .build(Client::builder(TokioExecutor::new()).build_http())?;
//! let app: axum::Router = axum::Router::new().nest_service("/llm", proxy);
//! # Ok::<_, tower_reply::BoxError>(())
//! ```
//!
//! - `model` is `provider/model`, an alias, or a model of the default provider. If that provider
//!   speaks the other dialect, it is one of the provider that lists it, or else of the first that
//!   speaks the route's. Dialects are not translated, and a fallback in the other one is skipped.
//! - A model is *listed* if the layer, an alias or a [`Provider`] names it. Any other name is passed
//!   on too, but if the provider does not know or allow it, the caller gets that error and no fallback. Its
//!   failures cool no other model.
//! - It fails over until the first output, and never after, so earlier pings are held back. It leaves
//!   retries, and the wait for a `Retry-After`, to the caller's SDK. The exception is a 429 beside other
//!   calls, after which the [`Limiter`](crate::concurrency_limit::Limiter) may repeat the call.
//! - A request may provoke a 403, a 401 for a missing permission, or a 500 that does not say
//!   "overloaded". After those the next target is tried, but nothing cools.
//! - Of a body it changes only `model`, and masks the providers' keys on the way back.
//!
//! A response holds its provider's slot until it is read or dropped, so the server should limit how
//! long a caller may leave one unread.

mod body;
mod builder;
mod call;
mod headers;
mod key;
mod mask;
mod models;
mod observer;
mod provider;
mod refusal;
mod route;
mod service;
mod shared;
mod upstream;
mod usage;

pub use self::{
    body::ProxyBody, builder::ProxyBuilder, key::Key, observer::Observer, provider::Provider,
    service::Proxy,
};

/// The target of the proxy's log events.
const LOG: &str = "tower_reply::proxy";
