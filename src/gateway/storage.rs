//! The store that the config names, and an operator's view of it.

use std::{fmt, io, sync::Arc, time::Duration};

use super::{Gateway, config::Location, models::ModelStack};
use crate::{
    Error,
    failover::{FailoverHandle, HealthStore, ProfileStatus},
    inbox::{InboxStore, MemoryInbox},
    session::SessionStore,
    store::{
        Roster,
        sqlite::{OpenError, SqliteStore},
    },
};

/// A load balancer waits little longer than this for `/readyz`.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// A store that outlives the process.
pub(super) type Storage = Arc<dyn Durable>;

pub(super) trait Durable: InboxStore + SessionStore + HealthStore + Roster {}

impl<S: InboxStore + SessionStore + HealthStore + Roster> Durable for S {}

impl Location {
    /// `None` for `memory`.
    pub(super) fn storage(&self) -> Option<Storage> {
        match self {
            Self::Memory => None,
            Self::Sqlite(store) => Some(Arc::new(store.clone())),
            Self::Redis(store) => Some(Arc::new(store.clone())),
        }
    }

    /// A server is not reached yet, so that a replica can start while it is away.
    pub(super) async fn open(&self) -> Result<(), OpenError> {
        match self {
            Self::Sqlite(store) => store.ensure_open().await,
            Self::Memory | Self::Redis(_) => Ok(()),
        }
    }

    /// Leaves a file fit to be copied or replaced by itself. A failure loses nothing.
    pub(super) async fn close(&self) {
        if let Self::Sqlite(store) = self
            && let Err(error) = store.checkpoint().await
        {
            let error = format_args!("{error:#}");
            tracing::warn!(error, "the latest changes remain in the store's -wal file");
        }
    }
}

/// Why the store cannot be used now.
pub(super) async fn problem(storage: &Storage) -> Option<String> {
    match tokio::time::timeout(CHECK_TIMEOUT, storage.backlog()).await {
        Ok(answer) => answer.err().map(|error| format!("{error:#}")),
        Err(_) => Some(format!("no answer within {CHECK_TIMEOUT:?}")),
    }
}

/// What a gateway has stored, whether it is running or not.
pub struct Stored {
    location: String,
    inbox: Option<Arc<dyn InboxStore>>,
    empty: MemoryInbox,
    health: Option<FailoverHandle>,
}

impl Gateway {
    /// Opens the store to read it. A SQLite file is neither created nor changed.
    pub async fn stored(&self) -> Result<Stored, Error> {
        let storage = match &self.shared.location {
            Location::Sqlite(store) if is_unused(store)? => None,
            Location::Sqlite(store) => {
                let store = SqliteStore::open_read_only(store.path()).await;
                Some(Arc::new(store.map_err(Error::new)?) as Storage)
            }
            other => other.storage(),
        };
        self.view(storage)
    }

    /// Opens the store to replay or discard dead letters too. A SQLite file is not created.
    pub async fn stored_for_writing(&self) -> Result<Stored, Error> {
        let location = &self.shared.location;
        if let Location::Sqlite(store) = location
            && is_unused(store)?
        {
            return self.view(None);
        }
        location.open().await.map_err(Error::new)?;
        self.view(location.storage())
    }

    fn view(&self, storage: Option<Storage>) -> Result<Stored, Error> {
        let models = ModelStack::new(
            &self.config,
            &self.http,
            storage.as_ref(),
            &self.shared.metrics,
        );
        Ok(Stored {
            location: self.config.store.url.to_string(),
            inbox: storage.map(|storage| storage as _),
            empty: MemoryInbox::default(),
            health: models.map_err(Error::new)?.health,
        })
    }
}

fn is_unused(store: &SqliteStore) -> Result<bool, Error> {
    match store.path().metadata() {
        Ok(file) => Ok(file.is_file() && file.len() == 0),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
        Err(error) => Err(Error::new(format!(
            "cannot look at {}: {error}",
            store.path().display()
        ))),
    }
}

impl Stored {
    /// The store's URL, without its password.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// Whether there is anything to read: not with `memory`, nor before the first `serve`.
    pub fn exists(&self) -> bool {
        self.inbox.is_some()
    }

    /// The backlog and the dead letters.
    pub fn inbox(&self) -> &dyn InboxStore {
        self.inbox.as_deref().unwrap_or(&self.empty)
    }

    /// The health of the profiles in the config.
    pub async fn profiles(&self) -> Result<Vec<ProfileStatus>, Error> {
        let Some(health) = &self.health else {
            return Ok(Vec::new());
        };
        health.sync().await?;
        Ok(health.snapshot())
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stored")
            .field("location", &self.location)
            .finish_non_exhaustive()
    }
}
