//! Where the gateway keeps its state.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::BoxFuture;

use crate::{
    Error,
    failover::HealthStore,
    inbox::InboxStore,
    session::SessionStore,
    store::{
        RecordStore, Roster,
        redis::RedisStore,
        sqlite::{OpenError, SqliteStore},
    },
};

/// A store that can keep all of a gateway's state. See
/// [`GatewayBuilder::with_store`](super::GatewayBuilder::with_store).
///
/// For a type that has the five traits, `impl Store for MyStore {}` is enough.
pub trait Store: InboxStore + SessionStore + HealthStore + RecordStore + Roster {
    /// Every inbox that has ever held a message. Only a store that version 0.1 wrote needs this, to
    /// find the inbox of a channel that has been renamed since.
    fn inbox_names(&self) -> BoxFuture<'_, Result<BTreeSet<String>, Error>> {
        Box::pin(async { Ok(BTreeSet::new()) })
    }
}

impl Store for SqliteStore {
    fn inbox_names(&self) -> BoxFuture<'_, Result<BTreeSet<String>, Error>> {
        Box::pin(Self::inbox_names(self))
    }
}

impl Store for RedisStore {
    fn inbox_names(&self) -> BoxFuture<'_, Result<BTreeSet<String>, Error>> {
        Box::pin(Self::inbox_names(self))
    }
}

pub(super) type Storage = Arc<dyn Store>;

/// A store, and how to name it to an operator.
#[derive(Clone)]
pub(crate) struct Location {
    /// `None` for `memory`.
    pub(super) storage: Option<Storage>,
    /// The same store, if it is a SQLite file.
    pub(super) file: Option<SqliteStore>,
    /// Its URL, without a password.
    pub(super) shown: String,
    /// Why this may not be the store that the operator expects.
    pub(super) warning: Option<String>,
}

impl Location {
    /// A store that is no file.
    pub(super) fn new(storage: Option<Storage>, shown: String) -> Self {
        Self {
            storage,
            file: None,
            shown,
            warning: None,
        }
    }

    /// Opens a file. A server is not contacted yet, so that a replica can start while it is down.
    pub(super) async fn open(&self) -> Result<(), OpenError> {
        if let Some(warning) = &self.warning {
            tracing::warn!("{warning}");
        }
        if let Some(store) = &self.file {
            store.ensure_open().await?;
            let path = std::path::absolute(store.path());
            let path = path.as_deref().unwrap_or(store.path());
            tracing::info!(file = %path.display(), "opened the store");
        }
        Ok(())
    }

    /// Checkpoints a file, so that it needs no `-wal` file and holds no deleted text. A failure
    /// loses nothing.
    pub(super) async fn close(&self) {
        if let Err(error) = self.erase_deleted().await {
            let error = format_args!("{error:#}");
            tracing::warn!(error, "could not tidy the store");
        }
    }

    pub(super) async fn erase_deleted(&self) -> Result<(), Error> {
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
