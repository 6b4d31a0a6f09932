use std::{sync::Arc, time::Duration};

use rusqlite::{Connection, Result};

use super::{
    SqliteStore,
    sql::{Statements, later, signed},
};
use crate::{
    inbox::{Backlog, Change, DeadLetter, Entry, InboxStore, Insertion, LeaseUpdate, NewEntry},
    store::{Lease, StoreFuture},
};

impl InboxStore for SqliteStore {
    fn insert(&self, inbox: &str, entry: NewEntry, capacity: usize) -> StoreFuture<Insertion> {
        let inbox = inbox.to_owned();
        self.writer.run(move |db, now| {
            let key = entry
                .key
                .as_ref()
                .map(|(key, keep)| (key.as_bytes(), later(now, *keep)));
            if let Some((key, _)) = key {
                let sql = "SELECT expires_at FROM seen WHERE inbox = ?1 AND key = ?2";
                if db.value(sql, (&inbox, key))? > Some(now) {
                    return Ok(Insertion::Duplicate);
                }
            }
            let entries = db.value("SELECT entries FROM inboxes WHERE name = ?1", [&inbox])?;
            if entries.unwrap_or(0) >= signed(capacity) {
                return Ok(Insertion::Full);
            }
            if let Some((key, until)) = key {
                db.change(
                    "REPLACE INTO seen VALUES (?1, ?2, ?3)",
                    (&inbox, key, until),
                )?;
            }
            append(db, &inbox, &entry.chat, &entry.message, &[], now)?;
            Ok(Insertion::Stored)
        })
    }

    fn acquire(
        &self,
        inbox: &str,
        holder: u64,
        token: u64,
        term: Duration,
        limit: usize,
    ) -> StoreFuture<Vec<Lease>> {
        let (inbox, holder) = (Arc::<str>::from(inbox), holder.cast_signed());
        let issuer = self.issuer.clone();
        self.writer.run(move |db, now| {
            let due: Vec<(String, Option<i64>)> = db.rows(
                "SELECT chat, iif(holder = ?2, token, NULL) FROM chats
                 WHERE inbox = ?1 AND due_at <= ?3 ORDER BY due_at LIMIT ?4",
                (&*inbox, holder, now, signed(limit)),
            )?;
            let mut leases = Vec::new();
            for (chat, own_token) in due {
                let token = own_token.unwrap_or(token.cast_signed());
                db.change(
                    "UPDATE chats SET holder = ?3, token = ?4, due_at = ?5, news = 0
                     WHERE inbox = ?1 AND chat = ?2",
                    (&*inbox, &chat, holder, token, later(now, term)),
                )?;
                leases.push((chat, token));
            }
            leases.extend(db.rows::<(String, i64)>(
                "UPDATE chats INDEXED BY chats_with_news SET news = 0
                 WHERE inbox = ?1 AND holder = ?2 AND news = 1 RETURNING chat, token",
                (&*inbox, holder),
            )?);
            let lease = |(chat, token)| {
                Lease::new(inbox.clone(), chat, i64::cast_unsigned(token))
                    .with_issuer(issuer.clone())
            };
            Ok(leases.into_iter().map(lease).collect())
        })
    }

    fn read(&self, lease: &Lease, after: u64, limit: usize) -> StoreFuture<Vec<Entry>> {
        let Lease { inbox, chat, .. } = lease.clone();
        self.writer.read(move |db, now| {
            let rows = db.rows(
                "SELECT id, stored_at, message, progress FROM entries
                 WHERE inbox = ?1 AND chat = ?2 AND id > ?3 ORDER BY id LIMIT ?4",
                (&*inbox, &*chat, signed(after), signed(limit)),
            )?;
            let entry = |(id, at, message, progress): (i64, i64, Vec<u8>, Vec<u8>)| {
                Entry::new(id.cast_unsigned(), age(at, now), message, progress)
            };
            Ok(rows.into_iter().map(entry).collect())
        })
    }

    fn write(&self, lease: &Lease, changes: Vec<Change>, update: LeaseUpdate) -> StoreFuture<bool> {
        let lease = lease.clone();
        self.writer.run(move |db, now| {
            let (inbox, chat) = (&*lease.inbox, &*lease.chat);
            if !is_held(db, &lease)? {
                return Ok(false);
            }
            for change in &changes {
                apply(db, inbox, chat, change, now)?;
            }
            match update {
                LeaseUpdate::Keep => 0,
                LeaseUpdate::Renew(term) => db.change(
                    "UPDATE chats SET due_at = ?3 WHERE inbox = ?1 AND chat = ?2",
                    (inbox, chat, later(now, term)),
                )?,
                LeaseUpdate::Release { seen, wait } => release(db, inbox, chat, seen, wait, now)?,
            };
            Ok(true)
        })
    }

    fn backlog(&self) -> StoreFuture<Backlog> {
        self.writer.read(|db, now| {
            let rows = db.rows("SELECT name, entries FROM inboxes WHERE entries > 0", [])?;
            let count = |(name, entries): (String, i64)| (name, entries.cast_unsigned());
            let sql = "SELECT count(*) FROM dead_letters WHERE expires_at > ?1";
            Ok(Backlog {
                entries: rows.into_iter().map(count).collect(),
                dead_letters: db.value(sql, [now])?.map_or(0, i64::cast_unsigned),
            })
        })
    }

