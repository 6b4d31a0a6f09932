//! Typed records that expire, for what a channel must know beyond one request.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use crate::{
    message::Error,
    state::{RecordStore, StoreFuture, format},
};

/// An acknowledgement or a send is waiting.
const DEADLINE: Duration = Duration::from_secs(3);

/// One namespace of a store. A key is a list of ids.
#[derive(Clone)]
pub(super) struct Records {
    store: Arc<dyn RecordStore>,
    namespace: &'static str,
    lifetime: Duration,
}

impl Records {
    pub(super) fn new(
        store: impl RecordStore,
        namespace: &'static str,
        lifetime: Duration,
    ) -> Self {
        Self {
            store: Arc::new(store),
            namespace,
            lifetime,
        }
    }

    /// A damaged record counts as none, or it would hold up its chat until it expired.
    pub(super) async fn get<T: DeserializeOwned>(&self, key: &[&str]) -> Result<Option<T>, Error> {
        let Some(bytes) = in_time(self.store.get(self.namespace, &name_of(key))).await? else {
            return Ok(None);
        };
        let damaged = |error: &_| tracing::warn!(%error, self.namespace, "ignoring a record");
        Ok(format::decode("record", &bytes).inspect_err(damaged).ok())
    }

    /// Replaces a record, or with `None` removes it.
    pub(super) async fn set(
        &self,
        key: &[&str],
        value: Option<&impl Serialize>,
    ) -> Result<(), Error> {
        let (name, lifetime) = (name_of(key), Some(self.lifetime));
        let value = value.map(encode);
        in_time(self.store.set(self.namespace, &name, value, lifetime)).await
    }

    /// Writes a record, unless there is one.
    pub(super) async fn add(&self, key: &[&str], value: &impl Serialize) -> Result<(), Error> {
        let (name, lifetime, value) = (name_of(key), Some(self.lifetime), Some(encode(value)));
        let write = self
            .store
            .compare_and_swap(self.namespace, &name, None, value, lifetime);
        in_time(write).await.map(drop)
    }

    /// Removes the records whose keys have `first` and more.
    pub(super) async fn remove_under(&self, first: &str) -> Result<(), Error> {
        let prefix = name_of(&[first]) + "/";
        self.store
            .remove_all(self.namespace, &prefix)
            .await
            .map(drop)
    }
}

/// Ids come from outside, and may hold a phone number. As digests they have one length, and none can
/// pass for two.
fn name_of(key: &[&str]) -> String {
    let digests = key.iter().map(|id| hex::encode(&Sha256::digest(id)[..16]));
    digests.collect::<Vec<_>>().join("/")
}

fn encode(value: &impl Serialize) -> Bytes {
    format::encode(value).into()
}

async fn in_time<T>(request: StoreFuture<T>) -> Result<T, Error> {
    let late = |_| Error::new(format!("the store did not answer within {DEADLINE:?}"));
    timeout(DEADLINE, request).await.map_err(late)?
}
