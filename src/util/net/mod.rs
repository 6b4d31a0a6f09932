//! What every caller of an HTTP server needs, be it a layer, a provider or a channel.
//!
//! [`transport`](crate::transport) exports the public part.

mod auth;
mod boxed;
mod error;
mod exhaustion;
mod retry_after;
mod service;
mod setting;
mod transport;

pub use self::{
    auth::AuthScheme,
    boxed::{BoxHttp, BoxHttpBody},
    error::{TransportError, TransportErrorKind},
    retry_after::{retry_after, seconds},
    service::HttpService,
    setting::{BaseUrl, InvalidSetting},
    transport::{Body, Transport, read_body},
};
