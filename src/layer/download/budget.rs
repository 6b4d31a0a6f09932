//! The memory for the files of all running turns.

use std::sync::{Arc, Mutex};

use futures::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    message::Reply,
    turn::{Turn, WaitingTime},
    util::{debug_fields, lock},
};

/// The bytes of one permit, since a semaphore gives out at most `u32::MAX` at once.
const UNIT: usize = 1024;

/// Bounds the memory that downloaded files hold together. Clones share it.
///
/// Before its download a message reserves the most that its files could take, all at once. It then
/// keeps what they do take until its turn ends. Messages wait for room in the order that they came,
/// and one that needs more than the whole budget runs by itself.
///
/// Each [`DownloadLayer`](super::DownloadLayer) starts with a budget of its own. Give several the same
/// one with [`with_budget`](super::DownloadLayer::with_budget).
#[derive(Clone)]
pub struct DownloadBudget {
    units: u32,
    room: Arc<Semaphore>,
    /// New messages wait here, so that only one of them is ever ahead of a resumed one.
    queue: Arc<tokio::sync::Mutex<()>>,
}

impl DownloadBudget {
    /// A budget of this many bytes.
    pub fn new(bytes: usize) -> Self {
        let most = Semaphore::MAX_PERMITS.min(u32::MAX as usize);
        let units = (bytes / UNIT).clamp(1, most);
        Self {
            units: units as u32,
            room: Arc::new(Semaphore::new(units)),
            queue: Arc::default(),
        }
    }

    /// The bytes that are reserved now.
    pub fn held(&self) -> usize {
        (self.units as usize - self.room.available_permits()) * UNIT
    }

    /// Waits until there is room for `bytes`.
    pub(super) async fn reserve(&self, bytes: usize, turn: &Turn) -> Reservation {
        let mut reservation = Reservation {
            turn: turn.clone(),
            permit: Permit::default(),
        };
        if bytes == 0 {
            return reservation;
        }
        // A layer above may call twice in one turn, which must not wait for its own end.
        if let Some(earlier) = turn.get::<Permit>() {
            earlier.release();
        }
        let _waiting = WaitingTime::start(turn);
        // The last call of a resumed turn has a deadline, and its chat waits for it.
        let _place = match turn.is_resumed() {
            true => None,
            false => Some(self.queue.lock().await),
        };
        let units = bytes.div_ceil(UNIT).min(self.units as usize) as u32;
        // The semaphore is never closed.
        let permit = self.room.clone().acquire_many_owned(units).await.ok();
        reservation.permit = Permit(Arc::new(Mutex::new(permit)));
        turn.insert(reservation.permit.clone());
        reservation
    }
}

#[derive(Clone, Default)]
struct Permit(Arc<Mutex<Option<OwnedSemaphorePermit>>>);

impl Permit {
    fn release(&self) {
        *lock(&self.0) = None;
    }
}

/// The room of one message. Once dropped, it is given back at the end of the turn, or at once if
/// nothing manages that.
pub(super) struct Reservation {
    turn: Turn,
    permit: Permit,
}

impl Reservation {
    pub(super) fn shrink_to(&self, bytes: usize) {
        if let Some(permit) = &mut *lock(&self.permit.0) {
            drop(permit.split(permit.num_permits().saturating_sub(bytes.div_ceil(UNIT))));
        }
    }

    /// Takes room for `bytes` in all, if that is free now.
    pub(super) fn try_grow_to(&self, bytes: usize) -> bool {
        let Some(permit) = &mut *lock(&self.permit.0) else {
            return false;
        };
        let more = bytes.div_ceil(UNIT).saturating_sub(permit.num_permits());
        let room = permit.semaphore().clone();
        let more = room.try_acquire_many_owned(more.try_into().unwrap_or(u32::MAX));
        more.map(|more| permit.merge(more)).is_ok()
    }

    /// Keeps the room for as long as `reply`, or its turn, holds the files.
    pub(super) fn keep_for(self, reply: Reply) -> Reply {
        if self.turn.is_managed() {
            return reply;
        }
        reply.wrap(|events| {
            events.inspect(move |_| {
                let _held = &self;
            })
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let permit = self.permit.clone();
        if self.turn.is_managed() {
            // Added last, so it runs after the hook by which Session stores the files.
            (self.turn).on_end_without_timeout(async move |_| permit.release());
        } else {
            permit.release();
        }
    }
}

debug_fields!(DownloadBudget);
