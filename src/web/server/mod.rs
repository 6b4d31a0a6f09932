//! What the layers that go around a handler share.

mod body;
mod burst;
mod caller;
mod found;
mod json;
mod key;
mod missing;
mod read;
mod service;
mod unadapted;

pub use self::{
    body::ResponseBody,
    burst::Burst,
    found::FoundDirectives,
    json::{InvalidPointer, JsonPointer},
    service::{BodyError, Handler},
};
pub(crate) use self::{
    body::refusal,
    burst::{Place, after_first_poll, call_in_order},
    caller::{IDEMPOTENCY_KEY, credentials},
    json::{Children, EACH, TextField, as_id, place_in, root},
    key::KeyDigest,
    missing::MissingField,
    read::{BodyLimits, body_limit_builders, replace_body},
    service::{Extract, Served, http_service, is_success, pass},
    unadapted::{HasKnownText, unadapted},
};
