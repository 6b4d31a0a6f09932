//! The store that the config names, and an operator's view of it.

use std::{
    collections::BTreeSet,
    fmt, io,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::future::BoxFuture;
use tokio_util::task::AbortOnDropHandle;

use super::{Gateway, config::Backend, inbox_name, models::ModelStack, unserved};
use crate::{
    Error,
    failover::{FailoverHandle, HealthStore, ProfileStatus},
    inbox::{InboxStore, MemoryInbox},
    session::SessionStore,
    store::{
        RecordStore, Roster,
        redis::RedisStore,
        sqlite::{OpenError, SqliteStore},
    },
};

/// A load balancer waits little longer than this for `/readyz`.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// A store that outlives the process.
pub(super) type Storage = Arc<dyn Durable>;

pub(super) trait Durable:
    InboxStore + SessionStore + HealthStore + RecordStore + Roster
{
    fn inbox_names(&self) -> BoxFuture<'_, Result<BTreeSet<String>, Error>>;
}

impl Durable for SqliteStore {
    fn inbox_names(&self) -> BoxFuture<'_, Result<BTreeSet<String>, Error>> {
        Box::pin(Self::inbox_names(self))
    }
}

impl Durable for RedisStore {
    fn inbox_names(&self) -> BoxFuture<'_, Result<BTreeSet<String>, Error>> {
        Box::pin(Self::inbox_names(self))
    }
}

/// Where the state is kept.
#[derive(Clone)]
pub(crate) struct Location {
    backend: Backend,
    /// Its URL, without a password.
    shown: String,
    /// Why this may not be the store that the operator expects.
    warning: Option<String>,
    /// Looks for inboxes that nobody serves, while the store is open.
    watch: Arc<Mutex<Option<AbortOnDropHandle<()>>>>,
}

impl Location {
    pub(super) fn new(backend: Backend, shown: String) -> Self {
        Self {
            backend,
            shown,
            warning: None,
            watch: Arc::default(),
        }
    }

    pub(super) fn with_warning(mut self, warning: String) -> Self {
        self.warning = Some(warning);
        self
    }

    /// `None` for `memory`.
    pub(super) fn storage(&self) -> Option<Storage> {
        match &self.backend {
            Backend::Memory => None,
            Backend::Sqlite(store) => Some(Arc::new(store.clone())),
            Backend::Redis(store) => Some(Arc::new(store.clone())),
        }
    }

    pub(super) fn file(&self) -> Option<&SqliteStore> {
        match &self.backend {
            Backend::Sqlite(store) => Some(store),
            Backend::Memory | Backend::Redis(_) => None,
        }
    }

    /// Opens it to serve. A server is not reached yet, so that a replica can start while it is away.
    pub(super) async fn open(&self) -> Result<(), OpenError> {
        if let Some(warning) = &self.warning {
            tracing::warn!("{warning}");
        }
        if let Some(store) = self.file() {
            store.ensure_open().await?;
            let path = std::path::absolute(store.path());
            let path = path.as_deref().unwrap_or(store.path());
            tracing::info!(file = %path.display(), "opened the store");
        }
        let watch = self.storage().map(unserved::watch);
        self.set_watch(watch.map(|watch| AbortOnDropHandle::new(tokio::spawn(watch))));
        Ok(())
    }

    /// Leaves a file that is whole by itself, and holds nothing deleted. A failure loses nothing.
    pub(super) async fn close(&self) {
        self.set_watch(None);
        if let Err(error) = self.erase_deleted().await {
            tracing::warn!(
                error = format_args!("{error:#}"),
                "could not tidy the store"
            );
        }
    }

    fn set_watch(&self, watch: Option<AbortOnDropHandle<()>>) {
        *self.watch.lock().unwrap_or_else(PoisonError::into_inner) = watch;
    }

    async fn erase_deleted(&self) -> Result<(), Error> {
        let Some(store) = self.file() else {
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

/// Why the store cannot be used now.
pub(super) async fn problem(storage: &Storage) -> Option<String> {
    match tokio::time::timeout(CHECK_TIMEOUT, storage.backlog()).await {
        Ok(answer) => answer.err().map(|error| format!("{error:#}")),
        Err(_) => Some(format!("no answer within {CHECK_TIMEOUT:?}")),
    }
}

/// What a gateway has stored, whether it is running or not.
pub struct Stored {
    location: Location,
    storage: Option<Storage>,
    empty: MemoryInbox,
    health: Option<FailoverHandle>,
}

impl Gateway {
    /// Opens the store to read it. A SQLite file is neither created nor changed.
    pub async fn stored(&self) -> Result<Stored, Error> {
        let location = &self.shared.location;
        let storage = match location.file() {
            Some(store) if is_unused(store)? => None,
            Some(store) => {
                let store = SqliteStore::open_read_only(store.path()).await;
                Some(Arc::new(store.map_err(Error::new)?) as Storage)
            }
            None => location.storage(),
        };
        self.view(storage)
    }

    /// Opens the store to replay or discard dead letters too. A SQLite file is not created.
    ///
    /// Call [`Stored::erase_deleted`] after the last change.
    pub async fn stored_for_writing(&self) -> Result<Stored, Error> {
        let location = &self.shared.location;
        if let Some(store) = location.file() {
            if is_unused(store)? {
                return self.view(None);
            }
            store.ensure_open().await.map_err(Error::new)?;
        }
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
            location: self.shared.location.clone(),
            storage,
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
        &self.location.shown
    }

    /// Says so if the store is in the working folder and not beside the config, or is in both.
    pub fn warning(&self) -> Option<&str> {
        self.location.warning.as_deref()
    }

    /// Whether there is anything to read: not with `memory`, nor before the first `serve`.
    pub fn exists(&self) -> bool {
        self.storage.is_some()
    }

    /// The backlog and the dead letters.
    pub fn inbox(&self) -> &dyn InboxStore {
        match &self.storage {
            Some(storage) => &**storage,
            None => &self.empty,
        }
    }

    /// Whether a running gateway answers the messages in this inbox. On SQLite, asking takes
    /// [`Gateway::stored_for_writing`].
    pub async fn is_served(&self, inbox: &str) -> Result<bool, Error> {
        match &self.storage {
            Some(storage) => inbox_name::is_served(storage, inbox).await,
            None => Ok(false),
        }
    }

    /// Takes what was discarded out of a SQLite file, as [`SqliteStore::checkpoint`] does.
    pub async fn erase_deleted(&self) -> Result<(), Error> {
        match self.exists() {
            true => self.location.erase_deleted().await,
            false => Ok(()),
        }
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
            .field("location", &self.location())
            .finish_non_exhaustive()
    }
}
