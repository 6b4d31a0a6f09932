//! The stores of single layers: dedupe keys, sessions, health and the roster.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use rusqlite::Connection;

use super::{
    SqliteStore,
    inbox::is_held,
    sql::{Statements, end_of, expiry, later, signed},
    writer::Kind,
};
use crate::{
    dedupe::{ClaimStatus, DedupeKey, DedupeStore},
    failover::{HealthRecord, HealthStore},
    message::BoxError,
    session::{SaveTerms, SessionKey, SessionParts, SessionState, SessionStore},
    state::{format::off_runtime, records::first_key},
    store::{RecordStore, Roster, StoreFuture},
};

impl DedupeStore for SqliteStore {
    fn claim(
        &self,
        key: &DedupeKey,
        holder: u64,
        lease: Duration,
        ttl: Duration,
    ) -> StoreFuture<ClaimStatus> {
        let (key, holder) = (key.clone(), holder.cast_signed());
        self.writer.run(move |db, now| {
            let key = key.as_bytes();
            let sql = "SELECT committed, holder FROM dedupe WHERE key = ?1 AND expires_at > ?2";
            match db.rows::<(bool, Option<i64>)>(sql, (key, now))?.pop() {
                Some((true, _)) => {
                    commit(db, key, later(now, ttl)).map(|()| ClaimStatus::Committed)
                }
                Some((false, other)) if other != Some(holder) => Ok(ClaimStatus::Taken),
                _ => {
                    let sql = "REPLACE INTO dedupe VALUES (?1, 0, ?2, ?3)";
                    db.change(sql, (key, later(now, lease), holder))?;
                    Ok(ClaimStatus::Granted)
                }
            }
        })
    }

    fn commit(&self, key: &DedupeKey, ttl: Duration) -> StoreFuture<()> {
        let key = key.clone();
        self.writer
            .run(move |db, now| commit(db, key.as_bytes(), later(now, ttl)))
    }

    fn release(&self, key: &DedupeKey, holder: u64) -> StoreFuture<()> {
        let (key, holder) = (key.clone(), holder.cast_signed());
        let sql = "DELETE FROM dedupe WHERE key = ?1 AND holder = ?2";
        self.writer
            .run(move |db, _| db.change(sql, (key.as_bytes(), holder)).map(drop))
    }

    fn records(&self) -> Option<Arc<dyn RecordStore>> {
        Some(Arc::new(self.clone()))
    }
}

fn commit(db: &Connection, key: &[u8], expires_at: i64) -> rusqlite::Result<()> {
    let sql = "REPLACE INTO dedupe VALUES (?1, 1, ?2, NULL)";
    db.change(sql, (key, expires_at)).map(drop)
}

impl SessionStore for SqliteStore {
    fn load(&self, key: &SessionKey) -> StoreFuture<Option<SessionState>> {
        let name = key.to_name();
        let stored = self
            .writer
            .submit(Kind::Read, move |db, now| read_session(db, &name, now));
        StoreFuture::new(async {
            let Some((head, parts)) = stored.await? else {
                return Ok(None);
            };
            let size = head.len() + parts.values().map(Bytes::len).sum::<usize>();
            let state = off_runtime(size, move || SessionState::from_parts(&head, parts));
            Ok::<_, BoxError>(Some(state.await??))
        })
    }

    fn save(&self, key: &SessionKey, state: SessionState, terms: SaveTerms) -> StoreFuture<bool> {
        let name = key.to_name();
        let lease = terms.lease.filter(|lease| lease.is_from(&self.issuer));
        self.writer.run(move |db, now| {
            let sql = "SELECT revision, stamp FROM sessions WHERE name = ?1 AND expires_at > ?2";
            let stored = db.rows::<(i64, Option<i64>)>(sql, (&name, now))?.pop();
            let (revision, stamp) = stored.unwrap_or_default();
            if revision != signed(terms.replaces)
                || !lease
                    .as_ref()
                    .map_or(Ok(true), |lease| is_held(db, lease))?
            {
                return Ok(false);
            }
            let parts = state.to_parts(stamp.map(i64::cast_unsigned));
            db.change(
                "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE
                 SET revision = ?2, expires_at = ?3, state = ?4, stamp = ?5",
                (
                    &name,
                    signed(state.revision()),
                    expiry(now, terms.idle_expiry),
                    &parts.head,
                    parts.stamp.cast_signed(),
                ),
            )?;
            write_parts(db, &name, &parts).map(|()| true)
        })
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        let (name, sql) = (key.to_name(), "DELETE FROM sessions WHERE name = ?1");
        self.writer
            .run(move |db, _| db.change(sql, [&name]).map(drop))
    }

