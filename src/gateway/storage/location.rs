use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::sync::OnceCell;

use super::{Storage, monitor::Monitor};
use crate::{
    Error,
    store::sqlite::{OpenError, SqliteStore},
    util::unique,
};

/// A store, and how to name it to an operator.
#[derive(Clone)]
pub(crate) struct Location {
    /// `None` for `memory`.
    pub(in crate::gateway) storage: Option<Storage>,
    /// The same store, if it is a SQLite file.
    pub(in crate::gateway) file: Option<SqliteStore>,
    /// Its URL, without a password.
    pub(in crate::gateway) shown: String,
    /// Why this may not be the store that the operator expects.
    pub(in crate::gateway) warning: Option<String>,
    monitor: Option<Arc<Monitor>>,
    /// The file once it is open, if only for reading. Opening checks all of it.
    reader: Arc<OnceCell<Storage>>,
}

impl Location {
    /// A store that is no file.
    pub(in crate::gateway) fn new(storage: Option<Storage>, shown: String) -> Self {
        Self {
            monitor: storage.clone().map(Monitor::new).map(Arc::new),
            storage,
            file: None,
            shown,
            warning: None,
            reader: Arc::default(),
        }
    }

    pub(in crate::gateway) fn of_file(store: SqliteStore, warning: Option<String>) -> Self {
        let shown = format!("sqlite://{}", absolute(store.path()).display());
        Self {
            file: Some(store.clone()),
            warning,
            ..Self::new(Some(Arc::new(store)), shown)
        }
    }

    /// Opens a file. A server is not waited for, so that a replica can start while it is down.
    pub(in crate::gateway) async fn open(&self) -> Result<(), OpenError> {
        if let Some(store) = &self.file {
            store.ensure_open().await?;
            let _ = self.reader.set(Arc::new(store.clone()));
        } else if let Some(monitor) = &self.monitor {
            monitor.watch_settings();
        }
        Ok(())
    }

    /// The store, to read it. A SQLite file is neither created nor changed, so there may be none.
    pub(in crate::gateway) async fn for_reading(&self) -> Result<Option<Storage>, Error> {
        let Some(file) = &self.file else {
            return Ok(self.storage.clone());
        };
        if self.is_unused()? {
            return Ok(None);
        }
        let open = || async {
            let store = SqliteStore::open_read_only(file.path()).await;
            store.map(|it| Arc::new(it) as Storage).map_err(Error::new)
        };
        self.reader.get_or_try_init(open).await.cloned().map(Some)
    }

    /// Whether it is a SQLite file that has yet to be made.
    pub(in crate::gateway) fn is_unused(&self) -> Result<bool, Error> {
        let Some(path) = self.file.as_ref().map(SqliteStore::path) else {
            return Ok(false);
        };
        match path.metadata() {
            Ok(file) => Ok(file.is_file() && file.len() == 0),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
            Err(error) => Err(Error::new(format!(
                "cannot look at {}: {error}",
                path.display()
            ))),
        }
    }

    /// Fails if a message could not be stored now.
    pub(in crate::gateway) async fn check_writable(&self) -> Result<(), Error> {
        match &self.monitor {
            Some(monitor) => monitor.check_writable().await,
            None => Ok(()),
        }
    }

    /// Fails if `serve` could not make the file, and its folders. It leaves nothing behind.
    pub(in crate::gateway) fn check_creatable(file: &Path) -> Result<(), Error> {
        let file = absolute(file);
        let folder = file.ancestors().skip(1).find(|it| it.exists());
        let folder = folder.unwrap_or(&file);
        let trial = folder.join(format!(".tower-reply-{:x}", unique()));
        let made = fs::File::create_new(&trial).map(drop);
        made.and_then(|()| fs::remove_file(&trial)).map_err(|error| {
            Error::new(format!(
                "no file can be made in {}: {error}; mend that, or name another file in `store.url`",
                folder.display()
            ))
        })
    }

    /// Checkpoints a file, so that it needs no `-wal` file and holds no deleted text. A failure
    /// loses nothing.
    pub(in crate::gateway) async fn close(&self) {
        if let Err(error) = self.erase_deleted().await {
            let error = format_args!("{error:#}");
            tracing::warn!(error, "could not tidy the store");
        }
    }

    pub(in crate::gateway) async fn erase_deleted(&self) -> Result<(), Error> {
        let Some(store) = &self.file else {
            return Ok(());
        };
        store.checkpoint().await.map_err(|error| {
            Error::new(format!(
                "deleted text may remain in {}, and the latest changes in its -wal file: {error:#}",
                store.path().display()
            ))
        })
    }
}

/// The file itself need not exist, and may be a link.
fn absolute(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    let tidied = || Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?));
    tidied().unwrap_or(file)
}
