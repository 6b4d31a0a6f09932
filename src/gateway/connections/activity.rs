//! Whether a connection is working, or waits for its client.

use std::{
    cell::LazyCell,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

/// Each time that this many bytes of a body or an answer have moved, the wait starts anew. So a
/// transfer does not count as idle, and a trickle does.
const PROGRESS_BYTES: usize = 16 << 10;

/// What one connection is doing. Clones share it.
#[derive(Clone)]
pub(super) struct Activity(Arc<Mutex<State>>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// Before a request's head is whole, or after its answer.
    Idle,
    Handling,
    /// The route is still producing the body of its response.
    Responding,
}

struct State {
    phase: Phase,
    awaits_body: bool,
    is_write_blocked: bool,
    /// The bytes moved since the wait started anew.
    moved: usize,
    /// The time spent waiting since then, without the present wait.
    waited: Duration,
    waiting_since: Option<Instant>,
}

impl Activity {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            phase: Phase::Idle,
            awaits_body: false,
            is_write_blocked: false,
            moved: 0,
            waited: Duration::ZERO,
            waiting_since: Some(Instant::now()),
        })))
    }

    /// How long the client has kept it waiting, or `None` while it works.
    pub(super) fn idle_time(&self, now: Instant) -> Option<Duration> {
        let state = self.lock();
        Some(state.waited + now.saturating_duration_since(state.waiting_since?))
    }

    pub(super) fn enter(&self, phase: Phase) {
        self.update(|state| {
            state.phase = phase;
            state.awaits_body = false;
            state.restart();
        });
    }

    /// Notes a read of the request's body: its bytes, or `None` if it has to wait.
    pub(super) fn read(&self, bytes: Option<usize>) {
        self.update(|state| {
            state.awaits_body = bytes.is_none();
            state.advance(bytes.unwrap_or(0));
        });
    }

    /// Notes a write to the socket: its bytes, or `None` if it has to wait.
    pub(super) fn wrote(&self, bytes: Option<usize>) {
        self.update(|state| {
            state.is_write_blocked = bytes.is_none();
            state.advance(bytes.unwrap_or(0));
        });
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        // Most changes come while it works, and need no clock.
        let (mut state, now) = (self.lock(), LazyCell::new(Instant::now));
        if let Some(since) = state.waiting_since {
            state.waited += now.saturating_duration_since(since);
        }
        change(&mut state);
        let is_waiting = match state.phase {
            Phase::Idle => true,
            Phase::Handling => state.awaits_body,
            Phase::Responding => state.is_write_blocked,
        };
        state.waiting_since = is_waiting.then(|| *now);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn advance(&mut self, bytes: usize) {
        self.moved += bytes;
        if self.moved >= PROGRESS_BYTES {
            self.restart();
        }
    }

    fn restart(&mut self) {
        (self.moved, self.waited) = (0, Duration::ZERO);
    }
}
