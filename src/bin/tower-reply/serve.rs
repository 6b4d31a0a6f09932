use std::{convert::Infallible, io, net::SocketAddr, time::Duration};

use tokio::{
    net::{TcpListener, TcpSocket, lookup_host},
    sync::oneshot,
};
use tower_reply::{
    BoxError,
    gateway::{Config, Gateway},
};

use crate::logging;

/// Connections that wait to be accepted. With the usual 128, those of a burst are dropped, and call
/// again only after a second. The system may lower it.
const BACKLOG: u32 = 4096;

/// Enough for the default of `server.max_connections`, and for the calls that those lead to.
const ADVISED_DESCRIPTORS: u64 = 4096;

const TRIM_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write each log line as a JSON object
    #[arg(long)]
    pub log_json: bool,
}

pub async fn run(args: Args, config: Config) -> Result<(), BoxError> {
    let log = logging::Background::start("info", args.log_json);
    let address = config.listen().to_owned();
    let gateway = Gateway::builder(config)
        .with_counter(
            "log_lines_dropped",
            "Log lines that standard error did not take",
            log.dropped_lines(),
        )
        .build()?;
    gateway.require_model()?;
    raise_descriptor_limit();
    let mut signals = Signals::new()?;
    let listener = listen(&address)
        .await
        .map_err(|error| format!("cannot listen on {address}: {error}"))?;

    let (begin_shutdown, shutdown) = oneshot::channel::<()>();
    let second_signal = async {
        signals.next().await;
        drop(begin_shutdown);
        signals.next().await;
    };
    tokio::select! {
        served = gateway.serve(listener, async { shutdown.await.unwrap_or_default() }) => Ok(served?),
        never = trim_memory() => match never {},
        () = second_signal => {
            tracing::warn!("stopping at once");
            Ok(())
        }
    }
}

/// The usual soft limit of 1,024 is meant for programs that use `select`.
fn raise_descriptor_limit() {
    match rlimit::increase_nofile_limit(u64::MAX) {
        Ok(limit) if limit < ADVISED_DESCRIPTORS => tracing::warn!(
            "only {limit} files and connections can be open; raise the hard limit to {ADVISED_DESCRIPTORS} or more"
        ),
        Ok(limit) => tracing::debug!(limit, "raised the limit on open files"),
        Err(error) => tracing::warn!(%error, "could not raise the limit on open files"),
    }
}

/// Listens on the first of the host's addresses that it can.
async fn listen(address: &str) -> io::Result<TcpListener> {
    let bind = |address: SocketAddr| {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4(),
            SocketAddr::V6(_) => TcpSocket::new_v6(),
        }?;
        // On Windows this would let another process take the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let mut listener = Err(io::Error::other("the host has no address"));
    for address in lookup_host(address).await? {
        listener = listener.or_else(|_| bind(address));
    }
    listener
}

/// The allocator returns freed memory to the system only in the course of later work, so a quiet
/// process would keep its peak.
async fn trim_memory() -> Infallible {
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        mimalloc::collect(true);
    }
}

/// Ctrl-C, and SIGTERM where there is one.
#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
