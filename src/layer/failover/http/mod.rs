//! Failover around an HTTP client.

mod account;
mod api;
mod exchange;
mod layer;
mod llm;
mod model_field;
#[cfg(feature = "proxy")]
pub(crate) mod relay;
mod route;
mod service;
mod settings;

pub use self::{
    api::LlmApi, layer::HttpFailoverLayer, llm::LlmFailoverLayer, service::HttpFailover,
};
