use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use redis::{
    AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisError, RedisResult, ScriptInvocation,
    aio::MultiplexedConnection,
};

use super::{
    script::WORK,
    sentinel::{Sentinels, Watch},
};
use crate::{message::Error, util::lock};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Well within a lease, so that a connection which has gone silent is replaced in time.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);

/// How the server is found.
#[derive(Clone)]
pub(super) enum Target {
    Server(Arc<Client>),
    Sentinels(Arc<Sentinels>),
}

impl Target {
    /// The server's address or the primary's name, and the number of the database.
    pub(super) fn database(&self) -> String {
        match self {
            Self::Server(client) => {
                let info = client.get_connection_info();
                format!("{}/{}", info.addr(), info.redis_settings().db())
            }
            Self::Sentinels(sentinels) => sentinels.database(),
        }
    }
}

#[derive(Clone)]
struct Link {
    connection: MultiplexedConnection,
    /// Only under Sentinel.
    watch: Option<Watch>,
}

impl Link {
    fn is_deposed(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::is_deposed)
    }
}

type Connecting = Shared<BoxFuture<'static, Result<Link, Error>>>;

/// One connection for many requests.
///
/// The client's own manager keeps a connection that only times out, and one to a server that a
/// failover has made a replica. This one reconnects in both cases.
pub(super) struct Connection {
    target: Target,
    prefix: Arc<str>,
    current: Mutex<Option<Connecting>>,
}

impl Connection {
    pub(super) fn new(target: Target, prefix: Arc<str>) -> Self {
        Self {
            target,
            prefix,
            current: Mutex::new(None),
        }
    }

    pub(super) fn target(&self) -> &Target {
        &self.target
    }

    pub(super) async fn invoke<T: FromRedisValue>(
        &self,
        call: &ScriptInvocation<'_>,
    ) -> Result<T, Error> {
        self.run(|mut connection| async move { call.invoke_async(&mut connection).await })
            .await
    }

    pub(super) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        self.run(|mut connection| async move { command.query_async(&mut connection).await })
            .await
    }

    async fn run<T, F: Future<Output = RedisResult<T>>>(
        &self,
        request: impl FnOnce(MultiplexedConnection) -> F,
    ) -> Result<T, Error> {
        let connecting = self.current();
        let error = match connecting.clone().await {
            Ok(link) => match request(link.connection.clone()).await {
                // The new primary may never see what this one has just taken.
                Ok(_) if link.is_deposed() => Error::new("the primary is being replaced"),
                Ok(answer) => return Ok(answer),
                Err(error) if !calls_for_reconnecting(&error) => return Err(plain(&error)),
                Err(error) => plain(&error),
            },
            Err(error) => error,
        };
        // Unless another request has replaced it already.
        lock(&self.current).take_if(|current| current.ptr_eq(&connecting));
        Err(error)
    }

    fn current(&self) -> Connecting {
        let mut current = lock(&self.current);
        current.take_if(|it| matches!(it.peek(), Some(Ok(link)) if link.is_deposed()));
        let connect = || connect(self.target.clone(), self.prefix.clone());
        current
            .get_or_insert_with(|| connect().boxed().shared())
            .clone()
    }
}

async fn connect(target: Target, prefix: Arc<str>) -> Result<Link, Error> {
    let (client, watch) = match target {
        Target::Server(client) => (client, None),
        Target::Sentinels(sentinels) => {
            let (client, watch) = sentinels.find_primary().await?;
            (Arc::new(client), Some(watch))
        }
    };
    let address = client.get_connection_info().addr().to_string();
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(Some(RESPONSE_TIMEOUT));
    let connection = client.get_multiplexed_async_connection_with_config(&config);
    let mut connection = (connection.await)
        .map_err(|error| Error::new(format!("cannot connect to {address}: {error}")))?;
    if watch.is_some() {
        let mut call = WORK.prepare_invoke();
        call.arg(&*prefix).arg("meet_primary").arg(&address);
        let met = call.invoke_async::<()>(&mut connection).await;
        met.map_err(|error| plain(&error))?;
    }
    Ok(Link { connection, watch })
}

fn calls_for_reconnecting(error: &RedisError) -> bool {
    error.is_io_error()
        || error.is_unrecoverable_error()
        || matches!(error.code(), Some("READONLY" | "MASTERDOWN"))
}

/// The error in words, with no type of the client's. An answer that cannot be read is not quoted.
fn plain(error: &RedisError) -> Error {
    match error.kind() {
        redis::ErrorKind::UnexpectedReturnType | redis::ErrorKind::Parse => {
            Error::new("the server's answer has an unexpected form")
        }
        _ => Error::new(error.to_string()),
    }
}
