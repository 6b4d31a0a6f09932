use std::sync::Arc;

use bytes::Bytes;

use super::{Key, Observer, Provider, models::Models};
use crate::{
    budget::Ledger,
    failover::relay::Relay,
    message::Credential,
    util::{LogThrottle, body::BodyLimits, net::BoxHttp},
};

/// All that a proxy and its clones have in common.
pub(super) struct Shared {
    pub(super) keys: Vec<Key>,
    pub(super) models: Models,
    pub(super) openai_list: Bytes,
    pub(super) anthropic_list: Bytes,
    pub(super) providers: Vec<(Arc<str>, Provider)>,
    /// The keys in the providers' URLs and headers.
    pub(super) secrets: Vec<Credential>,
    pub(super) relay: Relay,
    pub(super) http: BoxHttp,
    pub(super) limits: BodyLimits,
    pub(super) ledger: Ledger,
    pub(super) observer: Arc<dyn Observer>,
    pub(super) wrong_keys: LogThrottle,
}
