//! A chat across all the inboxes. The indexes start with the inbox, so each query goes through those.

use std::collections::BTreeSet;

use rusqlite::{Connection, Result};

use crate::{
    inbox::{ChatBacklog, KeptMessage},
    store::sqlite::sql::{Statements, signed},
};

fn inboxes(db: &Connection) -> Result<impl Iterator<Item = String> + use<>> {
    let rows = db.rows::<(String,)>("SELECT name FROM inboxes", [])?;
    Ok(rows.into_iter().map(|(name,)| name))
}

pub(super) fn list(
    db: &Connection,
    first: &str,
    end: &[u8],
    limit: usize,
    now: i64,
) -> Result<Vec<ChatBacklog>> {
    let db = db.unchecked_transaction()?;
    let mut names = BTreeSet::from_iter(db.rows::<(String,)>(
        "SELECT DISTINCT chat FROM dead_letters
         WHERE chat >= ?1 AND chat < CAST(?2 AS TEXT) AND +expires_at > ?3 ORDER BY chat LIMIT ?4",
        (first, end, now, signed(limit)),
    )?);
    for inbox in inboxes(&db)? {
        names.extend(db.rows::<(String,)>(
            "SELECT chat FROM chats
             WHERE inbox = ?1 AND chat >= ?2 AND chat < CAST(?3 AS TEXT) ORDER BY chat LIMIT ?4",
            (inbox, first, end, signed(limit)),
        )?);
    }
    let backlog = |(chat,): (String,)| {
        let counts = db.rows::<(i64, i64)>(
            "SELECT (SELECT count(*) FROM inboxes CROSS JOIN entries ON inbox = name AND chat = ?1),
                    (SELECT count(*) FROM dead_letters WHERE chat = ?1 AND +expires_at > ?2)",
            (&chat, now),
        );
        let (entries, dead) = counts?.pop().unwrap_or_default();
        Ok(ChatBacklog::new(
            chat,
            entries.cast_unsigned(),
            dead.cast_unsigned(),
        ))
    };
    names.into_iter().take(limit).map(backlog).collect()
}

pub(super) fn messages(
    db: &Connection,
    chat: &str,
    after: u64,
    limit: usize,
    now: i64,
) -> Result<Vec<KeptMessage>> {
    type Row = (i64, Vec<u8>, Option<String>);
    let db = db.unchecked_transaction()?;
    let mut rows = db.rows::<Row>(
        "SELECT id, message, reason FROM dead_letters
         WHERE chat = ?1 AND id > ?2 AND +expires_at > ?3 ORDER BY id LIMIT ?4",
        (chat, signed(after), now, signed(limit)),
    )?;
    for inbox in inboxes(&db)? {
        rows.extend(db.rows::<Row>(
            "SELECT id, message, NULL FROM entries
             WHERE inbox = ?1 AND chat = ?2 AND id > ?3 ORDER BY id LIMIT ?4",
            (inbox, chat, signed(after), signed(limit)),
        )?);
    }
    rows.sort_by_key(|(id, ..)| *id);
    let kept = |(id, message, reason): Row| KeptMessage::new(id.cast_unsigned(), message, reason);
    Ok(rows.into_iter().take(limit).map(kept).collect())
}

pub(super) fn erase(db: &Connection, chat: &str, token: Option<i64>) -> Result<()> {
    db.change("DELETE FROM dead_letters WHERE chat = ?1", [chat])?;
    for inbox in inboxes(db)? {
        let sql = "DELETE FROM entries WHERE inbox = ?1 AND chat = ?2";
        let removed = db.change(sql, (&inbox, chat))?;
        let sql = "UPDATE inboxes SET entries = entries - ?2 WHERE name = ?1 AND ?2 > 0";
        db.change(sql, (&inbox, signed(removed)))?;
        db.change(
            "DELETE FROM chats WHERE inbox = ?1 AND chat = ?2 AND (token IS NULL OR ?3 IS NULL)",
            (&inbox, chat, token),
        )?;
        let sql = "UPDATE chats SET token = ?3, news = 1 WHERE inbox = ?1 AND chat = ?2";
        db.change(sql, (&inbox, chat, token))?;
    }
    Ok(())
}
