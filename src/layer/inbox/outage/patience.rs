//! Decides whether a run that the model has failed is tried again.

use std::sync::{Arc, OnceLock};

use tokio::time::Instant;

use super::{blame::Blame, tracker::FailingModel};
use crate::message::{ErrorClass, LlmError};

/// Which failures of the model one run is tried again after.
pub(crate) enum Patience {
    /// Any that may pass.
    Any,
    /// The message has failed before, so another failure may be its own fault.
    UnlessOwnFault(Box<Suspect>),
    /// The message has waited long enough.
    None,
}

pub(crate) struct Suspect {
    blame: Blame,
    model: Arc<FailingModel>,
    /// Taken at the failure, and kept: Deliver and the scheduler must act on the same one.
    is_own_fault: OnceLock<bool>,
}

impl Patience {
    pub(super) fn unless_own_fault(blame: Blame, model: Arc<FailingModel>) -> Self {
        Self::UnlessOwnFault(Box::new(Suspect {
            blame,
            model,
            is_own_fault: OnceLock::new(),
        }))
    }

    pub(crate) fn allows(&self, error: &LlmError) -> bool {
        let is_own_fault = |it: &Suspect| {
            let judge = || it.blame.is_own_fault(it.model.results(), Instant::now());
            *it.is_own_fault.get_or_init(judge)
        };
        error.is_transient()
            && match self {
                Self::Any => true,
                Self::UnlessOwnFault(suspect) => is_throttling(error) || !is_own_fault(suspect),
                Self::None => false,
            }
    }

    /// Whether a failure was found to be the message's own fault.
    pub(crate) fn has_blamed(&self) -> bool {
        matches!(self, Self::UnlessOwnFault(it) if it.is_own_fault.get() == Some(&true))
    }
}

/// Whether the provider or this process had no room. That hits any message, while others get through.
pub(super) fn is_throttling(error: &LlmError) -> bool {
    error.class() == ErrorClass::RateLimit || error.is_local()
}
