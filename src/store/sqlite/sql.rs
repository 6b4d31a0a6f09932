//! Small help in talking to SQLite.

use std::{path::Path, time::Duration};

use rusqlite::{Connection, OpenFlags, Params, Row, types::FromSql};
use sha2::{Digest, Sha256};

use crate::{message::Error, state::message_format::millis};

/// How long to wait for another process's transaction.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn connect(path: &Path, access: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

/// SQLite's error in its own words, without the code that repeats them.
pub(super) fn plain(error: rusqlite::Error) -> Error {
    Error::new(error.to_string())
}

/// SQLite's integers are signed. An id, a limit or a time never comes near the end of them.
pub(super) fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// `span` after `now`, in milliseconds since 1970.
pub(super) fn later(now: i64, span: Duration) -> i64 {
    now.saturating_add(signed(millis(span)))
}

/// When something expires that is kept for `ttl` from `now`, or for ever.
pub(super) fn expiry(now: i64, ttl: Option<Duration>) -> i64 {
    ttl.map_or(i64::MAX, |ttl| later(now, ttl))
}

/// What every text with `prefix` sorts before, once it is cast to text. No UTF-8 holds its last byte.
pub(super) fn end_of(prefix: &str) -> Vec<u8> {
    [prefix.as_bytes(), &[0xFF]].concat()
}

/// A message's key as it is stored. The key has its chat's id, and must outlast an erase of that chat.
pub(super) fn digest(key: &[u8]) -> Vec<u8> {
    Sha256::digest(key)[..16].to_vec()
}

/// Statements, each prepared once.
pub(super) trait Statements {
    /// Gives the number of rows that it changed.
    fn change(&self, sql: &str, values: impl Params) -> rusqlite::Result<usize>;

    fn rows<T>(&self, sql: &str, values: impl Params) -> rusqlite::Result<Vec<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>;

    /// The only column of the only row, if there is one.
    fn value<T: FromSql>(&self, sql: &str, values: impl Params) -> rusqlite::Result<Option<T>> {
        Ok(self.rows::<(T,)>(sql, values)?.pop().map(|(value,)| value))
    }
}

impl Statements for Connection {
    fn change(&self, sql: &str, values: impl Params) -> rusqlite::Result<usize> {
        self.prepare_cached(sql)?.execute(values)
    }

    fn rows<T>(&self, sql: &str, values: impl Params) -> rusqlite::Result<Vec<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        let mut statement = self.prepare_cached(sql)?;
        statement.query_map(values, |row| row.try_into())?.collect()
    }
}
