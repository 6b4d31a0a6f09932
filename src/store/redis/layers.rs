//! The stores of single layers: dedupe keys, sessions, health and the roster.

use std::{sync::Arc, time::Duration};

use futures::TryFutureExt;

use super::{ADMIT, RedisStore, WORK, keep};
use crate::{
    dedupe::{ClaimStatus, DedupeKey, DedupeStore},
    failover::{HealthRecord, HealthStore},
    message::BoxError,
    session::{SaveTerms, SessionKey, SessionState, SessionStore},
    state::message_format::millis,
    store::{RecordStore, Roster, StoreFuture},
};

impl DedupeStore for RedisStore {
    fn claim(
        &self,
        key: &DedupeKey,
        holder: u64,
        lease: Duration,
        ttl: Duration,
    ) -> StoreFuture<ClaimStatus> {
        let arguments = (key.as_bytes(), holder, millis(lease), millis(ttl));
        let status = self.request(&ADMIT, "claim", &arguments);
        StoreFuture::new(status.map_ok(|status: String| match &*status {
            "granted" => ClaimStatus::Granted,
            "committed" => ClaimStatus::Committed,
            _ => ClaimStatus::Taken,
        }))
    }

    fn commit(&self, key: &DedupeKey, ttl: Duration) -> StoreFuture<()> {
        StoreFuture::new(self.request(&WORK, "commit", &(key.as_bytes(), millis(ttl))))
    }

    fn release(&self, key: &DedupeKey, holder: u64) -> StoreFuture<()> {
        StoreFuture::new(self.request(&WORK, "release", &(key.as_bytes(), holder)))
    }

    fn records(&self) -> Option<Arc<dyn RecordStore>> {
        Some(Arc::new(self.clone()))
    }
}

impl SessionStore for RedisStore {
    fn load(&self, key: &SessionKey) -> StoreFuture<Option<SessionState>> {
        let stored = self.request::<Option<Vec<u8>>>(&WORK, "load_session", &key.to_name());
        StoreFuture::new(async {
            let state = stored.await?.as_deref().map(SessionState::from_bytes);
            Ok::<_, BoxError>(state.transpose()?)
        })
    }

    fn save(&self, key: &SessionKey, state: SessionState, terms: SaveTerms) -> StoreFuture<bool> {
        let lease = terms
            .lease
            .as_ref()
            .filter(|lease| lease.is_from(&self.issuer))
            .map(|lease| (&*lease.inbox, &*lease.chat, lease.token));
        let (revisions, state) = ((terms.replaces, state.revision()), state.to_bytes());
        let arguments = (
            key.to_name(),
            revisions,
            state,
            keep(terms.idle_expiry),
            lease,
        );
        StoreFuture::new(self.request(&WORK, "save_session", &arguments))
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        StoreFuture::new(self.request(&WORK, "delete_session", &key.to_name()))
    }
}

impl HealthStore for RedisStore {
    fn load(&self, keys: &[Arc<str>]) -> StoreFuture<Vec<Option<HealthRecord>>> {
        let keys: Vec<&str> = keys.iter().map(|key| &**key).collect();
        let stored = self.request(&WORK, "load_health", &keys);
        StoreFuture::new(async { Ok::<_, BoxError>(HealthRecord::from_each(stored.await?)?) })
    }

    fn replace(&self, key: &str, record: HealthRecord) -> StoreFuture<bool> {
        let arguments = (key, record.version(), record.to_bytes());
        StoreFuture::new(self.request(&WORK, "replace_health", &arguments))
    }
}

impl Roster for RedisStore {
    fn attend(&self, group: &str, member: u64, term: Duration) -> StoreFuture<Vec<u64>> {
        StoreFuture::new(self.request(&WORK, "attend", &(group, member, millis(term))))
    }
}
