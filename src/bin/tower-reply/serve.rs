use std::io;

use tokio::{net::TcpListener, sync::oneshot};
use tower_reply::{
    BoxError,
    gateway::{Config, Gateway},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write each log line as a JSON object
    #[arg(long)]
    pub log_json: bool,
}

pub async fn run(args: Args, config: Config) -> Result<(), BoxError> {
    crate::logging::start(io::stderr, "info", args.log_json);
    let address = config.listen().to_owned();
    let gateway = Gateway::new(config)?;
    gateway.require_model()?;
    let mut signals = Signals::new()?;
    let listener = TcpListener::bind(&address)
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
        () = second_signal => {
            tracing::warn!("stopping at once");
            Ok(())
        }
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
