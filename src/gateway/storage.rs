//! The store that the config names, and an operator's view of it.

use std::{fmt, sync::Arc, time::Duration};

use super::{Config, Gateway, config::Location, models::ModelStack};
use crate::{
    Error,
    failover::{FailoverHandle, HealthStore, ProfileStatus},
    inbox::{InboxStore, MemoryInbox},
    session::SessionStore,
    store::{
        Roster,
        sqlite::{self, SqliteStore},
    },
};

/// A load balancer waits little longer than this for `/readyz`.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// A store that outlives the process.
pub(super) type Storage = Arc<dyn Durable>;

pub(super) trait Durable: InboxStore + SessionStore + HealthStore + Roster {}

impl<S: InboxStore + SessionStore + HealthStore + Roster> Durable for S {}

/// `None` for `memory`. A server is not reached yet, so that a replica can start while it is away.
pub(super) async fn open(config: &Config) -> Result<Option<Storage>, Error> {
    Ok(match config.store.location().map_err(Error::new)? {
        Location::Memory => None,
        Location::Sqlite(path) => {
            Some(Arc::new(SqliteStore::open(path).await.map_err(Error::new)?))
        }
        Location::Redis(store) => Some(Arc::new(store)),
    })
}

/// Leaves a file fit to be copied or replaced by itself. A failure loses nothing.
pub(super) async fn close(location: Location) {
    if let Location::Sqlite(path) = location
        && let Ok(Err(error)) = tokio::task::spawn_blocking(move || sqlite::checkpoint(&path)).await
    {
        let error = format_args!("{error:#}");
        tracing::warn!(error, "the latest changes remain in the store's -wal file");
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
    /// Opens the store without serving. A SQLite file that does not exist is not created.
    pub async fn stored(&self) -> Result<Stored, Error> {
        let storage = match self.config.store.location().map_err(Error::new)? {
            Location::Sqlite(path) if !path.try_exists().map_err(Error::new)? => None,
            _ => open(&self.config).await?,
        };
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