    fn names(&self, prefix: &str, after: Option<&str>, limit: usize) -> StoreFuture<Vec<String>> {
        let (first, end) = (first_key(prefix, after), end_of(prefix));
        self.writer.read(move |db, now| {
            let rows = db.rows(
                "SELECT name FROM sessions
                 WHERE name >= ?1 AND name < CAST(?2 AS TEXT) AND +expires_at > ?3
                 ORDER BY name LIMIT ?4",
                (&first, &end, now, signed(limit)),
            )?;
            Ok(rows.into_iter().map(|(name,)| name).collect())
        })
    }
}

/// A session's head, and its parts by name.
type StoredSession = (Vec<u8>, HashMap<String, Bytes>);

fn read_session(db: &Connection, name: &str, now: i64) -> rusqlite::Result<Option<StoredSession>> {
    // Another process may save between the two queries.
    let snapshot = db.unchecked_transaction()?;
    let sql = "SELECT state FROM sessions WHERE name = ?1 AND expires_at > ?2";
    let Some(head) = snapshot.value(sql, (name, now))? else {
        return Ok(None);
    };
    let mut parts = HashMap::new();
    // A file of version 1 that is only read has no such table.
    if snapshot.table_exists(None, "session_parts")? {
        let sql = "SELECT name, value FROM session_parts WHERE session = ?1";
        let rows = snapshot.rows::<(String, Vec<u8>)>(sql, [name])?;
        parts.extend(rows.into_iter().map(|(part, value)| (part, value.into())));
    }
    Ok(Some((head, parts)))
}

fn write_parts(db: &Connection, session: &str, parts: &SessionParts) -> rusqlite::Result<()> {
    if parts.removed.is_none() {
        db.change("DELETE FROM session_parts WHERE session = ?1", [session])?;
    }
    for name in parts.removed.iter().flatten() {
        let sql = "DELETE FROM session_parts WHERE session = ?1 AND name = ?2";
        db.change(sql, (session, name))?;
    }
    for (name, value) in &parts.written {
        let sql = "REPLACE INTO session_parts VALUES (?1, ?2, ?3)";
        db.change(sql, (session, name, &value[..]))?;
    }
    Ok(())
}

impl HealthStore for SqliteStore {
    fn load(&self, keys: &[Arc<str>]) -> StoreFuture<Vec<Option<HealthRecord>>> {
        let (keys, sql) = (keys.to_vec(), "SELECT record FROM health WHERE key = ?1");
        let stored = self.writer.submit(Kind::Read, move |db, _| {
            let record = |key: &Arc<str>| db.value::<Vec<u8>>(sql, [&**key]);
            keys.iter().map(record).collect()
        });
        StoreFuture::new(async { Ok::<_, BoxError>(HealthRecord::from_each(stored.await?)?) })
    }

    fn replace(&self, key: &str, record: HealthRecord) -> StoreFuture<bool> {
        let (key, version, record) = (key.to_owned(), signed(record.version()), record.to_bytes());
        self.writer.run(move |db, _| {
            let stored = db.value("SELECT version FROM health WHERE key = ?1", [&key])?;
            let is_next = stored.unwrap_or(0) == version - 1;
            if is_next {
                db.change(
                    "REPLACE INTO health VALUES (?1, ?2, ?3)",
                    (&key, version, &record),
                )?;
            }
            Ok(is_next)
        })
    }
}

/// Keeps `member` in the roster until `end`, and drops those whose term has run out.
fn renew(db: &Connection, group: &str, member: i64, now: i64, end: i64) -> rusqlite::Result<()> {
    // If nobody has renewed for long though this member is alive, the store was down.
    let sql = "SELECT max(expires_at) FROM roster WHERE name = ?1 HAVING sum(member = ?2) > 0";
    let last_end = db.value(sql, (group, member))?.unwrap_or(end);
    let absence = end - last_end - (end - now) / 3;
    if absence > 0 {
        let sql = "UPDATE roster SET expires_at = expires_at + ?2 WHERE name = ?1";
        db.change(sql, (group, absence))?;
    }
    let sql = "DELETE FROM roster WHERE name = ?1 AND expires_at <= ?2";
    db.change(sql, (group, now))?;
    let sql = "INSERT INTO roster VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET expires_at = ?3";
    db.change(sql, (group, member, end)).map(drop)
}

impl Roster for SqliteStore {
    fn attend(&self, group: &str, member: u64, term: Duration) -> StoreFuture<Vec<u64>> {
        let group = group.to_owned();
        self.writer.run(move |db, now| {
            let member = member.cast_signed();
            if term.is_zero() {
                let sql = "DELETE FROM roster WHERE name = ?1 AND member = ?2";
                db.change(sql, (&group, member))?;
            } else {
                renew(db, &group, member, now, later(now, term))?;
            }
            let sql =
                "SELECT member FROM roster WHERE name = ?1 AND expires_at > ?2 ORDER BY rowid";
            let members = db.rows(sql, (&group, now))?.into_iter();
            Ok(members
                .map(|(member,)| i64::cast_unsigned(member))
                .collect())
        })
    }
}
