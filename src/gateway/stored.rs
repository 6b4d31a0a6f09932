//! An operator's view of the store.

use std::{fmt, path::Path};

use super::{
    Gateway, inbox_name, profile_list,
    storage::{Location, Storage},
};
use crate::{
    Error,
    config::FailoverConfig,
    failover::{FailoverHandle, ProfileStatus},
    inbox::{InboxStore, MemoryInbox},
    store::sqlite::SqliteStore,
};

/// What a gateway has stored, whether it is running or not.
pub struct Stored {
    location: Location,
    storage: Option<Storage>,
    empty: MemoryInbox,
    health: Option<FailoverHandle>,
    failover: FailoverConfig,
}

impl Gateway {
    /// Opens the store to read it. A SQLite file is neither created nor changed.
    pub async fn stored(&self) -> Result<Stored, Error> {
        Ok(self.view(self.assembly.location.for_reading().await?))
    }

    /// Opens the store to replay or discard dead letters too. A SQLite file is not created.
    ///
    /// Call [`Stored::erase_deleted`] after the last change.
    pub async fn stored_for_writing(&self) -> Result<Stored, Error> {
        let location = &self.assembly.location;
        if let Some(store) = &location.file {
            if location.is_unused()? {
                return Ok(self.view(None));
            }
            store.ensure_open().await.map_err(Error::new)?;
        }
        Ok(self.view(location.storage.clone()))
    }

    fn view(&self, storage: Option<Storage>) -> Stored {
        let models = &self.assembly.models;
        let failover = models.failover(&self.config, storage.as_ref());
        Stored {
            location: self.assembly.location.clone(),
            storage,
            empty: MemoryInbox::default(),
            health: failover.map(|failover| failover.handle()),
            failover: self.config.failover.clone(),
        }
    }
}

impl Stored {
    /// The store's URL, without its password. A file has its absolute path.
    pub fn location(&self) -> &str {
        &self.location.shown
    }

    /// The path of a SQLite store, which may not exist yet.
    pub fn file(&self) -> Option<&Path> {
        self.location.file.as_ref().map(SqliteStore::path)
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

    /// Copies a SQLite store to a new file, as [`SqliteStore::backup`] does, and gives its size.
    pub async fn backup(&self, to: &Path) -> Result<u64, Error> {
        let location = self.location();
        let problem = match (&self.location.file, self.exists()) {
            (Some(store), true) => return store.backup(to).await,
            (Some(_), false) => format!("there is no store at {location} to copy"),
            (None, true) => format!(
                "only a SQLite store can be copied; back {location} up with its server's own tools, such as `redis-cli --rdb FILE`"
            ),
            (None, false) => "`store.url` is `memory`, so there is no store to copy".into(),
        };
        Err(Error::new(problem))
    }

    /// The health of the profiles that `serve` last started with, for which no secret is needed, and
    /// then of any others in the config.
    pub async fn profiles(&self) -> Result<Vec<ProfileStatus>, Error> {
        let mut profiles = Vec::new();
        if let Some(storage) = &self.storage {
            for profile in profile_list::load(storage).await? {
                profiles.push(profile.status(storage, &self.failover).await?);
            }
        }
        if let Some(health) = &self.health {
            health.sync().await?;
            let mut others = health.snapshot();
            let is_same =
                |a: &ProfileStatus, b: &ProfileStatus| (&a.provider, &a.id) == (&b.provider, &b.id);
            others.retain(|other| !profiles.iter().any(|it| is_same(it, other)));
            profiles.append(&mut others);
        }
        Ok(profiles)
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stored")
            .field("location", &self.location())
            .finish_non_exhaustive()
    }
}
