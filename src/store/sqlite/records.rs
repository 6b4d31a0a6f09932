use std::time::Duration;

use bytes::Bytes;
use rusqlite::{Connection, Result};

use super::{
    SqliteStore,
    sql::{Statements, end_of, expiry, signed},
};
use crate::{
    message::BoxError,
    state::records::{NOT_A_COUNTER, first_key, sum},
    store::{RecordStore, StoreFuture, sqlite::writer::Kind},
};

/// A record's namespace and key.
struct Name(String, String);

impl Name {
    fn new(namespace: &str, key: &str) -> Self {
        Self(namespace.to_owned(), key.to_owned())
    }

    /// The value, and when it expires.
    fn read(&self, db: &Connection, now: i64) -> Result<Option<(Vec<u8>, i64)>> {
        let sql = "SELECT value, expires_at FROM records
                   WHERE namespace = ?1 AND key = ?2 AND expires_at > ?3";
        Ok(db.rows(sql, (&self.0, &self.1, now))?.pop())
    }

    fn write(&self, db: &Connection, value: Option<&[u8]>, expires_at: i64) -> Result<()> {
        match value {
            Some(value) => db.change(
                "REPLACE INTO records VALUES (?1, ?2, ?3, ?4)",
                (&self.0, &self.1, expires_at, value),
            ),
            None => db.change(
                "DELETE FROM records WHERE namespace = ?1 AND key = ?2",
                (&self.0, &self.1),
            ),
        }
        .map(drop)
    }
}

impl RecordStore for SqliteStore {
    fn get(&self, namespace: &str, key: &str) -> StoreFuture<Option<Bytes>> {
        let name = Name::new(namespace, key);
        self.writer
            .read(move |db, now| Ok(name.read(db, now)?.map(|(value, _)| value.into())))
    }

    fn set(
        &self,
        namespace: &str,
        key: &str,
        value: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<()> {
        let name = Name::new(namespace, key);
        self.writer
            .run(move |db, now| name.write(db, value.as_deref(), expiry(now, ttl)))
    }

    fn compare_and_swap(
        &self,
        namespace: &str,
        key: &str,
        expected: Option<Bytes>,
        value: Option<Bytes>,
        ttl: Option<Duration>,
    ) -> StoreFuture<bool> {
        let name = Name::new(namespace, key);
        self.writer.run(move |db, now| {
            let stored = name.read(db, now)?.map(|(value, _)| value);
            let is_expected = stored.as_deref() == expected.as_deref();
            if is_expected {
                name.write(db, value.as_deref(), expiry(now, ttl))?;
            }
            Ok(is_expected)
        })
    }

    fn add(
        &self,
        namespace: &str,
        key: &str,
        amount: i64,
        ttl: Option<Duration>,
    ) -> StoreFuture<i64> {
        let name = Name::new(namespace, key);
        let added = self.writer.submit(Kind::Write, move |db, now| {
            let (stored, expires_at) = name.read(db, now)?.unzip();
            let sum = sum(stored.as_deref(), amount);
            if let Some(sum) = sum {
                let expires_at = expires_at.unwrap_or(expiry(now, ttl));
                name.write(db, Some(sum.to_string().as_bytes()), expires_at)?;
            }
            Ok(sum)
        });
        StoreFuture::new(async { Ok::<_, BoxError>(added.await?.ok_or(NOT_A_COUNTER)?) })
    }

    fn list(
        &self,
        namespace: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> StoreFuture<Vec<(String, Bytes)>> {
        let (namespace, first) = (namespace.to_owned(), first_key(prefix, after));
        let end = end_of(prefix);
        self.writer.read(move |db, now| {
            let rows = db.rows::<(String, Vec<u8>)>(
                "SELECT key, value FROM records
                 WHERE namespace = ?1 AND key >= ?2 AND key < CAST(?3 AS TEXT) AND +expires_at > ?4
                 ORDER BY key LIMIT ?5",
                (&namespace, &first, &end, now, signed(limit)),
            )?;
            let page = rows.into_iter().map(|(key, value)| (key, value.into()));
            Ok(page.collect())
        })
    }
}
