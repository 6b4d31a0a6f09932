use std::sync::{Arc, Mutex, PoisonError};

use crate::{gateway::storage::Storage, store::Erase};

/// All that takes part in erasing a chat, besides the inboxes and the sessions. Clones share it.
#[derive(Clone, Default)]
pub(in crate::gateway) struct Erasers(Arc<Mutex<Vec<Arc<dyn Erase>>>>);

impl Erasers {
    /// With those for what our layers keep in `storage`, also if the config has turned them off since.
    #[cfg_attr(
        not(any(feature = "group-context", feature = "media", feature = "tools")),
        expect(unused_variables)
    )]
    pub(in crate::gateway) fn new(storage: Option<&Storage>) -> Self {
        let erasers = Self::default();
        #[cfg(feature = "group-context")]
        if let Some(storage) = storage.cloned() {
            erasers.add(crate::GroupContextLayer::new(0).with_store(storage));
        }
        #[cfg(feature = "media")]
        if let Some(storage) = storage.cloned() {
            erasers.add(crate::MediaLayer::default().with_store(storage));
        }
        #[cfg(feature = "tools")]
        if let Some(storage) = storage.cloned() {
            erasers.add(crate::ToolLayer::new().with_store(storage).approvals());
        }
        erasers
    }

    pub(in crate::gateway) fn add(&self, eraser: impl Erase) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.push(Arc::new(eraser));
    }

    pub(super) fn all(&self) -> Vec<Arc<dyn Erase>> {
        (self.0.lock().unwrap_or_else(PoisonError::into_inner)).clone()
    }
}
