use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::Instant;

use super::{
    RecordStore, StoreFuture,
    records::{NOT_A_COUNTER, first_key, sum},
};
use crate::util::{after, debug_fields, lock};

/// A [`RecordStore`] in this process's memory. Clones share it.
///
/// When it is full, the record that would expire first makes room.
#[derive(Clone)]
pub struct MemoryRecords {
    table: Arc<Mutex<Table>>,
    max_records: usize,
    max_bytes: usize,
}

/// A namespace and a key.
type Name = (Arc<str>, Arc<str>);

#[derive(Default)]
struct Table {
    records: BTreeMap<Name, (Bytes, Instant)>,
    by_expiry: BTreeSet<(Instant, Name)>,
    bytes: usize,
}

impl MemoryRecords {
    /// Keeps up to `max_records` records, whose names and values take up to `max_bytes` in all.
    pub fn new(max_records: usize, max_bytes: usize) -> Self {
        Self {
            table: Arc::default(),
            max_records,
            max_bytes,
        }
    }

    /// The table, without the records that have expired.
    fn table(&self) -> MutexGuard<'_, Table> {
        let (mut table, now) = (lock(&self.table), Instant::now());
        while table.by_expiry.first().is_some_and(|(end, _)| *end <= now) {
            table.remove_first_to_expire();
        }
        table
    }

    /// Replaces a record, and answers with `output` if it fits.
    fn write<T: Send + 'static>(
        &self,
        table: &mut Table,
        name: Name,
        value: Option<Bytes>,
        expires_at: Instant,
        output: T,
    ) -> StoreFuture<T> {
        let Some(value) = value else {
            table.remove(&name);
            return StoreFuture::ready(output);
        };
        let needed = size(&name, &value);
        if needed > self.max_bytes || self.max_records == 0 {
            return StoreFuture::new(async { Err("the record is larger than the store") });
        }
        table.remove(&name);
        while table.records.len() >= self.max_records || table.bytes > self.max_bytes - needed {
            table.remove_first_to_expire();
        }
        table.bytes += needed;
        table.by_expiry.insert((expires_at, name.clone()));
        table.records.insert(name, (value, expires_at));
        StoreFuture::ready(output)
    }
}

const DEFAULT_RECORDS: usize = 100_000;
const DEFAULT_BYTES: usize = 256 << 20;

/// 100,000 records and 256 MiB.
impl Default for MemoryRecords {
    fn default() -> Self {
        Self::new(DEFAULT_RECORDS, DEFAULT_BYTES)
    }
}

impl Table {
    fn value(&self, name: &Name) -> Option<&Bytes> {
        self.records.get(name).map(|(value, _)| value)
    }

    fn remove(&mut self, name: &Name) {
        if let Some((name, (value, expires_at))) = self.records.remove_entry(name) {
            self.bytes -= size(&name, &value);
            self.by_expiry.remove(&(expires_at, name));
        }
    }

    fn remove_first_to_expire(&mut self) {
        if let Some((_, name)) = self.by_expiry.pop_first() {
            self.remove(&name);
        }
    }
}

fn size((namespace, key): &Name, value: &Bytes) -> usize {
    namespace.len() + key.len() + value.len()
}

fn expiry(ttl: Option<Duration>) -> Instant {
    after(Instant::now(), ttl.unwrap_or(Duration::MAX))
}

impl RecordStore for MemoryRecords {
    fn get(&self, namespace: &str, key: &str) -> StoreFuture<Option<Bytes>> {
        let name = (namespace.into(), key.into());
        StoreFuture::ready(self.table().value(&name).cloned())
    }

    fn set(
        &self,
        namespace: &str,
        key: &str,
        value: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<()> {
        let name = (namespace.into(), key.into());
        self.write(&mut self.table(), name, value, expiry(ttl), ())
    }

    fn compare_and_swap(
        &self,
        namespace: &str,
        key: &str,
        expected: Option<Bytes>,
        value: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<bool> {
        let (mut table, name) = (self.table(), (namespace.into(), key.into()));
        if table.value(&name) != expected.as_ref() {
            return StoreFuture::ready(false);
        }
        self.write(&mut table, name, value, expiry(ttl), true)
    }

    fn add(
        &self,
        namespace: &str,
        key: &str,
        amount: i64,
        ttl: Option<Duration>,
    ) -> StoreFuture<i64> {
        let (mut table, name) = (self.table(), (namespace.into(), key.into()));
        let stored = table.records.get(&name);
        let Some(sum) = sum(stored.map(|(value, _)| &value[..]), amount) else {
            return StoreFuture::new(async { Err(NOT_A_COUNTER) });
        };
        let expires_at = stored.map_or_else(|| expiry(ttl), |(_, expires_at)| *expires_at);
        let value = Some(sum.to_string().into());
        self.write(&mut table, name, value, expires_at, sum)
    }

    fn list(
        &self,
        namespace: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> StoreFuture<Vec<(String, Bytes)>> {
        let first: Name = (namespace.into(), first_key(prefix, after).into());
        let table = self.table();
        let page = table
            .records
            .range(first..)
            .take_while(|((space, key), _)| &**space == namespace && key.starts_with(prefix))
            .take(limit)
            .map(|((_, key), (value, _))| (key.to_string(), value.clone()));
        StoreFuture::ready(page.collect())
    }
}

debug_fields!(MemoryRecords, max_records, max_bytes);
