//! What every caller of an HTTP server needs, be it a layer, a provider or a channel.
//!
//! [`transport`](crate::transport) exports the public part.

mod auth;
mod boxed;
mod error;
mod retry_after;
mod service;
mod setting;
mod transport;

#[cfg(feature = "_llm")]
pub(crate) use self::transport::Body;
pub(crate) use self::transport::Transport;
pub use self::{
    auth::AuthScheme,
    boxed::{BoxHttp, BoxHttpBody},
    error::{TransportError, TransportErrorKind},
    retry_after::retry_after,
    service::HttpService,
    setting::InvalidSetting,
};
pub(crate) use self::{retry_after::seconds, setting::BaseUrl};
