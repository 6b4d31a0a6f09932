//! Serves one connection.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use axum::response::Response;
use futures::TryFutureExt;
use http::Request;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::TcpStream,
    sync::Notify,
    time::{Instant, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tower::{Service, ServiceExt};

use super::{
    activity::{Activity, Phase},
    watched::{RequestBody, ResponseBody, Socket},
};

/// How long a client may keep its connection waiting before that has to yield. It covers the round
/// trip between a request's head and its body.
const GRACE: Duration = Duration::from_millis(250);

/// What a connection may buffer, and so the size of the largest head. hyper's default is 400 KB.
const BUFFER_BYTES: usize = 64 << 10;

/// How long the rest of a refused request is read and discarded.
const LINGER: Duration = Duration::from_secs(2);

/// What answers a listener's requests, such as an axum `Router`. It is cloned for each.
pub(in crate::gateway) trait Handler:
    Service<Request<RequestBody>, Response = Response, Error = Infallible, Future: Send>
    + Clone
    + Send
    + Sync
    + 'static
{
}

impl<S> Handler for S where
    S: Service<Request<RequestBody>, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static
{
}

/// What the server keeps of an open connection.
#[derive(Clone)]
pub(super) struct Handle {
    activity: Activity,
    asked_to_yield: Arc<Notify>,
}

/// How a connection ended.
#[derive(PartialEq)]
pub(super) enum End {
    Closed,
    Yielded,
}

impl Handle {
    pub(super) fn new() -> Self {
        Self {
            activity: Activity::new(),
            asked_to_yield: Arc::default(),
        }
    }

    /// How long it has been idle, if that is long enough for it to yield.
    pub(super) fn overdue(&self, now: Instant) -> Option<Duration> {
        self.activity.idle_time(now).filter(|idle| *idle >= GRACE)
    }

    pub(super) fn ask_to_yield(&self) {
        self.asked_to_yield.notify_one();
    }

    pub(super) async fn serve(
        self,
        socket: TcpStream,
        handler: impl Handler,
        client_timeout: Duration,
        closing: CancellationToken,
    ) -> End {
        let serving = serve(socket, handler, client_timeout, closing, &self.activity);
        let mut serving = pin!(serving);
        loop {
            // The connection decides in its own task, after it has read what came meanwhile. So no
            // request can start between the decision and the close.
            tokio::select! {
                biased;
                () = &mut serving => return End::Closed,
                () = self.asked_to_yield.notified() => {
                    if self.overdue(Instant::now()).is_some() {
                        return End::Yielded;
                    }
                }
            }
        }
    }
}

async fn serve(
    mut socket: TcpStream,
    handler: impl Handler,
    client_timeout: Duration,
    closing: CancellationToken,
    activity: &Activity,
) {
    // A failure to set the option costs only latency.
    let _ = socket.set_nodelay(true);
    let service = service_fn(|request: Request<Incoming>| {
        let activity = activity.clone();
        activity.enter(Phase::Handling);
        let request = request.map(|body| RequestBody(body, activity.clone()));
        handler.clone().oneshot(request).map_ok(move |response| {
            activity.enter(Phase::Responding);
            response.map(|body| ResponseBody(body, activity))
        })
    });
    let ended = {
        // A client that never reads its answers would keep its connection for good.
        let mut writer = TimeoutWriter::new(&mut socket);
        writer.set_timeout(Some(client_timeout));
        let io = TokioIo::new(Socket(Box::pin(writer), activity.clone()));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(client_timeout)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(io, service);
        let mut connection = pin!(connection);
        match closing.run_until_cancelled(connection.as_mut()).await {
            Some(ended) => ended,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    match ended {
        Ok(()) => {
            // To close with bytes unread would reset the connection, and a client that is still
            // sending would never see its 413 or 503.
            let lingering = timeout(LINGER, discard_input(&socket));
            closing.run_until_cancelled(lingering).await;
        }
        Err(error) => tracing::debug!(%error, "a connection ended badly"),
    }
}

async fn discard_input(socket: &TcpStream) {
    while socket.readable().await.is_ok() {
        let read = socket.try_read(&mut [0; 16 << 10]);
        match read {
            Ok(1..) => tokio::task::coop::consume_budget().await,
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            _ => return,
        }
    }
}
