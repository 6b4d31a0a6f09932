//! Accepts connections, with the limits that `axum::serve` lacks.
//!
//! When all are taken and another client calls, the one that has been idle longest is closed.

mod activity;
mod bind;
mod connection;
mod watched;

use std::{collections::HashMap, io, time::Duration};

use prometheus_client::metrics::counter::Counter;
use tokio::{
    net::{TcpListener, TcpStream},
    task::{self, JoinError, JoinSet},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

#[cfg(any(feature = "admin", feature = "proxy"))]
pub(super) use self::bind::bind;
use self::connection::{End, Handle, Handler};
use super::config::ServerConfig;

/// How often a server without room looks for a connection that has become idle.
const RECHECK: Duration = Duration::from_millis(25);

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// The bounds of one listener.
pub(super) struct Limits {
    /// The listener's table in the config.
    pub(super) section: &'static str,
    pub(super) max_connections: usize,
    /// How long a client may take to send a request's head, or leave an answer unread.
    pub(super) client_timeout: Duration,
}

impl From<&ServerConfig> for Limits {
    fn from(config: &ServerConfig) -> Self {
        Self {
            section: "server",
            max_connections: config.max_connections.get(),
            client_timeout: Duration::from_millis(config.header_timeout_ms.get().into()),
        }
    }
}

/// Serves until `closing` is cancelled, and then until the requests in flight are answered.
pub(super) async fn serve(
    listener: TcpListener,
    handler: impl Handler,
    limits: impl Into<Limits>,
    displaced: Counter,
    closing: CancellationToken,
) {
    let mut open = Connections {
        tasks: JoinSet::new(),
        handles: HashMap::new(),
        limits: limits.into(),
        displaced,
        warned_at: None,
    };
    while let Some(socket) = closing.run_until_cancelled(open.admit(&listener)).await {
        let handle = Handle::new();
        // Each poll of a connection locks its token, so they must not share one.
        let (timeout, closing) = (open.limits.client_timeout, closing.child_token());
        let serving = (handle.clone()).serve(socket, handler.clone(), timeout, closing);
        open.handles.insert(open.tasks.spawn(serving).id(), handle);
    }
    drop(listener);
    while open.tasks.join_next().await.is_some() {}
}

struct Connections {
    tasks: JoinSet<End>,
    handles: HashMap<task::Id, Handle>,
    limits: Limits,
    displaced: Counter,
    warned_at: Option<Instant>,
}

impl Connections {
    /// The next connection, once there is room for it. Those behind it wait in the system's backlog.
    async fn admit(&mut self, listener: &TcpListener) -> TcpStream {
        let socket = loop {
            tokio::select! {
                biased;
                Some(ended) = self.tasks.join_next_with_id() => self.remove(ended),
                accepted = listener.accept() => match accepted {
                    Ok((socket, _)) => break socket,
                    Err(error) if is_of_one_client(&error) => {}
                    // The process is out of descriptors or memory, and an idle connection holds both.
                    Err(error) => {
                        if self.is_warning_due() {
                            tracing::error!(%error, "cannot accept a connection");
                        }
                        self.make_room().await;
                    }
                },
            }
        };
        while self.handles.len() >= self.limits.max_connections {
            if self.is_warning_due() {
                tracing::warn!(
                    "all {} of `{}.max_connections` are open, so idle ones are closed for new ones",
                    self.limits.max_connections,
                    self.limits.section
                );
            }
            self.make_room().await;
        }
        socket
    }

    /// Asks the connection that has been idle longest to close, and waits briefly for any to end.
    async fn make_room(&mut self) {
        let now = Instant::now();
        let handles = self.handles.values();
        let idle = handles.filter_map(|handle| Some((handle.overdue(now)?, handle)));
        if let Some((_, handle)) = idle.max_by_key(|(time, _)| *time) {
            handle.ask_to_yield();
        }
        tokio::select! {
            Some(ended) = self.tasks.join_next_with_id() => self.remove(ended),
            () = sleep(RECHECK) => {}
        }
    }

    fn remove(&mut self, ended: Result<(task::Id, End), JoinError>) {
        let (id, end) = ended.unwrap_or_else(|panicked| (panicked.id(), End::Closed));
        self.handles.remove(&id);
        if end == End::Yielded {
            self.displaced.inc();
        }
    }

    fn is_warning_due(&mut self) -> bool {
        let is_due = (self.warned_at).is_none_or(|at| at.elapsed() >= WARNING_INTERVAL);
        if is_due {
            self.warned_at = Some(Instant::now());
        }
        is_due
    }
}

/// Whether the client hung up before it was accepted.
fn is_of_one_client(error: &io::Error) -> bool {
    use io::ErrorKind::{ConnectionAborted, ConnectionRefused, ConnectionReset};
    matches!(
        error.kind(),
        ConnectionAborted | ConnectionRefused | ConnectionReset
    )
}
