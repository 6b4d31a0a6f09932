use std::sync::Arc;

use super::{chats::Erasers, directory::Directory, metrics::Metrics};
use crate::store::RecordStore;

/// What the gateway has made before the layers that depend on it.
pub(super) struct Parts<'a> {
    pub(super) records: &'a Arc<dyn RecordStore>,
    pub(super) metrics: &'a Metrics,
    pub(super) directory: &'a Directory,
    pub(super) erasers: &'a Erasers,
}
