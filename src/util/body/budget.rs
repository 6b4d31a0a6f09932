//! Decides which bodies get memory.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    task::Waker,
    time::Duration,
};

use tokio::time::Instant;

use crate::util::{debug_fields, lock};

/// A body of up to this size may use the quarter of the budget that larger ones may not.
const SMALL: usize = 64 << 10;

/// A large body does not displace one that began more recently than this. Otherwise the bodies of a
/// burst would displace each other, and few would finish.
const GRACE: Duration = Duration::from_secs(1);

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Bounds the memory that the bodies of many requests hold together. Clones share it.
///
/// A body counts as its bytes arrive, until its [`Reservation`] is dropped. Nothing waits for room.
/// When there is none, the oldest body that is waiting for its sender is refused, and failing that the
/// one that asks. Answer those with 503.
///
/// Bodies of over 64 KiB may fill only three quarters, and displace only those that began a second ago
/// or more. One that is larger than that whole share is let in by itself.
///
/// ```
/// use tower_reply::{DedupeLayer, DirectiveLayer, util::body::BodyBudget};
///
/// let budget = BodyBudget::new(16 << 20);
/// let dedupe = DedupeLayer::default().for_json("/id").with_body_budget(budget.clone());
/// let directives = DirectiveLayer::default().for_json("/text").with_body_budget(budget);
/// ```
#[derive(Clone)]
pub struct BodyBudget {
    bytes: usize,
    state: Arc<Mutex<State>>,
}

/// A body was refused, to keep a [`BodyBudget`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("there is no room for the request body now")]
#[non_exhaustive]
pub struct NoRoom;

/// One body's part of a [`BodyBudget`]. Keep it for as long as the body's bytes.
#[derive(Clone)]
#[must_use = "dropping it gives the room back"]
pub struct Reservation(Arc<Registration>);

struct Registration {
    id: u64,
    budget: BodyBudget,
}

#[derive(Default)]
struct State {
    next_id: u64,
    /// A body that was refused is not in here.
    bodies: BTreeMap<u64, Entry>,
    /// Those that hold memory while they wait for their senders, oldest first.
    waiting: BTreeMap<u64, Waker>,
    held: usize,
    held_by_large: usize,
    refused: u64,
    warned_at: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Entry {
    bytes: usize,
    is_large: bool,
    began: Instant,
}

const DEFAULT_BYTES: usize = 64 << 20;

/// 64 MiB.
impl Default for BodyBudget {
    fn default() -> Self {
        Self::new(DEFAULT_BYTES)
    }
}

impl BodyBudget {
    /// A budget of this many bytes.
    pub fn new(bytes: usize) -> Self {
        let state = Arc::default();
        Self { bytes, state }
    }

    /// The bytes that count against it now.
    pub fn held(&self) -> usize {
        lock(&self.state).held
    }

    /// How many bodies it has refused.
    pub fn refused(&self) -> u64 {
        lock(&self.state).refused
    }

    /// Starts to count a body that says it has at least `declared` bytes.
    pub(super) fn register(&self, declared: u64) -> Reservation {
        let entry = Entry {
            bytes: 0,
            is_large: declared > SMALL as u64,
            began: Instant::now(),
        };
        let mut state = lock(&self.state);
        let id = state.next_id;
        state.next_id += 1;
        state.bodies.insert(id, entry);
        let budget = self.clone();
        Reservation(Arc::new(Registration { id, budget }))
    }
}

impl Reservation {
    /// Whether the body was refused.
    pub fn is_refused(&self) -> bool {
        !lock(&self.0.budget.state).bodies.contains_key(&self.0.id)
    }

    /// Counts bytes that have arrived.
    pub(super) fn grow(&self, bytes: usize) -> Result<(), NoRoom> {
        let Registration { id, budget } = &*self.0;
        let large_share = budget.bytes - budget.bytes / 4;
        let mut state = lock(&budget.state);
        let mut entry = state.remove(*id).ok_or(NoRoom)?;
        entry.bytes = entry.bytes.saturating_add(bytes);
        entry.is_large |= entry.bytes > SMALL;
        entry.bytes = entry.bytes.min(large_share);

        let mut displaced = Vec::new();
        let fits = loop {
            let is_share_full = entry.is_large && entry.bytes > large_share - state.held_by_large;
            if !is_share_full && entry.bytes <= budget.bytes - state.held {
                break true;
            }
            let gives_way = |other: &Entry| {
                (other.is_large || !is_share_full)
                    && (!entry.is_large || other.began.elapsed() >= GRACE)
            };
            match state.displace(gives_way) {
                Some(waker) => displaced.push(waker),
                None => break false,
            }
        };
        if fits {
            state.insert(*id, entry);
        }
        let warning = state.count_refusals(displaced.len() + usize::from(!fits));
        drop(state);
        displaced.into_iter().for_each(Waker::wake);
        if let Some(so_far) = warning {
            let bytes = budget.bytes;
            tracing::warn!(
                so_far,
                bytes,
                "refusing request bodies, since their memory is full"
            );
        }
        fits.then_some(()).ok_or(NoRoom)
    }

    /// Notes that the body waits for its sender. `waker` is woken if it is displaced.
    pub(super) fn wait(&self, waker: &Waker) -> Result<(), NoRoom> {
        let mut state = lock(&self.0.budget.state);
        if state.bodies.get(&self.0.id).ok_or(NoRoom)?.bytes > 0 {
            state.waiting.insert(self.0.id, waker.clone());
        }
        Ok(())
    }

    /// Notes that no more of the body is awaited, so it can no longer be displaced.
    pub(super) fn finish(&self) -> Result<(), NoRoom> {
        let mut state = lock(&self.0.budget.state);
        state.waiting.remove(&self.0.id);
        state.bodies.get(&self.0.id).map(drop).ok_or(NoRoom)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&self.budget.state).remove(self.id);
    }
}

impl State {
    fn insert(&mut self, id: u64, entry: Entry) {
        self.held += entry.bytes;
        self.held_by_large += if entry.is_large { entry.bytes } else { 0 };
        self.bodies.insert(id, entry);
    }

    fn remove(&mut self, id: u64) -> Option<Entry> {
        self.waiting.remove(&id);
        let entry = self.bodies.remove(&id)?;
        self.held -= entry.bytes;
        self.held_by_large -= if entry.is_large { entry.bytes } else { 0 };
        Some(entry)
    }

    /// Refuses the oldest waiting body that `gives_way`.
    fn displace(&mut self, gives_way: impl Fn(&Entry) -> bool) -> Option<Waker> {
        let mut waiting = self.waiting.keys();
        let id = *waiting.find(|id| self.bodies.get(id).is_some_and(&gives_way))?;
        let waker = self.waiting.remove(&id);
        self.remove(id);
        waker
    }

    /// Gives the total if a warning is due.
    fn count_refusals(&mut self, count: usize) -> Option<u64> {
        self.refused += count as u64;
        let is_recent = |at: Instant| at.elapsed() < WARNING_INTERVAL;
        if count == 0 || self.warned_at.is_some_and(is_recent) {
            return None;
        }
        self.warned_at = Some(Instant::now());
        Some(self.refused)
    }
}

debug_fields!(BodyBudget, bytes);
debug_fields!(Reservation);
