use std::sync::{Arc, Mutex, PoisonError};

use crate::store::Erase;

/// All that takes part in erasing a chat, besides the inboxes and the sessions. Clones share it.
#[derive(Clone, Default)]
pub(in crate::gateway) struct Erasers(Arc<Mutex<Vec<Arc<dyn Erase>>>>);

impl Erasers {
    pub(in crate::gateway) fn add(&self, eraser: impl Erase) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.push(Arc::new(eraser));
    }

    pub(super) fn all(&self) -> Vec<Arc<dyn Erase>> {
        (self.0.lock().unwrap_or_else(PoisonError::into_inner)).clone()
    }
}
