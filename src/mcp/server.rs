//! Keeps one server connected, and its list of tools fresh.

use std::{sync::Arc, time::Duration};

use futures::future::pending;
use rmcp::model::SubscriptionFilter;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use super::{
    McpConfig,
    connection::{CLOSED, Connection, Link},
    connector::Connector,
    error::quote,
    listing::{Entry, ListError, Listing},
};
use crate::util::{Backoff, Millis, Secrets};

const TARGET: &str = "tower_reply::mcp";

const MIN_RESTART_DELAY: Duration = Duration::from_millis(250);
const MAX_RESTART_DELAY: Duration = Duration::from_secs(30);
/// A connection that has lasted this long starts the backoff over.
const STABLE_AFTER: Duration = Duration::from_secs(60);
/// However often a server says that its tools have changed.
const MIN_LIST_INTERVAL: Duration = Duration::from_secs(1);
/// A connection is replaced once it has refused to list its tools for this long.
const MAX_LIST_OUTAGE: Duration = Duration::from_secs(600);
/// How long the running calls may keep a connection that is to be replaced.
const MAX_DRAIN: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct State {
    /// `None` while it is down.
    pub(super) link: Option<Link>,
    /// The last list, which stays while it is down.
    pub(super) listing: Option<Arc<Listing>>,
    /// Whether the first attempt to connect has ended.
    pub(super) has_tried: bool,
    pub(super) restarts: u64,
}

/// What the rest sees of a server. The channel closes when its [`Supervisor`] ends.
pub(super) struct Server {
    pub(super) name: String,
    pub(super) config: Arc<McpConfig>,
    pub(super) secrets: Secrets,
    pub(super) state: watch::Receiver<State>,
}

impl Server {
    pub(super) fn start(
        name: String,
        config: Arc<McpConfig>,
        connector: Connector,
        stop: CancellationToken,
        tasks: &TaskTracker,
    ) -> Arc<Self> {
        let (sender, state) = watch::channel(State::default());
        let server = Arc::new(Self {
            name,
            secrets: config.secrets(),
            config,
            state,
        });
        let supervisor = Supervisor {
            server: server.clone(),
            state: sender,
            stop,
            tasks: tasks.clone(),
        };
        tasks.spawn(supervisor.run(connector));
        server
    }

    /// Resolves once it has connected or failed to.
    pub(super) async fn tried(&self) {
        let _ = self.state.clone().wait_for(|state| state.has_tried).await;
    }

    /// Resolves once its tools are known.
    pub(super) async fn listed(&self) {
        let mut states = self.state.clone();
        let _ = states.wait_for(|state| state.listing.is_some()).await;
    }
}

