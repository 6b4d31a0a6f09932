use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::BoxFuture;

use crate::{
    Error,
    failover::HealthStore,
    inbox::InboxStore,
    session::SessionStore,
    store::{RecordStore, Roster, StoreFuture, redis::RedisStore, sqlite::SqliteStore},
};

/// A store that can keep all of a gateway's state. See
/// [`GatewayBuilder::with_store`](crate::gateway::GatewayBuilder::with_store).
///
/// For a type that has the five traits, `impl Store for MyStore {}` is enough.
pub trait Store: InboxStore + SessionStore + HealthStore + RecordStore + Roster {
    /// Every inbox that has ever held a message. Only a store that version 0.1 wrote needs this, to
    /// find the inbox of a channel that has been renamed since.
    fn inbox_names(&self) -> BoxFuture<'_, Result<BTreeSet<String>, Error>> {
        Box::pin(async { Ok(BTreeSet::new()) })
    }

    /// Fails if a message could not be stored now. `/readyz` asks this, at most four times a second.
    /// By default it writes a small record that soon expires.
    fn check_writable(&self) -> StoreFuture<()> {
        let ttl = Duration::from_secs(60);
        self.set("readiness", "probe", Some("ok".into()), Some(ttl))
    }

    /// Each setting under which the store may lose an acknowledged message, in words for an
    /// operator. `serve` warns of them, and `check --probe` fails.
    fn durability_risks(&self) -> StoreFuture<Vec<String>> {
        StoreFuture::ready(Vec::new())
    }
}

impl Store for SqliteStore {
    fn inbox_names(&self) -> BoxFuture<'_, Result<BTreeSet<String>, Error>> {
        Box::pin(Self::inbox_names(self))
    }

    fn check_writable(&self) -> StoreFuture<()> {
        Self::check_writable(self)
    }
}

impl Store for RedisStore {
    fn inbox_names(&self) -> BoxFuture<'_, Result<BTreeSet<String>, Error>> {
        Box::pin(Self::inbox_names(self))
    }

    fn check_writable(&self) -> StoreFuture<()> {
        Self::check_writable(self)
    }

    fn durability_risks(&self) -> StoreFuture<Vec<String>> {
        Self::durability_risks(self)
    }
}

pub(in crate::gateway) type Storage = Arc<dyn Store>;
