mod chats;
mod clock;
mod leases;

use std::{sync::Arc, time::Duration};

use rusqlite::{Connection, Result};

use self::clock::Clock;
pub(super) use self::leases::is_held;
use super::{
    SqliteStore,
    sql::{Statements, digest, end_of, later, signed},
};
use crate::{
    inbox::{
        Backlog, Change, ChatBacklog, DeadLetter, Entry, InboxStore, Insertion, KeptMessage,
        LeaseUpdate, NewEntry,
    },
    state::records::first_key,
    store::{Lease, StoreFuture},
};

impl SqliteStore {
    /// Makes leases of chats and their tokens.
    fn issue(&self, inbox: &Arc<str>) -> impl Fn(Vec<(String, i64)>) -> Vec<Lease> + use<> {
        let (inbox, issuer) = (inbox.clone(), self.issuer.clone());
        move |rows| {
            let lease = |(chat, token): (String, i64)| {
                Lease::new(inbox.clone(), chat, token.cast_unsigned()).with_issuer(issuer.clone())
            };
            rows.into_iter().map(lease).collect()
        }
    }
}

impl InboxStore for SqliteStore {
    fn insert(&self, inbox: &str, entry: NewEntry, capacity: usize) -> StoreFuture<Insertion> {
        let inbox = inbox.to_owned();
        self.writer.run(move |db, now| {
            let key = entry
                .key
                .as_ref()
                .map(|(key, keep)| (digest(key.as_bytes()), later(now, *keep)));
            if let Some((key, _)) = &key {
                let sql = "SELECT expires_at FROM seen WHERE inbox = ?1 AND key = ?2";
                if db.value(sql, (&inbox, key))? > Some(now) {
                    return Ok(Insertion::Duplicate);
                }
            }
            let entries = db.value("SELECT entries FROM inboxes WHERE name = ?1", [&inbox])?;
            let entries = entries.unwrap_or(0);
            if let Some(refusal) = check_share(db, &inbox, &entry, entries)? {
                return Ok(refusal);
            }
            if entries >= signed(capacity) {
                return Ok(Insertion::Full);
            }
            if let Some((key, until)) = key {
                db.change(
                    "REPLACE INTO seen VALUES (?1, ?2, ?3)",
                    (&inbox, key, until),
                )?;
            }
            let sender = entry.share.as_ref().map(|share| &*share.sender);
            push(db, &inbox, &entry.chat, sender, &entry.message, &[], now)?;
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
        let issue = self.issue(&inbox);
        self.writer.run(move |db, now| {
            let clock = Clock::read(db, now)?;
            let rows = leases::acquire(db, &inbox, holder, token.cast_signed(), limit, clock.now)?;
            if !rows.is_empty() {
                leases::renew(db, &inbox, holder, term, clock.now)?;
            }
            clock.save(db, !rows.is_empty())?;
            Ok(issue(rows))
        })
    }

    fn renew(&self, inbox: &str, holder: u64, term: Duration) -> StoreFuture<()> {
        let (inbox, holder) = (inbox.to_owned(), holder.cast_signed());
        self.writer
            .run(move |db, now| leases::renew(db, &inbox, holder, term, Clock::tick(db, now)?))
    }

    fn leases(&self, inbox: &str, holder: u64) -> StoreFuture<Vec<Lease>> {
        let inbox = Arc::from(inbox);
        let issue = self.issue(&inbox);
        self.writer
            .read(move |db, _| leases::held_by(db, &inbox, holder.cast_signed()).map(&issue))
    }

    fn read(&self, lease: &Lease, after: u64, limit: usize) -> StoreFuture<Vec<Entry>> {
        let Lease { inbox, chat, .. } = lease.clone();
        self.writer.read(move |db, now| {
            // One snapshot, so that another process's write cannot part an entry from its progress.
            let db = db.unchecked_transaction()?;
            let now = Clock::read(&db, now)?.now;
            let rows = db.rows(
                "SELECT id, stored_at, message, progress FROM entries
                 WHERE inbox = ?1 AND chat = ?2 AND id > ?3 ORDER BY id LIMIT ?4",
                (&*inbox, &*chat, signed(after), signed(limit)),
            )?;
            let entry = |(id, at, message, start): (i64, i64, Vec<u8>, Vec<u8>)| {
                let progress = whole_progress(&db, id, start)?;
                Ok(Entry::new(
                    id.cast_unsigned(),
                    age(at, now),
                    message,
                    progress,
                ))
            };
            rows.into_iter().map(entry).collect()
        })
    }

    fn write(&self, lease: &Lease, changes: Vec<Change>, update: LeaseUpdate) -> StoreFuture<bool> {
        let lease = lease.clone();
        self.writer.run(move |db, now| {
            if !is_held(db, &lease)? {
                return Ok(false);
            }
            for change in &changes {
                apply(db, &lease.inbox, &lease.chat, change, now)?;
            }
            if let LeaseUpdate::Release { seen, wait } = update {
                leases::release(db, &lease, seen, wait, Clock::tick(db, now)?)?;
            }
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
                push(db, inbox, chat, None, message, progress, now)?;
            }
            Ok(!letters.is_empty())
        })
    }

    fn discard(&self, id: u64) -> StoreFuture<bool> {
        let sql = "DELETE FROM dead_letters WHERE id = ?1 AND expires_at > ?2";
        self.writer
            .run(move |db, now| Ok(db.change(sql, (signed(id), now))? > 0))
    }

    fn chats(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> StoreFuture<Vec<ChatBacklog>> {
        let (first, end) = (first_key(prefix, after), end_of(prefix));
        self.writer
            .read(move |db, now| chats::list(db, &first, &end, limit, now))
    }

    fn messages(&self, chat: &str, after: u64, limit: usize) -> StoreFuture<Vec<KeptMessage>> {
        let chat = chat.to_owned();
        self.writer
            .read(move |db, now| chats::messages(db, &chat, after, limit, now))
    }

    fn erase(&self, chat: &str, token: Option<u64>) -> StoreFuture<()> {
        let (chat, token) = (chat.to_owned(), token.map(u64::cast_signed));
        self.writer.run(move |db, _| chats::erase(db, &chat, token))
    }
}

fn age(since: i64, now: i64) -> Duration {
    Duration::from_millis(now.saturating_sub(since).try_into().unwrap_or(0))
}

/// Says which share is used up, if any is. The inbox has `entries` in all.
fn check_share(
    db: &Connection,
    inbox: &str,
    entry: &NewEntry,
    entries: i64,
) -> Result<Option<Insertion>> {
    let Some(share) = &entry.share else {
        return Ok(None);
    };
    let has = |sql, name: &str, most: usize| -> Result<bool> {
        let most = signed(most);
        Ok(entries >= most && db.value(sql, (inbox, name))? >= Some(most))
    };
    let of_sender = "SELECT count(*) FROM entries WHERE inbox = ?1 AND sender = ?2";
    if has(of_sender, &share.sender, share.per_sender)? {
        return Ok(Some(Insertion::SenderFull));
    }
    let of_chat = "SELECT count(*) FROM entries WHERE inbox = ?1 AND chat = ?2";
    Ok(has(of_chat, &entry.chat, share.per_chat)?.then_some(Insertion::ChatFull))
}

fn push(
    db: &Connection,
    inbox: &str,
    chat: &str,
    sender: Option<&str>,
    message: &[u8],
    progress: &[u8],
    now: i64,
) -> Result<()> {
    let now = Clock::tick(db, now)?;
    db.change(
        "INSERT INTO entries VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)",
        (inbox, chat, now, message, progress, sender),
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

/// Adds the entry's parts to the `start` that its own row has.
fn whole_progress(db: &Connection, id: i64, mut start: Vec<u8>) -> Result<Vec<u8>> {
    let sql = "SELECT part FROM progress WHERE entry = ?1 ORDER BY number";
    for (part,) in db.rows::<(Vec<u8>,)>(sql, [id])? {
        start.extend(part);
    }
    Ok(start)
}

fn apply(db: &Connection, inbox: &str, chat: &str, change: &Change, now: i64) -> Result<()> {
    let id = signed(change.id());
    let sql = "SELECT 1 FROM entries WHERE id = ?1 AND inbox = ?2 AND chat = ?3";
    if db.value::<bool>(sql, (id, inbox, chat))?.is_none() {
        return Ok(());
    }
    match change {
        Change::Message(_, message) => {
            let sql = "UPDATE entries SET message = ?2 WHERE id = ?1";
            return db.change(sql, (id, &message[..])).map(drop);
        }
        Change::Progress(_, progress) => {
            let sql = "UPDATE entries SET progress = x'' WHERE id = ?1 AND length(progress) > 0";
            db.change(sql, [id])?;
            db.change("DELETE FROM progress WHERE entry = ?1", [id])?;
            let sql = "INSERT INTO progress VALUES (?1, 0, ?2)";
            return db.change(sql, (id, &progress[..])).map(drop);
        }
        Change::Append(_, number, part) => {
            let sql = "INSERT INTO progress SELECT ?1, ?2, ?3
                       WHERE ?2 > (SELECT coalesce(max(number), 0) FROM progress WHERE entry = ?1)";
            return db.change(sql, (id, signed(*number), &part[..])).map(drop);
        }
        Change::Bury(_, reason, keep) => {
            let start = db.value("SELECT progress FROM entries WHERE id = ?1", [id])?;
            let progress = whole_progress(db, id, start.unwrap_or_default())?;
            db.change(
                "INSERT INTO dead_letters SELECT id, inbox, chat, ?2, ?3, ?4, message, ?5
                 FROM entries WHERE id = ?1",
                (id, now, later(now, *keep), reason, progress),
            )?;
        }
        Change::Remove(_) => {}
    }
    db.change("DELETE FROM entries WHERE id = ?1", [id])?;
    count(db, inbox, -1)
}
