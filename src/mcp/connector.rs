//! Starts or reaches a server, finds the era that it speaks, and lists its tools.

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use rmcp::{
    RoleClient,
    model::ProtocolVersion,
    service::{
        ClientInitializeError as HandshakeError, ClientLifecycleMode, RunningService,
        serve_client_with_lifecycle_and_ct as serve,
    },
    transport::async_rw::AsyncRwTransport,
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    McpConfig, McpError,
    connection::{CLOSED, Carrier, Connection, Handler, describe_refusal, describe_send},
    error::quote,
    http::{Client, Endpoint, HttpError, MAX_MESSAGE_BYTES},
    listing::Listing,
    process::{Exit, Process},
};
use crate::util::{Millis, Secrets, after};

/// How long rmcp waits for an answer to `server/discover`, before it sends `initialize`.
const DISCOVER_WAIT: Duration = Duration::from_secs(10);

type Handshake = BoxFuture<'static, Result<RunningService<RoleClient, Handler>, HandshakeError>>;

#[derive(Clone, Copy, PartialEq)]
enum Era {
    Either,
    Modern,
    Legacy,
}

impl Era {
    fn lifecycle(self) -> ClientLifecycleMode {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        match self {
            Self::Either => ClientLifecycleMode::Auto {
                preferred_versions,
                legacy_version: None,
            },
            Self::Modern => ClientLifecycleMode::Discover { preferred_versions },
            Self::Legacy => ClientLifecycleMode::Initialize,
        }
    }

    /// What to try on a new connection, after a handshake has failed with `error`.
    fn next(self, error: &HandshakeError, elapsed: Duration) -> Option<Self> {
        match (self, error) {
            (_, HandshakeError::TransportError { error, .. })
                if HttpError::find(&*error.error).is_some_and(HttpError::had_no_effect) =>
            {
                None
            }
            // A server that started slowly has read both openings, and keeps to the first.
            (Self::Either, HandshakeError::JsonRpcError(_)) if elapsed >= DISCOVER_WAIT => {
                Some(Self::Modern)
            }
            // Some older servers exit if the first request is not `initialize`.
            (Self::Either, _) => Some(Self::Legacy),
            _ => Some(Self::Either),
        }
    }
}

struct Failure {
    error: McpError,
    next: Option<Era>,
}

pub(super) struct Connector {
    config: Arc<McpConfig>,
    secrets: Secrets,
    /// `None` for a command.
    endpoint: Option<Arc<Endpoint>>,
    directory: Option<PathBuf>,
    /// What the server spoke last, which saves a restart the wait for a probe that it ignores.
    era: Era,
}

impl Connector {
    pub(super) fn new(
        config: Arc<McpConfig>,
        endpoint: Option<Endpoint>,
        directory: Option<PathBuf>,
    ) -> Self {
        Self {
            secrets: config.secrets(),
            config,
            endpoint: endpoint.map(Arc::new),
            directory,
            era: Era::Either,
        }
    }

    /// Connects within the config's time, unless `stop` comes first. A failure leaves no process.
    pub(super) async fn connect(
        &mut self,
        stop: &CancellationToken,
    ) -> Result<(Connection, Listing), McpError> {
        let deadline = after(Instant::now(), self.config.start_timeout());
        let mut result = self.attempt(self.era, deadline, stop).await;
        if let Err(Failure {
            next: Some(era), ..
        }) = result
        {
            result = self.attempt(era, deadline, stop).await;
        }
        self.era = match &result {
            Ok((connection, _)) if connection.link.is_legacy() => Era::Legacy,
            Ok(_) => Era::Modern,
            Err(_) => Era::Either,
        };
        result.map_err(|failure| failure.error)
    }

