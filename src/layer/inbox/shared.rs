use std::sync::Arc;

use super::{InboxStore, policy::Policy};

/// What an inbox's service and its worker share.
#[derive(Clone)]
pub(super) struct Shared {
    pub(super) store: Arc<dyn InboxStore>,
    pub(super) name: Arc<str>,
    pub(super) policy: Policy,
}
