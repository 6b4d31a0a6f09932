//! Holds back the requests of a refused credential. Discord bans an address that keeps sending them.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    message::{SendError, SendErrorKind},
    util::lock,
};

/// Discord tolerates 10,000 refusals in ten minutes. This pause makes 300.
const PAUSE: Duration = Duration::from_secs(2);

/// A circuit breaker for one credential. Clones are the same breaker.
#[derive(Clone, Default)]
pub(super) struct Breaker(Arc<Mutex<Option<Refusal>>>);

struct Refusal {
    reason: String,
    next_trial: Instant,
}

impl Breaker {
    /// Lets a request pass, or repeats the refusal. `true` if the request is a trial, after whose
    /// response the caller must [`reset`](Self::reset).
    pub(super) fn admit(&self) -> Result<bool, SendError> {
        let now = Instant::now();
        match &mut *lock(&self.0) {
            None => Ok(false),
            Some(Refusal { reason, next_trial }) if now < *next_trial => {
                Err(SendError::new(SendErrorKind::BadCredentials, &**reason))
            }
            Some(refusal) => {
                refusal.next_trial = now + PAUSE;
                Ok(true)
            }
        }
    }

    pub(super) fn trip(&self, reason: String) {
        let next_trial = Instant::now() + PAUSE;
        *lock(&self.0) = Some(Refusal { reason, next_trial });
    }

    pub(super) fn reset(&self) {
        *lock(&self.0) = None;
    }

    pub(super) fn reason(&self) -> Option<String> {
        Some(lock(&self.0).as_ref()?.reason.clone())
    }
}