    fn dead_letters(&self, after: u64, limit: usize) -> StoreFuture<Vec<DeadLetter>> {
        self.writer.read(move |db, now| {
            let rows = db.rows(
                "SELECT id, inbox, buried_at, reason, message FROM dead_letters
                 WHERE id > ?1 AND +expires_at > ?2 ORDER BY id LIMIT ?3",
                (signed(after), now, signed(limit)),
            )?;
            let letter = |(id, inbox, at, reason, message): (i64, String, _, String, Vec<u8>)| {
                DeadLetter::new(id.cast_unsigned(), inbox, age(at, now), reason, message)
            };
            Ok(rows.into_iter().map(letter).collect())
        })
    }

    fn replay(&self, id: u64) -> StoreFuture<bool> {
        self.writer.run(move |db, now| {
            let letters: Vec<(String, String, Vec<u8>, Vec<u8>)> = db.rows(
                "DELETE FROM dead_letters WHERE id = ?1 AND expires_at > ?2
                 RETURNING inbox, chat, message, progress",
                (signed(id), now),
            )?;
            for (inbox, chat, message, progress) in &letters {
                append(db, inbox, chat, message, progress, now)?;
            }
            Ok(!letters.is_empty())
        })
    }

    fn discard(&self, id: u64) -> StoreFuture<bool> {
        let sql = "DELETE FROM dead_letters WHERE id = ?1 AND expires_at > ?2";
        self.writer
            .run(move |db, now| Ok(db.change(sql, (signed(id), now))? > 0))
    }
}

pub(super) fn is_held(db: &Connection, lease: &Lease) -> Result<bool> {
    let sql = "SELECT token FROM chats WHERE inbox = ?1 AND chat = ?2";
    let token = db.value(sql, (&*lease.inbox, &*lease.chat))?;
    Ok(token == Some(Some(lease.token.cast_signed())))
}

fn age(since: i64, now: i64) -> Duration {
    Duration::from_millis(now.saturating_sub(since).try_into().unwrap_or(0))
}

fn append(
    db: &Connection,
    inbox: &str,
    chat: &str,
    message: &[u8],
    progress: &[u8],
    now: i64,
) -> Result<()> {
    db.change(
        "INSERT INTO entries VALUES (NULL, ?1, ?2, ?3, ?4, ?5)",
        (inbox, chat, now, message, progress),
    )?;
    db.change(
        "INSERT INTO chats (inbox, chat, due_at) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE
         SET news = token NOT NULL, due_at = iif(token IS NULL, min(due_at, ?3), due_at)",
        (inbox, chat, now),
    )?;
    count(db, inbox, 1)
}

fn count(db: &Connection, inbox: &str, more: i64) -> Result<()> {
    let sql =
        "INSERT INTO inboxes VALUES (?1, ?2) ON CONFLICT DO UPDATE SET entries = entries + ?2";
    db.change(sql, (inbox, more)).map(drop)
}

fn apply(db: &Connection, inbox: &str, chat: &str, change: &Change, now: i64) -> Result<()> {
    let id = signed(change.id());
    match change {
        Change::Message(_, message) => {
            let sql = "UPDATE entries SET message = ?4 WHERE id = ?1 AND inbox = ?2 AND chat = ?3";
            return db.change(sql, (id, inbox, chat, &message[..])).map(drop);
        }
        Change::Progress(_, progress) => {
            let sql = "UPDATE entries SET progress = ?4 WHERE id = ?1 AND inbox = ?2 AND chat = ?3";
            return db.change(sql, (id, inbox, chat, &progress[..])).map(drop);
        }
        Change::Bury(_, reason, keep) => {
            db.change(
                "INSERT INTO dead_letters SELECT id, inbox, chat, ?4, ?5, ?6, message, progress
                 FROM entries WHERE id = ?1 AND inbox = ?2 AND chat = ?3",
                (id, inbox, chat, now, later(now, *keep), reason),
            )?;
        }
        Change::Remove(_) => {}
    }
    let sql = "DELETE FROM entries WHERE id = ?1 AND inbox = ?2 AND chat = ?3";
    let removed = db.change(sql, (id, inbox, chat))?;
    count(db, inbox, -signed(removed))
}

fn release(
    db: &Connection,
    inbox: &str,
    chat: &str,
    seen: u64,
    wait: Duration,
    now: i64,
) -> Result<usize> {
    let sql = "SELECT max(id) FROM entries WHERE inbox = ?1 AND chat = ?2";
    let due_at = match db.value::<Option<i64>>(sql, (inbox, chat))?.flatten() {
        Some(last) if last > signed(seen) => now,
        Some(_) => later(now, wait),
        None => {
            return db.change(
                "DELETE FROM chats WHERE inbox = ?1 AND chat = ?2",
                (inbox, chat),
            );
        }
    };
    db.change(
        "UPDATE chats SET holder = NULL, token = NULL, news = 0, due_at = ?3
         WHERE inbox = ?1 AND chat = ?2",
        (inbox, chat, due_at),
    )
}
