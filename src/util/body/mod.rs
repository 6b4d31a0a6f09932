//! Reads the bodies of a server's requests, within limits for each and a [`BodyBudget`] for all.

mod budget;
mod counted;
mod read;

pub use self::{
    budget::{BodyBudget, NoRoom, Reservation},
    counted::CountedBody,
    read::{BodyLimits, ReadError},
};

/// Whether the headers announce a body of server-sent events.
pub fn is_event_stream(headers: &http::HeaderMap) -> bool {
    let value = headers.get(http::header::CONTENT_TYPE);
    let essence = value.and_then(|value| value.to_str().ok()?.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case("text/event-stream"))
}
