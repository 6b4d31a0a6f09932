//! Retry around an HTTP client.

mod layer;
mod rules;
mod service;

pub use self::{
    layer::{HttpRetryLayer, LlmRetryLayer},
    service::HttpRetry,
};
