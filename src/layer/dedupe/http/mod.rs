//! Dedupe around an HTTP handler.

mod events;
mod idempotency;
mod layer;
mod stored;

pub use self::{
    idempotency::{HttpIdempotency, HttpIdempotencyLayer},
    layer::{HttpDedupe, HttpDedupeLayer},
};
