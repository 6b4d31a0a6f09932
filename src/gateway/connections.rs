//! Accepts connections, with the limits that `axum::serve` lacks.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, sync::Semaphore, task::JoinSet};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use super::config::ServerConfig;

/// Serves until `closing` is cancelled, and then until the requests in flight are answered.
pub(super) async fn serve(
    mut listener: TcpListener,
    router: Router,
    limits: &ServerConfig,
    closing: CancellationToken,
) {
    let client_timeout = Duration::from_millis(limits.header_timeout_ms.get().into());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(client_timeout);
    let slots = Arc::new(Semaphore::new(
        limits.max_connections.get().min(Semaphore::MAX_PERMITS),
    ));
    let mut connections = JoinSet::new();

    // Past the cap, a connection waits in the system's own backlog. axum's accept outlasts errors.
    while let Some(Ok(slot)) = closing
        .run_until_cancelled(slots.clone().acquire_owned())
        .await
        && let Some((socket, _)) = closing
            .run_until_cancelled(Listener::accept(&mut listener))
            .await
    {
        while connections.try_join_next().is_some() {}
        // A failure to set the option costs only latency.
        let _ = socket.set_nodelay(true);
        // A client that never reads its answers would keep its slot for good.
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(client_timeout));
        let connection = http.serve_connection(
            TokioIo::new(Box::pin(socket)),
            TowerToHyperService::new(router.clone()),
        );
        let closing = closing.clone();
        connections.spawn(async move {
            let mut connection = pin!(connection);
            let ended = match closing.run_until_cancelled(connection.as_mut()).await {
                Some(ended) => ended,
                None => {
                    connection.as_mut().graceful_shutdown();
                    connection.await
                }
            };
            if let Err(error) = ended {
                tracing::debug!(%error, "a connection ended badly");
            }
            drop(slot);
        });
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}
