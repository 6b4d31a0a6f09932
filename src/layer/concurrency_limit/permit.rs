use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use super::{
    LOG,
    slots::{Call, Slots},
};
use crate::{
    message::{ErrorClass, LlmError},
    util::{debug_fields, lock},
};

/// How often a waiting call lets the limit grow, in case no call begins or ends.
const GROWTH_CHECK: Duration = Duration::from_secs(5);

/// A call's slot in a [`Limiter`](super::Limiter). Dropping it frees the slot.
#[must_use = "dropping it frees the slot"]
pub struct Permit {
    slots: Arc<Mutex<Slots>>,
    call: Call,
    /// Whether it has a slot, or is queued for one.
    is_active: bool,
}

debug_fields!(Permit);

impl Permit {
    /// One that has no slot yet.
    pub(super) fn new(slots: Arc<Mutex<Slots>>, lane: u64, since: Instant) -> Self {
        let call = lock(&slots).arrive(lane, since);
        Self {
            slots,
            call,
            is_active: false,
        }
    }

    /// Takes a slot, or else a place in the queue, for which it gives what to [wait](Self::wait) on.
    pub(super) fn request(
        &mut self,
        has_alternative: bool,
        max_waiting: usize,
    ) -> Result<Option<oneshot::Receiver<()>>, LlmError> {
        let mut slots = lock(&self.slots);
        let started = if slots.try_start(self.call, Instant::now()) {
            None
        } else if has_alternative && slots.would_be_refused(self.call) {
            return Err(target_is_full());
        } else if slots.waiting >= max_waiting {
            let message = format!("{max_waiting} calls wait for the provider already");
            return Err(no_slot(message));
        } else {
            Some(slots.enqueue(self.call))
        };
        self.is_active = true;
        Ok(started)
    }

    pub(super) async fn wait(&self, mut started: oneshot::Receiver<()>) {
        while timeout(GROWTH_CHECK, &mut started).await.is_err() {
            lock(&self.slots).grow(self.call, Instant::now());
        }
    }

    /// Frees the slot of a call that was one too many, and lowers the limit for at least `pause`.
    /// Gives the number of other calls that run on its key and model.
    pub(super) fn back_off(&mut self, class: ErrorClass, pause: Duration) -> usize {
        let (mut slots, now) = (lock(&self.slots), Instant::now());
        let others = slots.others(self.call);
        let limit = match class {
            ErrorClass::RateLimit => others,
            // The rest of the process needs descriptors too.
            _ => others / 2,
        };
        let was_at_max = slots.shrink(self.call, limit, now + pause);
        slots.stop(self.call, now);
        self.is_active = false;
        drop(slots);
        if was_at_max && others > 0 {
            let cause = match class {
                ErrorClass::RateLimit => "the provider refused one",
                _ => "this process is out of descriptors or memory",
            };
            tracing::warn!(target: LOG, cause, running = others, "making fewer calls at once");
        }
        others
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut slots = lock(&self.slots);
        if self.is_active {
            slots.stop(self.call, Instant::now());
        }
        slots.depart(self.call);
    }
}

/// Sends Failover on to its next target.
pub(super) fn target_is_full() -> LlmError {
    let message = "the provider takes no more calls at once with this key and model";
    LlmError::local(message).with_class(ErrorClass::RateLimit)
}

/// A retry would only join the same line.
pub(super) fn no_slot(message: String) -> LlmError {
    LlmError::local(message).with_should_retry(false)
}
