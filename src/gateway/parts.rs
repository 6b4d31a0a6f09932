use std::sync::Arc;

use super::metrics::Metrics;
use crate::store::RecordStore;

/// What the gateway has made before the layers that depend on it.
pub(super) struct Parts<'a> {
    pub(super) records: &'a Arc<dyn RecordStore>,
    pub(super) metrics: &'a Metrics,
    #[cfg(feature = "handoff")]
    pub(super) directory: &'a super::directory::Directory,
    #[cfg(feature = "handoff")]
    pub(super) erasers: &'a super::chats::Erasers,
}
