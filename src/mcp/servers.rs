//! The running servers, as one source of tools.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::time::{Instant, timeout_at};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::service_fn;

use super::{
    call::call,
    listing::{Listing, Offer},
    names::Names,
    server::Server,
};
use crate::{
    message::Tool,
    tools::{ToolContext, ToolHandler, ToolRequest, ToolSource},
    turn::{CallState, ToolLog, ToolRound, Turn},
    util::{after, debug_fields, lock},
};

/// For this long after the start, turns wait for the servers that are still starting.
const STARTUP_WAIT: Duration = Duration::from_secs(5);

/// Running MCP servers, and the [`ToolSource`] of their tools. Cloning is cheap.
///
/// Each is connected in the background, and again with backoff whenever it fails. Its tools stay
/// offered meanwhile. Dropping the last clone stops them all.
///
/// Turns wait for servers only in the first five seconds. One that starts with a stored call, such as
/// an approved one, waits for that call's server until the server's time to start is over.
#[derive(Clone)]
pub struct McpServers(Arc<Shared>);

debug_fields!(McpServers);

struct Shared {
    servers: Vec<Arc<Server>>,
    names: Names,
    catalog: Mutex<Catalog>,
    started_at: Instant,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// Spares each turn a copy of every schema.
struct Catalog {
    /// What `handlers` were made from.
    listings: Vec<Option<Arc<Listing>>>,
    handlers: Vec<ToolHandler>,
}

/// How one server is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its name in the config.
    pub name: String,
    /// Whether it is connected.
    pub is_up: bool,
    /// How many of its tools are offered.
    pub tools: usize,
    /// How many attempts to connect have followed the first.
    pub restarts: u64,
}

impl McpServers {
    pub(super) fn new(
        servers: Vec<Arc<Server>>,
        names: Names,
        stop: CancellationToken,
        tasks: TaskTracker,
    ) -> Self {
        let catalog = Catalog {
            listings: vec![None; servers.len()],
            handlers: Vec::new(),
        };
        Self(Arc::new(Shared {
            servers,
            names,
            catalog: Mutex::new(catalog),
            started_at: Instant::now(),
            stop,
            tasks,
        }))
    }

    /// How each server is doing.
    pub fn status(&self) -> Vec<ServerStatus> {
        let status = |server: &Arc<Server>| {
            let state = server.state.borrow();
            let listing = state.listing.as_ref();
            ServerStatus {
                name: server.name.clone(),
                is_up: state.link.is_some(),
                tools: listing.map_or(0, |listing| listing.offers().count()),
                restarts: state.restarts,
            }
        };
        self.0.servers.iter().map(status).collect()
    }

    /// Resolves once each server that is to offer tools has connected, or has failed to once.
    pub async fn started(&self) {
        for server in &self.0.servers {
            if !server.config.offers_nothing() {
                server.tried().await;
            }
        }
    }

    /// Stops the servers, and waits a few seconds at most for their processes to end. A call that is
    /// still running fails, so finish the turns first.
    pub async fn shutdown(&self) {
        self.0.stop.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }

    /// Waits until the server that may have `name` has listed its tools, or its time to start is over.
    async fn listed(&self, name: &str) {
        if let Some(index) = self.0.names.owner(name) {
            let server = &self.0.servers[index];
            let deadline = after(self.0.started_at, server.config.start_timeout());
            let _ = timeout_at(deadline, server.listed()).await;
        }
    }

    fn handlers(&self) -> Vec<ToolHandler> {
        let Shared {
            servers, catalog, ..
        } = &*self.0;
        let catalog = &mut *lock(catalog);
        let listing_of = |server: &Arc<Server>| server.state.borrow().listing.clone();
        let listings: Vec<_> = servers.iter().map(listing_of).collect();
        let address = |listing: &Option<Arc<Listing>>| listing.as_ref().map(Arc::as_ptr);
        if !listings
            .iter()
            .map(address)
            .eq(catalog.listings.iter().map(address))
        {
            catalog.handlers.clear();
            for (index, server) in servers.iter().enumerate() {
                for (tool, offer) in listings[index].iter().flat_map(|listing| listing.offers()) {
                    let name = self.0.names.of(index, tool);
                    catalog.handlers.push(handler(server, tool, name, offer));
                }
            }
            catalog.listings = listings;
        }
        catalog.handlers.clone()
    }
}

impl ToolSource for McpServers {
    fn tools(&self, context: &ToolContext) -> BoxFuture<'static, Vec<ToolHandler>> {
        let (servers, turn) = (self.clone(), context.turn().clone());
        async move {
            let deadline = servers.0.started_at + STARTUP_WAIT;
            if Instant::now() < deadline {
                let _ = timeout_at(deadline, servers.started()).await;
            }
            for name in unfinished_calls(&turn) {
                servers.listed(&name).await;
            }
            servers.handlers()
        }
        .boxed()
    }

    fn may_need_approval(&self) -> bool {
        let mut configs = self.0.servers.iter().map(|server| &server.config);
        configs.any(|config| !config.confirm.is_empty() || !config.elevated.is_empty())
    }
}

/// The tools of the calls that the turn starts with: approved ones, and those that a crash cut off.
fn unfinished_calls(turn: &Turn) -> Vec<String> {
    let round = ToolLog::of(turn).ok().and_then(|log| log.rounds().pop());
    let calls = round.iter().flat_map(ToolRound::calls);
    let calls = calls.filter(|(_, state)| !matches!(state, CallState::Finished(_)));
    calls.map(|(call, _)| call.name.clone()).collect()
}

fn handler(server: &Arc<Server>, tool: &str, name: String, offer: &Offer) -> ToolHandler {
    let is_repeatable = server.config.is_repeatable(tool);
    let (called, as_tool) = (server.clone(), tool.to_owned());
    let run = move |request: ToolRequest| call(called.clone(), as_tool.clone(), request.arguments);
    let described = Tool::new(name, &offer.description, offer.schema.clone());
    ToolHandler::new(described, service_fn(run))
        .with_origin(&server.name, tool)
        .with_permission(offer.permission)
        .with_repeatable(is_repeatable)
}
