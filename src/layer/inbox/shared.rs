use std::sync::{Arc, atomic::AtomicBool};

use super::{InboxStore, OutageTracker, policy::Policy};

/// What an inbox's service and its worker share.
#[derive(Clone)]
pub(super) struct Shared {
    pub(super) store: Arc<dyn InboxStore>,
    pub(super) name: Arc<str>,
    pub(super) policy: Policy,
    pub(super) outages: OutageTracker,
    /// Set once a layer of the inner service has managed a turn, as Deliver does.
    pub(super) has_deliver: Arc<AtomicBool>,
}
