//! Takes what was deleted out of the files.
//!
//! `secure_delete` zeroes a row where it lies. That leaves the earlier states of its page in the
//! write-ahead log, and all that version 1 deleted without zeroing.

use std::time::Duration;

use rusqlite::{Connection, ffi};

use super::sql::{BUSY_TIMEOUT, Statements};

/// Writers are blocked while a checkpoint waits for a reader, so a routine one soon gives up.
pub(super) const BRIEFLY: Duration = Duration::from_millis(100);

/// Moves the log into the file and cuts it to nothing. Fails if a reader outlasts `wait`.
pub(super) fn empty_log(connection: &Connection, wait: Duration) -> rusqlite::Result<()> {
    connection.busy_timeout(wait)?;
    let is_blocked = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    connection.busy_timeout(BUSY_TIMEOUT)?;
    match is_blocked? {
        true => Err(rusqlite::Error::SqliteFailure(
            ffi::Error::new(ffi::SQLITE_BUSY),
            Some("another process is using the file".into()),
        )),
        false => Ok(()),
    }
}

/// Vacuums a file that was at version 1.
pub(super) fn rebuild_if_due(connection: &Connection) -> rusqlite::Result<()> {
    let due = connection.value::<bool>("SELECT 1 FROM chores WHERE name = 'rebuild'", [])?;
    if due.is_none() {
        return Ok(());
    }
    // The copy is as large as the file, which need not fit in memory.
    let rebuilt = connection.execute_batch("PRAGMA temp_store = FILE; VACUUM");
    connection.execute_batch("PRAGMA temp_store = MEMORY")?;
    rebuilt?;
    connection.change("DELETE FROM chores WHERE name = 'rebuild'", [])?;
    Ok(())
}
