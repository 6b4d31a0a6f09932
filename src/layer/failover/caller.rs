//! How a form of the layer makes its calls for a [`Search`](super::Search).

use std::time::Duration;

use crate::message::{Error, Target};

/// One request and the inner service that it goes to.
pub(super) trait Caller: Send {
    /// What a call that succeeds gives.
    type Output: Send;

    /// Makes the request on `target`, once the inner service is ready.
    fn call(
        &mut self,
        target: Target,
    ) -> impl Future<Output = Result<Self::Output, CallError>> + Send;

    /// Gives back any capacity that the inner service's readiness reserved.
    fn release(&mut self);

    /// Called when a call has failed, or the request has to wait for a target.
    fn report_trouble(&self) {}

    /// How long the request has been queued below this layer, over all its calls.
    fn waited(&self) -> Duration {
        Duration::ZERO
    }
}

/// A failed call, and what failover should do about it.
pub(super) struct CallError {
    pub(super) error: Error,
    /// Whether it counts against the target, which then cools as its class says.
    pub(super) blames_target: bool,
    /// Whether the request may go on to another target.
    pub(super) may_try_next: bool,
}

impl CallError {
    /// The target failed, and another may be tried.
    pub(super) fn of_target(error: Error) -> Self {
        Self {
            error,
            blames_target: true,
            may_try_next: true,
        }
    }

    /// No target is to blame, and no other could do better.
    pub(super) fn fatal(error: Error) -> Self {
        Self {
            error,
            blames_target: false,
            may_try_next: false,
        }
    }
}
