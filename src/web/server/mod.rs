//! The layers that go around a handler.

mod body;
mod burst;
mod caller;
mod debounce;
mod dedupe;
mod directive;
mod events;
mod idempotency;
mod json;
mod key;
mod merge;
mod missing;
mod read;
mod service;
mod shape;
mod stored;
mod unadapted;

use std::sync::Arc;

use bytes::Bytes;
use http::Request;

pub use self::{
    body::ResponseBody,
    burst::Burst,
    debounce::{HttpDebounce, HttpDebounceLayer},
    dedupe::{HttpDedupe, HttpDedupeLayer},
    directive::{FoundDirectives, HttpDirectiveLayer, HttpDirectives},
    idempotency::{HttpIdempotency, HttpIdempotencyLayer},
    json::{InvalidPointer, JsonPointer},
    service::{BodyError, Handler},
};

/// Something that the user reads from a request.
type Extract<T> = Arc<dyn Fn(&Request<Bytes>) -> T + Send + Sync>;
