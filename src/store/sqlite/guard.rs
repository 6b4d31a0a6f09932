//! Notices that the store's files were deleted, replaced or overwritten.
//!
//! SQLite goes on writing to the files that it opened, and a restart would find none of that.

use std::{
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use rusqlite::{Connection, ErrorCode, config::DbConfig};

use super::{
    backup, erase,
    paths::{SUFFIXES, beside},
    sql::{BUSY_TIMEOUT, Statements, plain},
};
use crate::message::Error;

/// A file's device and inode.
type Identity = (u64, u64);

pub(super) struct Guard {
    /// In the order of [`SUFFIXES`].
    files: [(PathBuf, Identity); 3],
    /// The database's size and time when its stamp was last found in it.
    verified: Option<(u64, SystemTime)>,
    log_size: u64,
    id: i64,
    round: i64,
    has_failed: bool,
}

enum Fault {
    /// A name no longer leads to the open file, which is still whole.
    Detached(String),
    /// The open file itself was changed.
    Overwritten(String),
    /// The check failed.
    Unknown(Error),
}

impl Guard {
    pub(super) fn new(path: &Path, connection: &Connection) -> Result<Self, Error> {
        let (id, round) = stamp(connection).map_err(plain)?;
        let [database, log, index] = SUFFIXES.map(|suffix| {
            let path = beside(path, suffix);
            let file = fs::metadata(&path).map_err(Error::new)?;
            Ok::<_, Error>((path, identity(&file)))
        });
        Ok(Self {
            files: [database?, log?, index?],
            verified: None,
            log_size: 0,
            id,
            round,
            has_failed: false,
        })
    }

    /// Makes every earlier copy of the file recognisable. A checkpoint must follow.
    pub(super) fn advance(&mut self, connection: &Connection) {
        // On a full disk the last stamp stays.
        let next = "UPDATE stamp SET round = round + 1 RETURNING round";
        if let Ok(Some(round)) = connection.value(next, []) {
            self.round = round;
        }
    }

    /// Fails until the files are back. At the first failure it saves what it can.
    pub(super) fn check(&mut self, connection: &Connection) -> Result<(), Error> {
        let (problem, is_whole) = match self.inspect(connection) {
            Ok(()) => {
                self.has_failed = false;
                return Ok(());
            }
            Err(Fault::Unknown(error)) => return Err(error),
            Err(Fault::Detached(problem)) => (problem, true),
            Err(Fault::Overwritten(problem)) => (problem, false),
        };
        if !self.has_failed {
            self.has_failed = true;
            tracing::error!("the store has stopped: {problem}");
            // Closing must not touch files that may now be another store's.
            let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
            if is_whole {
                self.rescue(connection);
            }
        }
        Err(Error::new(problem))
    }

    fn inspect(&mut self, connection: &Connection) -> Result<(), Fault> {
        let (database, log) = (self.find(0)?, self.find(1)?);
        self.find(2)?;

        if log.len() < self.log_size && self.is_log_cut(connection)? {
            return Err(Fault::Overwritten(format!(
                "{} was cut short while in use; restart the process",
                self.files[1].0.display()
            )));
        }
        self.log_size = log.len();

        let state = database.modified().ok().map(|time| (database.len(), time));
        if state != self.verified && !self.has_stamp(connection)? {
            return Err(Fault::Overwritten(format!(
                "{} was overwritten while in use; stop the process, remove the -wal file, and restore it again",
                self.files[0].0.display()
            )));
        }
        self.verified = state;
        Ok(())
    }

    /// The file with the nth suffix, if it is still the one that was opened.
    fn find(&self, nth: usize) -> Result<Metadata, Fault> {
        let (path, opened) = &self.files[nth];
        let fate = match fs::metadata(path) {
            Ok(file) if identity(&file) == *opened => return Ok(file),
            Ok(_) => "replaced",
            Err(error) if error.kind() == io::ErrorKind::NotFound => "deleted or moved",
            Err(error) => {
                let problem = format!("cannot look at {}: {error}", path.display());
                return Err(Fault::Unknown(Error::new(problem)));
            }
        };
        Err(Fault::Detached(format!(
            "{} was {fate} while in use; restart the process",
            path.display()
        )))
    }

    /// A checkpoint shortens the log too, but never to less than the pages that are in use.
    fn is_log_cut(&self, connection: &Connection) -> Result<bool, Fault> {
        let in_use = || {
            let pages = "PRAGMA wal_checkpoint(NOOP)";
            let pages: i64 = connection.query_row(pages, [], |row| row.get(1))?;
            let size: i64 = connection.query_row("PRAGMA page_size", [], |row| row.get(0))?;
            Ok(u64::try_from(pages * size).unwrap_or(0))
        };
        let in_use = || in_use().map_err(|error| Fault::Unknown(plain(error)));
        // Before and after, since another process may be emptying the log.
        let (before, size, after) = (in_use()?, self.find(1)?.len(), in_use()?);
        Ok(size < before.min(after))
    }

    /// A checkpoint changes the database too, but leaves its stamp or a later one.
    fn has_stamp(&self, connection: &Connection) -> Result<bool, Fault> {
        use ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
        // So that the page is read from the file.
        let uncached = connection.execute_batch("PRAGMA shrink_memory");
        match uncached.and_then(|()| stamp(connection)) {
            Ok((id, round)) => Ok(id == self.id && round >= self.round),
            Err(error) => match error.sqlite_error_code() {
                None | Some(DatabaseCorrupt | NotADatabase | Unknown) => Ok(false),
                Some(_) => Err(Fault::Unknown(plain(error))),
            },
        }
    }

    /// Acknowledged messages may now be only in files that vanish with this process.
    fn rescue(&self, connection: &Connection) {
        let [has_database, has_log] = [0, 1].map(|nth| self.find(nth).is_ok());
        // This also keeps the log from being applied to a new file. If both names are gone, the
        // log's index may be another store's by now.
        let is_moved =
            (has_database || has_log) && erase::empty_log(connection, BUSY_TIMEOUT).is_ok();
        if has_database && is_moved {
            return;
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let copy = beside(&self.files[0].0, &format!(".rescued-{}", now.as_secs()));
        match backup::copy(connection, &copy) {
            Ok(_) => tracing::error!(
                file = %copy.display(),
                "saved all that the store held; to go on with it, stop the process and put it in the store's place"
            ),
            Err(error) => {
                let error = format_args!("{error:#}");
                tracing::error!(error, "could not save what the store held");
            }
        }
    }
}

fn stamp(connection: &Connection) -> rusqlite::Result<(i64, i64)> {
    connection.query_row("SELECT id, round FROM stamp", [], |row| row.try_into())
}

#[cfg(unix)]
fn identity(file: &Metadata) -> Identity {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino())
}

/// Elsewhere a file that SQLite has open cannot be replaced.
#[cfg(not(unix))]
fn identity(_: &Metadata) -> Identity {
    (0, 0)
}
