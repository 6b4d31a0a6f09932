//! What the providers share: everything but the shapes of their requests and events.

mod call;
mod content;
mod conversation;
mod dialect;
mod endpoint;
mod files;
mod heal;
mod image_size;
mod images;
#[cfg(feature = "_vendor")]
mod models;
#[cfg(any(feature = "openai", feature = "responses"))]
mod openai_like;
mod output;
mod provider;
mod reader;
mod request;
mod span;
mod think;
mod tools;
mod url;
mod usage;
#[cfg(feature = "_vendor")]
mod vendor;

#[cfg(any(feature = "openai", feature = "responses"))]
pub(super) use self::openai_like::{effort, labelled_output, read_usage, user_turn, with_id};
pub use self::provider::{Api, Provider};
pub(super) use self::{
    call::Call,
    content::Image,
    dialect::Dialect,
    output::{Decode, DecodeError, Output},
    request::{Encoded, Limits, object},
};
#[cfg(feature = "_vendor")]
pub(super) use self::{
    content::pdf_base64,
    models::{Family, Quirk},
    tools::CallIds,
    vendor::{MISSING_IMAGE, finish_reason, nearest_level},
};
#[cfg(feature = "anthropic")]
pub(super) use self::{conversation::OPENING, models::EFFORTS};
