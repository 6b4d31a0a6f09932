//! Opens the file, and writes nothing to one that is not sound and ours.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::Path,
};

use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};

use super::{
    erase,
    guard::Guard,
    paths::{beside, keep_private, private},
    schema::{self, MIGRATIONS},
    sql::{connect, plain},
};
use crate::message::Error;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    ReadWrite,
    ReadOnly,
}

pub(super) struct Database {
    pub(super) connection: Connection,
    /// `None` if it is only read.
    pub(super) guard: Option<Guard>,
    /// Locked, and shared among all the processes that may write to the database.
    _presence: Option<File>,
}

impl Database {
    /// Fails if what is written now would not be found after a restart.
    pub(super) fn check_files(&mut self) -> Result<(), Error> {
        let guard = self.guard.as_mut();
        guard.map_or(Ok(()), |guard| guard.check(&self.connection))
    }
}

pub(super) fn open(path: &Path, access: Access) -> Result<Database, Error> {
    if access == Access::ReadWrite {
        return open_to_write(path);
    }
    // Later versions only add to the first, so an older file can be read as it is.
    let (connection, version) = inspect(path)?;
    if version == 0 {
        return Err(Error::new("it is empty"));
    }
    Ok(Database {
        connection,
        guard: None,
        _presence: None,
    })
}

fn open_to_write(given: &Path) -> Result<Database, Error> {
    create(given).map_err(Error::new)?;
    // SQLite follows links too. All processes must find one lock, whatever name they were given.
    let path = &fs::canonicalize(given).map_err(Error::new)?;
    inspect(path)?;
    keep_private(path);

    let mut presence = private();
    let presence = presence.create(true).open(beside(path, "-lock"));
    let presence = presence.map_err(Error::new)?;
    let is_alone = match presence.try_lock() {
        Ok(()) => true,
        Err(TryLockError::WouldBlock) => false,
        Err(TryLockError::Error(error)) => return Err(Error::new(error)),
    };
    if !is_alone {
        // Waits only while the first process sets the file up.
        presence.lock_shared().map_err(Error::new)?;
    }

    let mut connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(plain)?;
    // Such a process never looks at the version again, and would misread what this one writes.
    if schema::version(&connection, MIGRATIONS.len())? == 1
        && (!is_alone || is_locked_beside_link(given))
    {
        return Err(Error::new(
            "an earlier release is using it; stop that process first, since this one upgrades the file",
        ));
    }
    connection.set_prepared_statement_cache_capacity(64);
    // Otherwise a statement with a bound `LIMIT` is planned anew each time.
    let stable_plans = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true);
    stable_plans.map_err(plain)?;
    let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                    PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 20000000;
                    PRAGMA cache_size = -8192; PRAGMA temp_store = MEMORY;
                    PRAGMA secure_delete = ON;";
    connection.execute_batch(settings).map_err(plain)?;
    schema::migrate(&mut connection, MIGRATIONS)?;
    // On a full disk it is better to serve, and to try again at the next start.
    if let Err(error) = erase::rebuild_if_due(&connection) {
        tracing::warn!(%error, "what an earlier release deleted remains in the store's file");
    }
    if is_alone {
        schema::forget_processes(&connection).map_err(plain)?;
        presence
            .unlock()
            .and_then(|()| presence.lock_shared())
            .map_err(Error::new)?;
    }
    Ok(Database {
        guard: Some(Guard::new(path, &connection)?),
        connection,
        _presence: Some(presence),
    })
}

/// Version 1 locked a file beside the name that it was given, even if that was a link.
fn is_locked_beside_link(path: &Path) -> bool {
    path.is_symlink()
        && File::open(beside(path, "-lock"))
            .is_ok_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
}

/// Never opens a file that exists: closing it would drop the locks that SQLite holds on it.
fn create(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Err(io::Error::other("it is a folder"));
    }
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    match private().create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Gives a connection that only reads, and the version of the schema.
fn inspect(path: &Path) -> Result<(Connection, usize), Error> {
    let damaged = |detail: &str| {
        Error::new(format!(
            "it is damaged ({}); restore a backup, or move it away to start afresh",
            detail.replace('\n', " ")
        ))
    };
    let refusal = |error: rusqlite::Error| match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(&error.to_string()),
        _ => plain(error),
    };
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(refusal)?;
    let verdict = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
    let verdict = verdict.map_err(refusal)?;
    if verdict != "ok" {
        return Err(damaged(&verdict));
    }
    let version = schema::version(&connection, MIGRATIONS.len())?;
    match schema::first_missing(&connection, &MIGRATIONS[..version]).map_err(refusal)? {
        Some(part) => Err(damaged(&format!("it lacks the {part}"))),
        None => Ok((connection, version)),
    }
}
