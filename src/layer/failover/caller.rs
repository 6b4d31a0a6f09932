//! How a form of the layer makes its calls for a [`Search`](super::Search).

use crate::message::{Error, Target};

/// One request and the inner service that it goes to.
pub(crate) trait Caller: Send {
    /// What a call that succeeds gives.
    type Output: Send;

    /// Makes the request on `target`, once the inner service is ready.
    fn call(&mut self, target: Target) -> impl Future<Output = Result<Self::Output, Miss>> + Send;

    /// Gives back any capacity that the inner service's readiness reserved.
    fn release(&mut self);
}

/// A call that failed, and what follows from that.
pub(crate) struct Miss {
    pub(crate) error: Error,
    /// Whether it counts against the target, which then cools as its class says.
    pub(crate) blames_target: bool,
    /// Whether the request may go on to another target.
    pub(crate) may_move_on: bool,
}

impl Miss {
    /// The target failed, and another may be tried.
    pub(crate) fn of_target(error: Error) -> Self {
        Self {
            error,
            blames_target: true,
            may_move_on: true,
        }
    }

    /// No target is to blame, and no other could do better.
    pub(crate) fn fatal(error: Error) -> Self {
        Self {
            error,
            blames_target: false,
            may_move_on: false,
        }
    }
}