struct Supervisor {
    server: Arc<Server>,
    state: watch::Sender<State>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Supervisor {
    async fn run(self, mut connector: Connector) {
        let server = self.server.name.as_str();
        if self.server.config.offers_nothing() {
            warn!(
                target: TARGET, server,
                "this MCP server offers no tool until `allow`, `confirm` or `elevated` names one"
            );
        }
        let mut failures = 0;
        while !self.stop.is_cancelled() {
            let connected = connector.connect(&self.stop).await;
            let since = Instant::now();
            let (error, problem) = match connected {
                Ok((connection, listing)) => {
                    let error = self.serve(connection, listing).await;
                    (error, "an MCP server is down")
                }
                Err(error) => {
                    self.state.send_modify(|state| state.has_tried = true);
                    let error = error.to_string().replace("\n  ", " | ");
                    (error, "cannot connect to an MCP server")
                }
            };
            if self.stop.is_cancelled() {
                return;
            }
            let delay = next_delay(&mut failures, since);
            warn!(target: TARGET, server, error, retry_in = %Millis(delay), "{problem}");
            if self.stop.run_until_cancelled(sleep(delay)).await.is_some() {
                self.state.send_modify(|state| state.restarts += 1);
            }
        }
    }

    /// Lets calls use `connection` until it fails, and says why it did.
    async fn serve(&self, mut connection: Connection, listing: Listing) -> String {
        let (link, ttl) = (connection.link.clone(), listing.ttl);
        let tools = listing.offers().count();
        info!(target: TARGET, server = self.server.name, tools, "connected to an MCP server");
        self.publish(listing);
        self.state.send_modify(|state| {
            state.link = Some(link.clone());
            state.has_tried = true;
        });

        let why = tokio::select! {
            biased;
            () = self.stop.cancelled() => String::new(),
            () = connection.ended() => CLOSED.into(),
            why = self.refresh(&link, ttl) => format!("cannot list its tools: {why}"),
            why = subscribe(&link) => why,
        };
        let why = quote(&why, &self.server.secrets);
        self.state.send_modify(|state| state.link = None);

        // Two sessions can be open at once, but two processes may not share their files.
        let is_process = connection.is_process();
        let stop = self.stop.clone();
        let closed = async move {
            link.calls.close();
            tokio::select! {
                _ = timeout(MAX_DRAIN, link.calls.wait()) => {}
                () = connection.ended() => {}
                () = stop.cancelled() => {}
            }
            connection.close().await
        };
        if !is_process {
            self.tasks.spawn(closed);
            return why;
        }
        // Its last output is left out, since that may quote a call.
        match closed.await.and_then(|exit| exit.status) {
            Some(status) => format!("{why}; the process ended with {status}"),
            None => why,
        }
    }

    /// Lists the tools whenever they are stale or in doubt, until the connection is of no more use.
    async fn refresh(&self, link: &Link, mut wait: Duration) -> String {
        loop {
            let _ = timeout(wait, link.recheck.notified()).await;
            match self.list(link).await {
                Ok(listing) => {
                    wait = listing.ttl.saturating_sub(MIN_LIST_INTERVAL);
                    self.publish(listing);
                }
                Err(why) => return why,
            }
            sleep(MIN_LIST_INTERVAL).await;
        }
    }

    /// Asks again while the server answers with something else. Calls go on by the last list.
    async fn list(&self, link: &Link) -> Result<Listing, String> {
        let (server, config) = (self.server.name.as_str(), &self.server.config);
        let (limit, start, mut failures) = (config.start_timeout(), Instant::now(), 0);
        loop {
            let why = match timeout(limit, Listing::fetch(&link.peer, config)).await {
                Ok(Ok(listing)) => return Ok(listing),
                Ok(Err(ListError::Answered(why))) if start.elapsed() < MAX_LIST_OUTAGE => why,
                Ok(Err(error)) => return Err(error.to_string()),
                Err(_) => return Err(format!("no answer within {}", Millis(limit))),
            };
            if failures == 0 {
                let error = quote(&why, &self.server.secrets);
                warn!(target: TARGET, server, error, "cannot list an MCP server's tools, so its last list stays");
            }
            sleep(next_delay(&mut failures, Instant::now()).max(MIN_LIST_INTERVAL)).await;
        }
    }

    fn publish(&self, listing: Listing) {
        let known = self.state.borrow().listing.clone();
        if known.is_some_and(|known| known.tools == listing.tools) {
            return;
        }
        let server = self.server.name.as_str();
        for missing in listing.missing(&self.server.config) {
            warn!(target: TARGET, server, %missing, "the config names a tool that an MCP server lacks");
        }
        let left_out = listing
            .tools
            .iter()
            .filter_map(|(tool, entry)| match entry {
                Entry::LeftOut(why) => Some((tool, why)),
                _ => None,
            });
        if let Some((first, why)) = left_out.clone().next() {
            let count = left_out.count();
            warn!(target: TARGET, server, count, first, why, "some tools of an MCP server are left out");
        }
        let listing = Some(Arc::new(listing));
        self.state.send_modify(|state| state.listing = listing);
    }
}

/// Asks to hear of changes, which a server of the newer era does not announce unasked. It never
/// resolves.
async fn subscribe<T>(link: &Link) -> T {
    let info = link.peer.peer_info();
    let announces = info.and_then(|info| info.capabilities.tools.as_ref()?.list_changed);
    if link.is_legacy() || announces != Some(true) {
        return pending().await;
    }
    let mut filter = SubscriptionFilter::new();
    filter.tools_list_changed = Some(true);
    let mut failures = 0;
    loop {
        let since = Instant::now();
        if let Ok(mut subscription) = link.peer.listen(filter.clone()).await {
            // They may have changed since they were listed.
            link.recheck.notify_one();
            while let Ok(Some(_)) = subscription.next().await {
                link.recheck.notify_one();
            }
        }
        link.recheck.notify_one();
        sleep(next_delay(&mut failures, since)).await;
    }
}

/// Counts the failure of something that has run `since`, and gives the wait before the next attempt.
fn next_delay(failures: &mut u32, since: Instant) -> Duration {
    *failures = match since.elapsed() >= STABLE_AFTER {
        true => 1,
        false => failures.saturating_add(1),
    };
    let backoff = Backoff::new(MIN_RESTART_DELAY, MAX_RESTART_DELAY).with_jitter(0.2);
    backoff.delay(*failures, fastrand::f64())
}
