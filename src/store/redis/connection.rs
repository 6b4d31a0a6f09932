use std::{sync::Mutex, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, RedisError, ScriptInvocation,
    aio::MultiplexedConnection,
};

use crate::{message::Error, util::lock};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Well within a lease, so that a connection which has gone silent is replaced in time.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);

type Connecting = Shared<BoxFuture<'static, Result<MultiplexedConnection, Error>>>;

/// One connection for all requests.
///
/// The client's own manager keeps a connection that only times out, and one to a server that a
/// failover has made a replica. This one reconnects in both cases.
pub(super) struct Connection {
    client: Client,
    current: Mutex<Option<Connecting>>,
}

impl Connection {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            current: Mutex::new(None),
        }
    }

    /// The server's address and the number of the database.
    pub(super) fn database(&self) -> String {
        let info = self.client.get_connection_info();
        format!("{}/{}", info.addr(), info.redis_settings().db())
    }

    pub(super) async fn invoke<T: FromRedisValue>(
        &self,
        call: &ScriptInvocation<'_>,
    ) -> Result<T, Error> {
        let connecting = lock(&self.current)
            .get_or_insert_with(|| self.connect())
            .clone();
        let error = match connecting.clone().await {
            Ok(mut connection) => match call.invoke_async(&mut connection).await {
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

    fn connect(&self) -> Connecting {
        let client = self.client.clone();
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let connect = async move {
            let connection = client.get_multiplexed_async_connection_with_config(&config);
            connection.await.map_err(|error| {
                let address = client.get_connection_info().addr();
                Error::new(format!("cannot connect to {address}: {error}"))
            })
        };
        connect.boxed().shared()
    }
}

fn calls_for_reconnecting(error: &RedisError) -> bool {
    error.is_io_error() || error.is_unrecoverable_error() || error.code() == Some("READONLY")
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
