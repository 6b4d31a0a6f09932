//! Who holds which chat.

use std::time::Duration;

use rusqlite::{Connection, Result};

use crate::store::{
    Lease,
    sqlite::sql::{Statements, later, signed},
};

/// A pause this long between two polls is no sign that the store was down.
const USUAL_SILENCE_MS: i64 = 200;

/// Gives each chat with its token.
pub(super) fn acquire(
    db: &Connection,
    inbox: &str,
    holder: i64,
    token: i64,
    limit: usize,
    now: i64,
) -> Result<Vec<(String, i64)>> {
    let mut due: Vec<(String, Option<i64>)> = Vec::new();
    for lapsed in run_down_terms(db, inbox, now)? {
        due.extend(db.rows(
            "SELECT chat, iif(holder = ?2, token, NULL) FROM chats INDEXED BY chats_by_holder
             WHERE inbox = ?1 AND holder = ?3 LIMIT ?4",
            (inbox, holder, lapsed, signed(limit - due.len())),
        )?);
    }
    due.extend(db.rows(
        "SELECT chat, NULL FROM chats WHERE inbox = ?1 AND due_at <= ?2 ORDER BY due_at LIMIT ?3",
        (inbox, now, signed(limit - due.len())),
    )?);
    let mut leases = Vec::new();
    for (chat, own_token) in due {
        let token = own_token.unwrap_or(token);
        db.change(
            "UPDATE chats SET holder = ?3, token = ?4, due_at = ?5, news = 0
             WHERE inbox = ?1 AND chat = ?2",
            (inbox, &chat, holder, token, i64::MAX),
        )?;
        leases.push((chat, token));
    }
    leases.extend(db.rows::<(String, i64)>(
        "UPDATE chats INDEXED BY chats_with_news SET news = 0
         WHERE inbox = ?1 AND holder = ?2 AND news = 1 RETURNING chat, token",
        (inbox, holder),
    )?);
    Ok(leases)
}

/// Gives the holders whose term is over. Each row is written at most ten times in a term.
fn run_down_terms(db: &Connection, inbox: &str, now: i64) -> Result<Vec<i64>> {
    let sql = "SELECT holder, term, remaining, checked_at FROM holders WHERE inbox = ?1";
    let mut lapsed = Vec::new();
    for (holder, term, before, checked_at) in db.rows::<(i64, i64, i64, i64)>(sql, [inbox])? {
        let passed = now.saturating_sub(checked_at).max(0);
        let counted = passed.min(USUAL_SILENCE_MS.max(term / 5));
        let remaining = before.saturating_sub(counted).max(0);
        if remaining == 0 {
            lapsed.push(holder);
        } else if passed < term / 10 {
            continue;
        }
        let sql = "SELECT 1 FROM chats INDEXED BY chats_by_holder WHERE inbox = ?1 AND holder = ?2 LIMIT 1";
        if db.value::<bool>(sql, (inbox, holder))?.is_none() {
            let sql = "DELETE FROM holders WHERE inbox = ?1 AND holder = ?2";
            db.change(sql, (inbox, holder))?;
        } else if remaining != before {
            db.change(
                "UPDATE holders SET remaining = ?3, checked_at = ?4 WHERE inbox = ?1 AND holder = ?2",
                (inbox, holder, remaining, now),
            )?;
        }
    }
    Ok(lapsed)
}

pub(super) fn renew(
    db: &Connection,
    inbox: &str,
    holder: i64,
    term: Duration,
    now: i64,
) -> Result<()> {
    let sql = "REPLACE INTO holders VALUES (?1, ?2, ?3, ?3, ?4)";
    db.change(sql, (inbox, holder, later(0, term), now))
        .map(drop)
}

pub(super) fn held_by(db: &Connection, inbox: &str, holder: i64) -> Result<Vec<(String, i64)>> {
    db.rows(
        "SELECT chat, token FROM chats INDEXED BY chats_by_holder WHERE inbox = ?1 AND holder = ?2",
        (inbox, holder),
    )
}

pub(in crate::store::sqlite) fn is_held(db: &Connection, lease: &Lease) -> Result<bool> {
    let sql = "SELECT token FROM chats WHERE inbox = ?1 AND chat = ?2";
    let token = db.value(sql, (&*lease.inbox, &*lease.chat))?;
    Ok(token == Some(Some(lease.token.cast_signed())))
}

pub(super) fn release(
    db: &Connection,
    lease: &Lease,
    seen: u64,
    wait: Duration,
    now: i64,
) -> Result<()> {
    let (inbox, chat) = (&*lease.inbox, &*lease.chat);
    let sql = "SELECT max(id) FROM entries WHERE inbox = ?1 AND chat = ?2";
    let due_at = match db.value::<Option<i64>>(sql, (inbox, chat))?.flatten() {
        Some(last) if last > signed(seen) => now,
        Some(_) => later(now, wait),
        None => {
            let sql = "DELETE FROM chats WHERE inbox = ?1 AND chat = ?2";
            return db.change(sql, (inbox, chat)).map(drop);
        }
    };
    let sql = "UPDATE chats SET holder = NULL, token = NULL, news = 0, due_at = ?3
               WHERE inbox = ?1 AND chat = ?2";
    db.change(sql, (inbox, chat, due_at)).map(drop)
}
