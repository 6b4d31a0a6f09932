use std::sync::{Arc, Mutex};

use crate::util::lock;

/// Carries a value past a layer whose own types have no room for it. Clones share the value.
pub(super) struct Slot<T>(Arc<Mutex<Option<T>>>);

impl<T> Slot<T> {
    pub(super) fn empty() -> Self {
        Self(Arc::default())
    }

    pub(super) fn put(&self, value: T) {
        *lock(&self.0) = Some(value);
    }

    pub(super) fn take(&self) -> Option<T> {
        lock(&self.0).take()
    }
}

impl<T> Clone for Slot<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
