use std::sync::{Arc, Mutex};

use crate::util::lock;

/// Whether a receiver is in touch with its platform. Clones are the same gauge.
#[derive(Clone, Debug, Default)]
pub struct Health(Arc<Mutex<Option<String>>>);

impl Health {
    /// Why the receiver is down, or `None` while it is up.
    pub fn problem(&self) -> Option<String> {
        lock(&self.0).clone()
    }

    /// Records that the receiver works.
    pub fn set_up(&self) {
        *lock(&self.0) = None;
    }

    /// Records why it does not.
    pub fn set_down(&self, problem: impl Into<String>) {
        *lock(&self.0) = Some(problem.into());
    }
}
