//! All of a bot's state on a Redis or Valkey server, for any number of replicas to share.
//!
//! Each request is one script, so it is atomic, and its times are the server's. It needs Redis 7 or
//! Valkey, not in cluster mode. What the server has acknowledged survives its crash only with
//! `appendonly yes` and `appendfsync always`, and `maxmemory-policy` must be `noeviction`.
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
mod inbox;
mod layers;
mod records;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::future::BoxFuture;
use redis::{Client, ConnectionAddr, FromRedisValue, Script, ToRedisArgs};

use self::connection::Connection;
use crate::{message::Error, state::message_format::millis, util::debug_fields};

/// The script that calls one of the functions in these files: a request gives its name and arguments.
fn script(flags: &str) -> Script {
    let functions = concat!(
        include_str!("common.lua"),
        include_str!("inbox.lua"),
        include_str!("layers.lua"),
        include_str!("records.lua"),
    );
    let call = "return requests[ARGV[2]](unpack(ARGV, 3, math.min(#ARGV, 12)))";
    Script::new(&format!("#!lua{flags}\n{functions}{call}\n"))
}

/// For what brings new work, which a server that is out of memory refuses.
static ADMIT: LazyLock<Script> = LazyLock::new(|| script(""));
/// For all else: work that has been taken must be able to finish, and so to free memory.
static WORK: LazyLock<Script> = LazyLock::new(|| script(" flags=allow-oom"));

/// A store of every kind, on a server. Clones share one connection.
///
/// It connects when it is first used, and again after any break.
#[derive(Clone)]
pub struct RedisStore {
    connection: Arc<Connection>,
    prefix: Arc<str>,
    /// The same for all the stores that share these keys.
    issuer: Arc<str>,
}

/// A URL names no Redis server. The URL is not shown, since it may hold a password.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "expected a URL of the form `redis://[user:password@]host[:port][/database]`, or `rediss://…`"
)]
#[non_exhaustive]
pub struct InvalidUrl;

impl RedisStore {
    /// The server at a `redis://` URL, or at a `rediss://` one for TLS with the system's roots.
    ///
    /// For TLS it makes `ring` the process's default provider for rustls, if none is set.
    pub fn new(url: &str) -> Result<Self, InvalidUrl> {
        let client = Client::open(url.trim()).map_err(|_| InvalidUrl)?;
        if matches!(
            client.get_connection_info().addr(),
            ConnectionAddr::TcpTls { .. }
        ) {
            #[allow(
                deprecated,
                reason = "ring lacks post-quantum key exchange, but builds anywhere"
            )]
            let ring = rustls::crypto::ring::default_provider();
            // This fails only if there is one already. Without any, the client may panic.
            let _ = ring.install_default();
        }
        let store = Self {
            connection: Arc::new(Connection::new(client)),
            prefix: Arc::default(),
            issuer: Arc::default(),
        };
        Ok(store.with_prefix("tower-reply:"))
    }

    /// Starts every key with `prefix`: `tower-reply:` by default.
    #[must_use]
    pub fn with_prefix(mut self, prefix: impl Into<Arc<str>>) -> Self {
        self.prefix = prefix.into();
        self.issuer = format!("redis://{}/{}", self.connection.database(), self.prefix).into();
        self
    }

    fn request<T: FromRedisValue + Send + 'static>(
        &self,
        script: &'static Script,
        name: &'static str,
        arguments: &impl ToRedisArgs,
    ) -> BoxFuture<'static, Result<T, Error>> {
        let mut call = script.prepare_invoke();
        call.arg(&*self.prefix).arg(name).arg(arguments);
        let connection = self.connection.clone();
        let request = async move { connection.invoke(&call).await };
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
