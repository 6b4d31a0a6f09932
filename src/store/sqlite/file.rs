//! Opens the file, and writes nothing to one that is not sound and ours.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{
    schema::{self, MIGRATIONS},
    sql::plain,
};
use crate::message::Error;

/// How long to wait for another process's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Database {
    pub(super) connection: Connection,
    /// Locked, and shared among all the processes that have the database open.
    _presence: File,
}

pub(super) fn open(path: &Path) -> Result<Database, Error> {
    // SQLite gives a meaning of its own to some relative names, such as `:memory:`.
    let path = &std::path::absolute(path).map_err(Error::new)?;
    create(path).map_err(Error::new)?;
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
    connection.set_prepared_statement_cache_capacity(64);
    let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                    PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY;";
    connection.execute_batch(settings).map_err(plain)?;
    schema::migrate(&mut connection, MIGRATIONS)?;
    if is_alone {
        schema::forget_processes(&connection).map_err(plain)?;
        (presence.unlock().and_then(|()| presence.lock_shared())).map_err(Error::new)?;
    }
    Ok(Database {
        connection,
        _presence: presence,
    })
}

/// Moves the write-ahead log into the file, which is then whole without it.
///
/// SQLite does so when the connection closes, but a process that exits does not wait for that.
#[cfg(feature = "gateway")]
pub(crate) fn checkpoint(path: &Path) -> Result<(), Error> {
    let path = std::path::absolute(path).map_err(Error::new)?;
    let connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(plain)?;
    let pragmas = "PRAGMA fullfsync = ON; PRAGMA wal_checkpoint(TRUNCATE);";
    connection.execute_batch(pragmas).map_err(plain)
}

fn connect(path: &Path, access: OpenFlags) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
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

fn inspect(path: &Path) -> Result<(), Error> {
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
    match verdict.map_err(refusal)?.as_str() {
        "ok" => schema::version(&connection, MIGRATIONS.len()).map(drop),
        fault => Err(damaged(fault)),
    }
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// For a file that someone else made, or restored from a backup.
#[cfg(unix)]
fn keep_private(path: &Path) {
    use std::os::unix::fs::PermissionsExt;
    for file in ["", "-wal", "-shm"].map(|suffix| beside(path, suffix)) {
        if fs::metadata(&file).is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0)
            && let Err(error) = fs::set_permissions(&file, fs::Permissions::from_mode(0o600))
        {
            tracing::warn!(file = %file.display(), %error, "others can read the store");
        }
    }
}

#[cfg(not(unix))]
fn keep_private(_: &Path) {}
