use std::time::Duration;

use bytes::Bytes;

use super::{RedisStore, WORK, count, keep};
use crate::{
    message::BoxError,
    state::records::{NOT_A_COUNTER, first_key},
    store::{RecordStore, StoreFuture},
};

impl RecordStore for RedisStore {
    fn get(&self, namespace: &str, key: &str) -> StoreFuture<Option<Bytes>> {
        StoreFuture::new(self.request(&WORK, "get_record", &(namespace, key)))
    }

    fn set(
        &self,
        namespace: &str,
        key: &str,
        value: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<()> {
        let arguments = (namespace, key, keep(ttl), value.as_deref());
        StoreFuture::new(self.request(&WORK, "set_record", &arguments))
    }

    fn compare_and_swap(
        &self,
        namespace: &str,
        key: &str,
        expected: Option<Bytes>,
        value: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<bool> {
        let expected = (expected.is_some(), expected.as_deref().unwrap_or_default());
        let arguments = (namespace, key, keep(ttl), expected, value.as_deref());
        StoreFuture::new(self.request(&WORK, "swap_record", &arguments))
    }

    fn add(
        &self,
        namespace: &str,
        key: &str,
        amount: i64,
        ttl: Option<Duration>,
    ) -> StoreFuture<i64> {
        let arguments = (namespace, key, keep(ttl), amount);
        let sum = self.request::<Option<i64>>(&WORK, "add_to_record", &arguments);
        StoreFuture::new(async { Ok::<_, BoxError>(sum.await?.ok_or(NOT_A_COUNTER)?) })
    }

    fn list(
        &self,
        namespace: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> StoreFuture<Vec<(String, Bytes)>> {
        let arguments = (namespace, prefix, first_key(prefix, after), count(limit));
        StoreFuture::new(self.request(&WORK, "list_records", &arguments))
    }
}