    async fn attempt(
        &self,
        era: Era,
        deadline: Instant,
        stop: &CancellationToken,
    ) -> Result<(Connection, Listing), Failure> {
        let started = Instant::now();
        let given_up = || async {
            stop.run_until_cancelled(sleep_until(deadline)).await;
            format!("no answer within {}", Millis(self.config.start_timeout()))
        };
        let cancel = CancellationToken::new();
        let opened = self.open(era, cancel.clone());
        let (mut carrier, handshake) = opened.map_err(|why| self.failure(&why, None, None))?;

        let failed = |error| (describe(&error), era.next(&error, started.elapsed()));
        let service = tokio::select! {
            service = handshake => service.map_err(failed),
            () = carrier.exited() => Err(failed(HandshakeError::Cancelled)),
            why = given_up() => Err((why, None)),
        };
        let mut connection = match service {
            Ok(service) => Connection::new(service, carrier, cancel),
            Err((why, next)) => return Err(self.failure(&why, carrier.stop().await, next)),
        };

        let link = connection.link.clone();
        let listing = tokio::select! {
            listing = Listing::fetch(&link.peer, &self.config) => listing.map_err(|error| error.to_string()),
            () = connection.ended() => Err(CLOSED.into()),
            why = given_up() => Err(why),
        };
        match listing {
            Ok(listing) => Ok((connection, listing)),
            Err(why) => {
                let why = format!("cannot list its tools: {why}");
                Err(self.failure(&why, connection.close().await, None))
            }
        }
    }

    fn open(&self, era: Era, cancel: CancellationToken) -> Result<(Carrier, Handshake), String> {
        let recheck = Arc::<Notify>::default();
        let handler = Handler {
            recheck: recheck.clone(),
        };
        if let Some(endpoint) = self.endpoint.clone() {
            let closed = CancellationToken::new();
            let _requests = closed.clone().drop_guard();
            let client = Client {
                endpoint,
                recheck,
                closed,
            };
            let handshake = serve(handler, client.into_transport(), era.lifecycle(), cancel);
            return Ok((Carrier::Http { _requests }, handshake.boxed()));
        }

        let spawned = Process::spawn(&self.config, self.directory.as_deref());
        let (process, stdout, stdin) = spawned.map_err(|error| {
            let program = self.config.command.first().map_or("", String::as_str);
            match program.split_once(' ') {
                Some((first, _)) => format!(
                    "cannot run `{first} ...`: {error}; each argument is an item of its own in `command`"
                ),
                None => format!("cannot run `{program}`: {error}"),
            }
        })?;
        let lines = AsyncRwTransport::<RoleClient, _, _>::new(stdout, stdin)
            .with_max_line_length(MAX_MESSAGE_BYTES);
        let handshake = serve(handler, lines, era.lifecycle(), cancel);
        Ok((Carrier::Process(Box::new(process)), handshake.boxed()))
    }

    /// The process has had no call yet, so its output holds no user's words.
    fn failure(&self, why: &str, exit: Option<Exit>, next: Option<Era>) -> Failure {
        let mut text = quote(why, &self.secrets);
        if let Some(Exit { status, last_lines }) = exit {
            if let Some(status) = status.filter(|status| !status.success() || why == CLOSED) {
                text += &format!("; the process ended with {status}");
            }
            if !last_lines.is_empty() {
                text += "; its last output was:";
            }
            for line in last_lines {
                text += &format!("\n  {}", quote(&line, &self.secrets));
            }
        }
        Failure {
            error: McpError(text),
            next,
        }
    }
}

fn describe(error: &HandshakeError) -> String {
    match error {
        HandshakeError::LegacyFallbackFailed { fallback, .. } => describe(fallback),
        HandshakeError::TransportError { error, .. } => describe_send(error),
        HandshakeError::ConnectionClosed(_) | HandshakeError::Cancelled => CLOSED.into(),
        HandshakeError::JsonRpcError(error) => describe_refusal(error),
        HandshakeError::NoCompatibleProtocolVersion {
            server_supported, ..
        } => {
            let versions = server_supported.iter().map(ProtocolVersion::as_str);
            let versions = versions.collect::<Vec<_>>().join(", ");
            format!("it speaks no known version of the protocol, only: {versions}")
        }
        _ => "its answer to the handshake cannot be read".into(),
    }
}
