//! All of a bot's state in one SQLite file.
//!
//! One thread owns the connection. The requests that arrive while it waits for the disk share the
//! next transaction, so every answer is durable and a busy bot pays for few flushes. Expired rows
//! are pruned in the background.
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

mod file;
mod inbox;
mod records;
mod schema;
mod sql;
mod writer;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

#[cfg(feature = "gateway")]
pub(crate) use self::file::checkpoint;
use self::writer::Writer;
use crate::message::Error;

/// A store of every kind, in a file that only its owner can read. Clones share it.
///
/// Several processes on one machine may open the file at once.
#[derive(Clone)]
pub struct SqliteStore {
    path: Arc<Path>,
    writer: Writer,
}

impl SqliteStore {
    /// Opens the file, or creates it and its folder, and brings its schema up to date.
    ///
    /// A file that is damaged, is another program's or is from a newer release is refused and left
    /// as it is.
    pub async fn open(path: impl Into<PathBuf>) -> Result<Self, OpenError> {
        let path: Arc<Path> = path.into().into();
        match Writer::start(path.clone()).await {
            Ok(writer) => Ok(Self { path, writer }),
            Err(source) => Err(OpenError { path, source }),
        }
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqliteStore").field(&self.path).finish()
    }
}

/// A [`SqliteStore`] could not be opened. Its source says why.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot open the store at {}", path.display())]
pub struct OpenError {
    path: Arc<Path>,
    source: Error,
}
