mod signals;

use std::{convert::Infallible, time::Duration};

use tokio::sync::oneshot;
use tower_reply::{BoxError, gateway::Loader};

use self::signals::Signals;
use crate::{logging, setup::Setup};

/// Enough for the default of `server.max_connections`, and for the calls that those lead to.
const ADVISED_DESCRIPTORS: u64 = 4096;

const TRIM_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write each log line as a JSON object
    #[arg(long)]
    pub log_json: bool,
}

pub async fn run(args: Args, setup: &Setup) -> Result<(), BoxError> {
    let log = logging::Background::new(args.log_json);
    let (gateway, config) = setup.gateway_with(Loader::new(), |builder| {
        let help = "Log lines that standard error did not take";
        builder.with_counter("log_lines_dropped", help, log.dropped_lines())
    })?;
    log.start("info", &config);
    if gateway.model().is_none() {
        // One of them may explain why.
        for warning in config.warnings() {
            tracing::warn!("{warning}");
        }
    }
    gateway.require_model()?;
    raise_descriptor_limit();
    let mut signals = Signals::new()?;
    let listener = config.bind().await?;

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

/// The allocator returns freed memory to the system only in the course of later work, so a quiet
/// process would keep its peak.
async fn trim_memory() -> Infallible {
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        mimalloc::collect(true);
    }
}
