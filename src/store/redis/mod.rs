//! All of a bot's state on a Redis or Valkey server, for any number of replicas to share.
//!
//! Each request is one script, so it is atomic, and its times are the server's. It needs Redis 7 or
//! Valkey, not in cluster mode. What the server has acknowledged survives its crash only with
//! `appendonly yes` and `appendfsync always`, and `maxmemory-policy` must be `noeviction`:
//! [`RedisStore::durability_risks`] checks that. Under Sentinel it follows the primary.
//!
//! ```
//! # fn main() -> Result<(), tower_reply::BoxError> {
//! use tower_reply::{InboxLayer, SessionLayer, store::redis::RedisStore};
//!
//! let store = RedisStore::new("redis://127.0.0.1:6379")?.with_prefix("support-bot:");
//! let inbox = InboxLayer::new(store.clone(), "my-bot");
//! let sessions = SessionLayer::default().with_store(store);
//! # Ok(()) }
//! ```

mod connection;
mod health;
mod inbox;
mod index;
mod layers;
mod records;
mod script;
mod sentinel;
mod url;

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use redis::{FromRedisValue, Script, ToRedisArgs};
use tokio::{sync::Semaphore, time::timeout};

pub use self::url::InvalidUrl;
use self::{
    connection::{Connection, Target},
    script::{ADMIT, WORK},
};
use crate::{
    message::{Error, Overloaded},
    state::message_format::millis,
    util::debug_fields,
};

/// How many requests with large values may be under way at once, and how long one waits its turn.
const BULK_REQUESTS: usize = 2;
const BULK_WAIT: Duration = Duration::from_secs(5);

/// A store of every kind, on a server. Clones share their connections: one, and a second for large
/// values.
///
/// It connects when it is first used, and again after any break.
#[derive(Clone)]
pub struct RedisStore {
    connection: Arc<Connection>,
    /// A large value would hold up the lease renewals behind it.
    bulk: Arc<Connection>,
    /// Many large values at once would fill the server's output buffer.
    bulk_turns: Arc<Semaphore>,
    prefix: Arc<str>,
    /// The same for all the stores that share these keys.
    issuer: Arc<str>,
}

impl RedisStore {
    /// The server at a URL of one of these forms:
    ///
    /// ```text
    /// redis://[user:password@]host[:port][/database]
    /// redis+sentinel://[user:password@]host[:port][,host[:port]…]/name[/database]
    /// ```
    ///
    /// The second lists the sentinels that watch the primary `name`, and follows its failovers. Its
    /// login is the primary's. The sentinels' own is `?sentinel_username=…&sentinel_password=…`.
    ///
    /// `rediss` in place of `redis` uses TLS with the system's roots. That makes `ring` the
    /// process's default provider for rustls, if none is set.
    pub fn new(url: &str) -> Result<Self, InvalidUrl> {
        Ok(Self::at(url::parse(url)?, "tower-reply:".into()))
    }

    /// Starts every key with `prefix`: `tower-reply:` by default.
    #[must_use]
    pub fn with_prefix(self, prefix: impl Into<Arc<str>>) -> Self {
        Self::at(self.connection.target().clone(), prefix.into())
    }

    fn at(target: Target, prefix: Arc<str>) -> Self {
        let connection = || Arc::new(Connection::new(target.clone(), prefix.clone()));
        Self {
            connection: connection(),
            bulk: connection(),
            bulk_turns: Arc::new(Semaphore::new(BULK_REQUESTS)),
            issuer: format!("redis://{}/{prefix}", target.database()).into(),
            prefix,
        }
    }

    /// A request whose name starts with `bulk_` goes over the connection for large values.
    fn request<T: FromRedisValue + Send + 'static>(
        &self,
        script: &'static Script,
        name: &'static str,
        arguments: &impl ToRedisArgs,
    ) -> BoxFuture<'static, Result<T, Error>> {
        let mut call = script.prepare_invoke();
        call.arg(&*self.prefix).arg(name).arg(arguments);
        let store = self.clone();
        let request = async move {
            if !name.starts_with("bulk_") {
                return store.connection.invoke(&call).await;
            }
            let busy = |_| {
                Error::new(Overloaded::new(
                    "large requests to the store",
                    BULK_REQUESTS,
                ))
            };
            let turn = timeout(BULK_WAIT, store.bulk_turns.acquire()).await;
            let _turn = turn.map_err(busy)?;
            store.bulk.invoke(&call).await
        };
        // A task of its own starts the request at the call. The connection's timeouts bound its life.
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => {
                let task = runtime.spawn(request);
                Box::pin(async { task.await.map_err(Error::new)? })
            }
            Err(_) => Box::pin(request),
        }
    }
}

/// The server's counts are signed.
fn count(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

/// How long to keep something, as the scripts take it: empty is for ever.
fn keep(ttl: Option<Duration>) -> String {
    ttl.map(|ttl| millis(ttl).to_string()).unwrap_or_default()
}

debug_fields!(RedisStore, prefix);
