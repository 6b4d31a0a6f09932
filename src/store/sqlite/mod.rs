//! All of a bot's state in one SQLite file.
//!
//! One thread owns the connection. The requests that arrive while it waits for the disk share the
//! next transaction, so every answer is durable and a busy bot pays for few flushes. Expired rows
//! are pruned in the background.
//!
//! What is deleted is overwritten, and leaves the write-ahead log within ten seconds. Call
//! [`SqliteStore::checkpoint`] before the process ends.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("state.db");
//! use tower_reply::{InboxLayer, SessionLayer, store::sqlite::SqliteStore};
//!
//! let store = SqliteStore::open(path).await?;
//! let inbox = InboxLayer::new(store.clone(), "my-bot");
//! let sessions = SessionLayer::default().with_store(store);
//! # Ok(()) }
//! ```

mod backup;
mod erase;
mod file;
mod guard;
mod inbox;
mod layers;
mod paths;
mod records;
mod schema;
mod sql;
mod writer;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use rusqlite::{Transaction, TransactionBehavior};

use self::{
    file::Access,
    sql::Statements,
    writer::{Kind, Writer},
};
use crate::{message::Error, store::StoreFuture, util::debug_fields};

/// About what storing a message adds to the log.
const PROBE_BYTES: i64 = 64 * 1024;

/// A store of every kind, in a file that only its owner can read. Clones share it.
///
/// Several processes on one machine may open the file at once. If it or its log is deleted or
/// replaced while it is open, every request fails.
#[derive(Clone)]
pub struct SqliteStore {
    path: Arc<Path>,
    /// The same for all the stores that share the file.
    issuer: Arc<str>,
    writer: Writer,
}

impl SqliteStore {
    /// Opens the file, or creates it and its folder, and brings its schema up to date.
    ///
    /// A file that is damaged, is another program's or is from a newer release is refused and left
    /// as it is.
    pub async fn open(path: impl Into<PathBuf>) -> Result<Self, OpenError> {
        let store = Self::new(path);
        store.ensure_open().await.map(|()| store)
    }

    /// Opens a file that exists, and never changes it. Every write fails, and so does reading
    /// records from a file whose schema is still version 1.
    pub async fn open_read_only(path: impl Into<PathBuf>) -> Result<Self, OpenError> {
        let store = Self::with_access(path.into(), Access::ReadOnly);
        store.ensure_open().await.map(|()| store)
    }

    /// Like [`open`](Self::open), but the file is not touched until the store is first used.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self::with_access(path.into(), Access::ReadWrite)
    }

    fn with_access(path: PathBuf, access: Access) -> Self {
        // SQLite gives a meaning of its own to some relative names, such as `:memory:`.
        let absolute = std::path::absolute(&path).unwrap_or_else(|_| Path::new(".").join(&path));
        Self {
            path: path.into(),
            issuer: format!("sqlite://{}", absolute.display()).into(),
            writer: Writer::new(absolute, access),
        }
    }

    /// The path that it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the file now, unless it is open.
    pub async fn ensure_open(&self) -> Result<(), OpenError> {
        let opened = self.writer.submit(Kind::Read, |_, _| Ok(())).await;
        opened.map_err(|source| OpenError {
            path: self.path.clone(),
            source,
        })
    }

    /// Deletes what has expired, and moves the write-ahead log into the file. That is then whole by
    /// itself, and holds no byte of anything deleted. It fails if another process goes on reading.
    ///
    /// The log is also moved after the last clone is dropped, but a process that exits does not wait.
    pub fn checkpoint(&self) -> StoreFuture<()> {
        self.writer.read(|db, now| {
            let mut has_more = Ok(true);
            while matches!(has_more, Ok(true)) {
                has_more = schema::prune(db, now);
            }
            // Even if pruning failed, as on a full disk.
            erase::empty_log(db, sql::BUSY_TIMEOUT)?;
            has_more.map(drop)
        })
    }

    /// Fails if a message could not be stored now, as on a full disk. It commits nothing, and waits
    /// for no flush.
    pub fn check_writable(&self) -> StoreFuture<()> {
        self.writer.read(|db, _| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let probe = "REPLACE INTO records VALUES ('', '', 0, zeroblob(?1))";
            db.change(probe, [PROBE_BYTES])?;
            // The pages go to the log, where the next transaction overwrites them.
            db.cache_flush()?;
            transaction.rollback()
        })
    }

    /// Copies the store as it is now to a new file that only its owner can read, and gives that
    /// file's size. Writes go on meanwhile, and an older schema is copied as it is.
    ///
    /// It fails if `to` exists. The copy gets that name only once it is whole and flushed.
    pub async fn backup(&self, to: impl Into<PathBuf>) -> Result<u64, Error> {
        let (from, to) = (std::path::absolute(&self.path), to.into());
        let copy = move || {
            let copied = backup::back_up(&from.map_err(Error::new)?, &to);
            copied.map_err(|error| {
                let to = to.display();
                Error::new(format!("cannot copy the store to {to}: {error:#}"))
            })
        };
        let copied = tokio::task::spawn_blocking(copy).await;
        copied.map_err(Error::new)?
    }

    /// The name of every inbox that has had a message.
    pub async fn inbox_names(&self) -> Result<BTreeSet<String>, Error> {
        let names = self
            .writer
            .read(|db, _| db.rows("SELECT name FROM inboxes", []));
        Ok(names.await?.into_iter().map(|(name,)| name).collect())
    }
}

debug_fields!(SqliteStore, path);

/// A [`SqliteStore`] could not be opened. Its source says why.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot open the store at {}", path.display())]
pub struct OpenError {
    path: Arc<Path>,
    source: Error,
}
