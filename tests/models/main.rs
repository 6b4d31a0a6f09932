//! The model side: the HTTP client, the providers and failover.

#[cfg(all(feature = "client", feature = "openai"))]
mod client;
mod failover;
#[cfg(all(feature = "anthropic", feature = "openai"))]
mod provider;
#[cfg(all(feature = "anthropic", feature = "client", feature = "openai"))]
mod real_model;
mod support;
