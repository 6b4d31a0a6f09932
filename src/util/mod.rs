//! Building blocks that the layers share, so that none imports another. Yours can use them too.

pub mod admission;
mod backoff;
mod batch;
#[cfg(feature = "transport")]
pub mod body;
#[cfg(feature = "transport")]
pub(crate) mod classify;
mod clock;
mod code_line;
pub(crate) mod config;
mod debug;
mod dedupe_key;
mod duration;
mod escape;
#[cfg(feature = "text")]
mod event_filter;
mod future;
#[cfg(any(feature = "channel", feature = "transcription"))]
mod multipart;
#[cfg(feature = "transport")]
pub(crate) mod net;
pub(crate) mod quotes;
mod secrets;
mod throttle;
mod tickets;
mod wait;
pub(crate) mod whitespace;

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash, RandomState},
    mem,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

#[cfg(feature = "text")]
pub(crate) use self::code_line::{
    Listing, has_drive, is_path_or_pattern, looks_like_code, yaml_entry,
};
#[cfg(feature = "text")]
pub(crate) use self::escape::escape_for;
#[cfg(feature = "text")]
pub use self::event_filter::EventFilter;
#[cfg(feature = "_wraps")]
pub(crate) use self::future::inner_accessors;
#[cfg(any(feature = "channel", feature = "transcription"))]
pub use self::multipart::multipart;
pub use self::{
    backoff::Backoff,
    batch::{Batch, BatchFuture, BatchService},
    clock::WallClock,
    dedupe_key::DedupeKey,
    duration::{Millis, Rounded},
    escape::{escape, fenced, longest_backtick_run},
    future::{call_ready, catch_panic, detach, ready},
    quotes::Quotable,
    secrets::Secrets,
    throttle::LogThrottle,
    tickets::{Ticket, Tickets},
    wait::{release_if_waiting, unless_stopped},
};
pub(crate) use self::{
    debug::debug_fields,
    future::{RunToEnd, boxed_future},
};

/// Locks despite poisoning: a panic in one turn must not fail every later one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the instance that was polled ready, and leaves a clone that holds no reservation.
pub fn take_ready<S: Clone>(service: &mut S) -> S {
    let clone = service.clone();
    mem::replace(service, clone)
}

/// `start + wait`, or a time too far off to matter where that would overflow.
pub fn after(start: Instant, wait: Duration) -> Instant {
    const THIRTY_YEARS: Duration = Duration::from_secs(30 * 365 * 86_400);
    start + wait.min(THIRTY_YEARS)
}

/// The longest start of `text` that has whole characters and at most `max_bytes`.
///
/// ```
/// assert_eq!(tower_reply::util::prefix("café", 4), "caf");
/// ```
pub fn prefix(text: &str, max_bytes: usize) -> &str {
    let mut ends = (0..=max_bytes.min(text.len())).rev();
    ends.find_map(|end| text.get(..end)).unwrap_or_default()
}

/// A number that no other process has, even one that was started in the same way.
pub fn unique() -> u64 {
    RandomState::new().hash_one(0)
}

/// Removes a key, and gives back the memory of a past peak once the map is mostly empty.
pub fn remove_and_shrink<K: Eq + Hash, V>(map: &mut HashMap<K, V>, key: &K) -> Option<V> {
    const ALWAYS_KEPT: usize = 64;
    let removed = map.remove(key);
    if map.capacity() > ALWAYS_KEPT.max(map.len() * 8) {
        map.shrink_to(map.len() * 2);
    }
    removed
}
