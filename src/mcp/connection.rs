//! One connection to a server, from its handshake to its end.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture, Shared, pending},
};
use rmcp::{
    ErrorData, Peer, RoleClient, Service, ServiceError,
    model::{
        ClientCapabilities, ClientConfig, ClientResult, ErrorCode, Implementation, ProtocolVersion,
        ServerNotification, ServerRequest,
    },
    service::{NotificationContext, RequestContext, RunningService},
    transport::DynamicTransportError,
};
use tokio::{sync::Notify, time::timeout};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{
    http::{HttpError, MAX_MESSAGE_BYTES},
    process::{Exit, Process},
};

/// How long what a process wrote before it exited may take to be read.
const LAST_OUTPUT_WAIT: Duration = Duration::from_millis(250);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// What calls need of a connection. Cloning is cheap.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) peer: Peer<RoleClient>,
    /// Asks for the tools to be listed again, which also shows whether the server is still there.
    pub(super) recheck: Arc<Notify>,
    pub(super) calls: TaskTracker,
}

impl Link {
    /// Whether the server speaks a version from before 2026-07-28.
    pub(super) fn is_legacy(&self) -> bool {
        let info = self.peer.peer_info();
        info.is_none_or(|info| info.protocol_version.has_initialize())
    }
}

/// What a connection runs on.
pub(super) enum Carrier {
    Process(Box<Process>),
    Http { _requests: DropGuard },
}

impl Carrier {
    /// Resolves when the process exits, and for HTTP never.
    pub(super) async fn exited(&mut self) {
        match self {
            Self::Process(process) => drop(process.exited().await),
            Self::Http { .. } => return pending().await,
        }
        tokio::time::sleep(LAST_OUTPUT_WAIT).await;
    }

    pub(super) async fn stop(self) -> Option<Exit> {
        let stopped = match self {
            Self::Process(process) => Some(process.stop()),
            Self::Http { .. } => None,
        };
        OptionFuture::from(stopped).await
    }
}

pub(super) struct Connection {
    pub(super) link: Link,
    carrier: Carrier,
    cancel: CancellationToken,
    finished: Shared<BoxFuture<'static, ()>>,
}

impl Connection {
    /// `cancel` is the token that `service` was started with.
    pub(super) fn new(
        service: RunningService<RoleClient, Handler>,
        carrier: Carrier,
        cancel: CancellationToken,
    ) -> Self {
        Self {
            link: Link {
                peer: service.peer().clone(),
                recheck: service.service().recheck.clone(),
                calls: TaskTracker::new(),
            },
            carrier,
            cancel,
            finished: service.waiting().map(drop).boxed().shared(),
        }
    }

    pub(super) fn is_process(&self) -> bool {
        matches!(self.carrier, Carrier::Process(_))
    }

    /// Resolves when the server has ended it.
    pub(super) async fn ended(&mut self) {
        tokio::select! {
            () = self.finished.clone() => {}
            () = self.carrier.exited() => {}
        }
    }

    /// Closes the child's input and stops it, or ends the HTTP session.
    pub(super) async fn close(self) -> Option<Exit> {
        let is_process = self.is_process();
        self.cancel.cancel();
        if !is_process {
            let _ = timeout(CLOSE_TIMEOUT, self.finished).await;
        }
        self.carrier.stop().await
    }
}

/// Answers a server's pings, and refuses its other requests.
pub(super) struct Handler {
    pub(super) recheck: Arc<Notify>,
}

impl Service<RoleClient> for Handler {
    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        if let ServerRequest::PingRequest(_) = request {
            return Ok(ClientResult::empty(()));
        }
        let message = "This client only calls tools";
        Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None))
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        if let ServerNotification::ToolListChangedNotification(_) = notification {
            self.recheck.notify_one();
        }
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let client = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), client)
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }
}

pub(super) const CLOSED: &str = "the connection closed";

/// Why a request failed. Only for a JSON-RPC error does it quote the server.
pub(super) fn describe(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => describe_refusal(error),
        ServiceError::TransportSend(error) => describe_send(error),
        ServiceError::TransportClosed | ServiceError::Cancelled { .. } => CLOSED.into(),
        ServiceError::ResponseTooLarge { .. } => {
            format!("the answer is larger than {MAX_MESSAGE_BYTES} bytes")
        }
        _ => "the answer cannot be read".into(),
    }
}

/// Whether the code says that the request was not acted on. Any other, such as an internal error or a
/// bridge's timeout, may come after the effect.
pub(super) fn is_refusal(error: &ErrorData) -> bool {
    // JSON-RPC's for a faulty request, then MCP's for its headers, capabilities and version.
    matches!(error.code.0, -32700 | -32602..=-32600 | -32022..=-32020)
}

pub(super) fn describe_refusal(error: &ErrorData) -> String {
    format!("error {}: {}", error.code.0, error.message)
}

pub(super) fn describe_send(error: &DynamicTransportError) -> String {
    HttpError::find(&*error.error).map_or(CLOSED.into(), HttpError::to_string)
}
