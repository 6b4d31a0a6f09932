use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
};

use http::Request;

/// How many requests in a row must lack a field that no request has had. It is probably mistyped.
const IF_NEVER_FOUND: u32 = 3;
/// The same once a request has had the field. It is higher, since senders also post receipts and pings.
const IF_FOUND_BEFORE: u32 = 100;

/// Warns once when requests keep arriving without the field that a layer needs. Clones share that.
#[derive(Clone)]
pub(crate) struct MissingField(Arc<State>);

#[derive(Default)]
struct State {
    field: String,
    effect: &'static str,
    in_a_row: AtomicU32,
    was_found: AtomicBool,
    has_warned: AtomicBool,
}

impl MissingField {
    pub(crate) fn new(field: String, effect: &'static str) -> Self {
        Self(Arc::new(State {
            field,
            effect,
            ..State::default()
        }))
    }

    pub(crate) fn note<B>(&self, request: &Request<B>, is_found: bool) {
        let state = &*self.0;
        if is_found {
            state.was_found.store(true, Relaxed);
            state.in_a_row.store(0, Relaxed);
            return;
        }
        // A health check or a page carries no event.
        if request.method().is_safe() {
            return;
        }
        let count = state.in_a_row.fetch_add(1, Relaxed).saturating_add(1);
        let enough = match state.was_found.load(Relaxed) {
            true => IF_FOUND_BEFORE,
            false => IF_NEVER_FOUND,
        };
        if count >= enough && !state.has_warned.swap(true, Relaxed) {
            let State { field, effect, .. } = state;
            tracing::warn!("{count} requests in a row came without {field}, so {effect}");
        }
    }
}
