//! The stores of single layers: dedupe keys, sessions, health and the roster.

use std::{collections::HashMap, convert::identity, sync::Arc, time::Duration};

use futures::TryFutureExt;

use super::{ADMIT, RedisStore, WORK, count, keep};
use crate::{
    dedupe::{ClaimStatus, DedupeKey, DedupeStore},
    failover::{HealthRecord, HealthStore},
    message::BoxError,
    session::{SaveTerms, SessionKey, SessionState, SessionStore},
    state::{FormatError, format::off_runtime, message_format::millis, records::first_key},
    store::{RecordStore, Roster, StoreFuture},
};

/// More bytes of a session than this are a bulk request, which holds up no lease's renewal.
const LARGEST_PLAIN_REQUEST: usize = 256 << 10;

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
        let (store, name) = (self.clone(), key.to_name());
        let small = self.request(&WORK, "load_session", &(&name, LARGEST_PLAIN_REQUEST));
        StoreFuture::new(async move {
            let fields: HashMap<String, Vec<u8>> = match small.await? {
                Some(fields) => fields,
                None => store.request(&WORK, "bulk_load_session", &name).await?,
            };
            let size = fields.values().map(Vec::len).sum();
            Ok::<_, BoxError>(off_runtime(size, || session_of(fields)).await??)
        })
    }

    fn save(&self, key: &SessionKey, state: SessionState, terms: SaveTerms) -> StoreFuture<bool> {
        let (store, name, state) = (self.clone(), key.to_name(), Arc::new(state));
        let save = async move {
            let mut answer = store
                .save_over(state.stamp(), &name, &state, &terms)
                .await?;
            if answer == "other base" {
                answer = store.save_over(None, &name, &state, &terms).await?;
            }
            Ok::<_, BoxError>(answer == "saved")
        };
        // A task of its own starts the request at the call.
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => {
                let task = runtime.spawn(save);
                StoreFuture::new(async { task.await? })
            }
            Err(_) => StoreFuture::new(save),
        }
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        StoreFuture::new(self.request(&WORK, "delete_session", &key.to_name()))
    }

    fn names(&self, prefix: &str, after: Option<&str>, limit: usize) -> StoreFuture<Vec<String>> {
        let arguments = (prefix.to_owned(), first_key(prefix, after), count(limit));
        self.request_indexed("session_names", arguments, identity)
    }
}

impl RedisStore {
    /// Sends what has changed since the save with the stamp `base`, and gives the script's answer.
    async fn save_over(
        &self,
        base: Option<u64>,
        name: &str,
        state: &Arc<SessionState>,
        terms: &SaveTerms,
    ) -> Result<String, BoxError> {
        let shared = state.clone();
        let parts = off_runtime(state.size(), move || shared.to_parts(base)).await?;
        let text = |number: Option<u64>| number.map(|it| it.to_string()).unwrap_or_default();
        let lease = terms.lease.as_ref().filter(|it| it.is_from(&self.issuer));
        let (inbox, chat) = lease.map_or(("", ""), |it| (&*it.inbox, &*it.chat));
        let removed = parts.removed.unwrap_or_default();
        let written = parts.written.iter().map(|(part, value)| (part, &value[..]));
        let written: Vec<_> = written.collect();
        let size: usize = written.iter().map(|(_, value)| value.len()).sum();
        let request = match size > LARGEST_PLAIN_REQUEST {
            true => "bulk_save_session",
            false => "save_session",
        };
        let arguments = (
            (
                name,
                terms.replaces,
                state.revision(),
                keep(terms.idle_expiry),
            ),
            (text(base), parts.stamp, &parts.head),
            (inbox, chat, text(lease.map(|it| it.token))),
            (removed.len(), removed, written),
        );
        Ok(self.request(&WORK, request, &arguments).await?)
    }
}

fn session_of(mut fields: HashMap<String, Vec<u8>>) -> Result<Option<SessionState>, FormatError> {
    let Some(head) = fields.remove("state") else {
        return Ok(None);
    };
    let part = |(field, value): (String, Vec<u8>)| {
        Some((field.strip_prefix("part:")?.to_owned(), value.into()))
    };
    SessionState::from_parts(&head, fields.into_iter().filter_map(part).collect()).map(Some)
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
