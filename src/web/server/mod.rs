//! What the layers that go around a handler share.

mod body;
mod burst;
mod caller;
mod found;
mod json;
mod key;
mod missing;
mod service;
mod unadapted;

pub use self::{
    body::ResponseBody,
    burst::{Burst, OrderGuard},
    found::FoundDirectives,
    json::{InvalidPointer, JsonPointer},
    service::{BodyError, Handler},
};
pub(crate) use self::{
    body::{refusal, unavailable, unread},
    burst::{after_first_poll, call_in_order},
    caller::{IDEMPOTENCY_KEY, credentials},
    json::{Children, EACH, TextField, as_id, place_in, replace_body, root},
    key::KeyDigest,
    missing::MissingField,
    service::{Extract, Served, body_limit_builders, http_service, is_success, pass},
    unadapted::{HasKnownText, unadapted},
};
