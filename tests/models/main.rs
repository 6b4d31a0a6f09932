//! The model side: the HTTP client, the providers and failover.

mod builders;
#[cfg(all(feature = "client", feature = "openai"))]
mod client;
mod concurrency;
mod errors;
mod failover;
#[cfg(all(
    feature = "anthropic",
    feature = "openai",
    feature = "responses",
    feature = "testing"
))]
mod provider;
#[cfg(all(
    feature = "anthropic",
    feature = "client",
    feature = "openai",
    feature = "responses"
))]
mod real_model;
mod support;
mod transcription;
