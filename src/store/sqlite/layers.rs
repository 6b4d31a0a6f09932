//! The stores of single layers: dedupe keys, sessions, health and the roster.

use std::{sync::Arc, time::Duration};

use rusqlite::Connection;

use super::{
    SqliteStore,
    inbox::is_held,
    sql::{Statements, expiry, later, signed},
    writer::Kind,
};
use crate::{
    dedupe::{ClaimStatus, DedupeKey, DedupeStore},
    failover::{HealthRecord, HealthStore},
    message::BoxError,
    session::{SaveTerms, SessionKey, SessionState, SessionStore},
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
        let sql = "SELECT state FROM sessions WHERE name = ?1 AND expires_at > ?2";
        let stored = self.writer.submit(Kind::Read, move |db, now| {
            db.value::<Vec<u8>>(sql, (&name, now))
        });
        StoreFuture::new(async {
            let state = stored.await?.as_deref().map(SessionState::from_bytes);
            Ok::<_, BoxError>(state.transpose()?)
        })
    }

    fn save(&self, key: &SessionKey, state: SessionState, terms: SaveTerms) -> StoreFuture<bool> {
        let (name, revision, state) = (key.to_name(), signed(state.revision()), state.to_bytes());
        let lease = terms.lease.filter(|lease| lease.is_from(&self.issuer));
        self.writer.run(move |db, now| {
            let sql = "SELECT revision FROM sessions WHERE name = ?1 AND expires_at > ?2";
            if db.value(sql, (&name, now))?.unwrap_or(0) != signed(terms.replaces)
                || !lease
                    .as_ref()
                    .map_or(Ok(true), |lease| is_held(db, lease))?
            {
                return Ok(false);
            }
            let expires_at = expiry(now, terms.idle_expiry);
            db.change(
                "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
                 SET revision = ?2, expires_at = ?3, state = ?4",
                (&name, revision, expires_at, &state),
            )?;
            Ok(true)
        })
    }

    fn delete(&self, key: &SessionKey) -> StoreFuture<()> {
        let (name, sql) = (key.to_name(), "DELETE FROM sessions WHERE name = ?1");
        self.writer
            .run(move |db, _| db.change(sql, [&name]).map(drop))
    }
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

impl Roster for SqliteStore {
    fn attend(&self, group: &str, member: u64, term: Duration) -> StoreFuture<Vec<u64>> {
        let group = group.to_owned();
        self.writer.run(move |db, now| {
            db.change("DELETE FROM roster WHERE expires_at <= ?1", [now])?;
            db.change(
                "INSERT INTO roster VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET expires_at = ?3",
                (&group, member.cast_signed(), later(now, term)),
            )?;
            let sql =
                "SELECT member FROM roster WHERE name = ?1 AND expires_at > ?2 ORDER BY rowid";
            let members = db.rows(sql, (&group, now))?.into_iter();
            Ok(members
                .map(|(member,)| i64::cast_unsigned(member))
                .collect())
        })
    }
}
