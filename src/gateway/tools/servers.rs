//! The MCP servers, which all channels share.

use std::sync::{Arc, OnceLock};

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    Error,
    gateway::Config,
    mcp::{self, McpBuilder, McpConfig, McpServers, ProbedTool},
    tools::{Permission, ToolContext, ToolHandler, ToolSource},
    transport::BoxHttp,
};

/// They start at their first use, so that a command which answers nobody starts no process.
#[derive(Clone)]
pub(in crate::gateway) struct Servers {
    builder: McpBuilder,
    may_need_approval: bool,
    /// Each entry of the routes' `tools`, with its key.
    routed: Vec<(String, String)>,
    running: Arc<OnceLock<Option<McpServers>>>,
}

/// A server's name, its tools or why it fails, and its warnings.
pub(in crate::gateway) type Finding = (String, Result<String, Error>, Vec<String>);

impl Servers {
    /// `None` if the config has no server.
    pub(super) fn of(
        config: &Config,
        http: &BoxHttp,
        own_tools: &[String],
        of_routes: &[Option<Vec<String>>],
    ) -> Option<Self> {
        let chat = config.tools.chat().map(|tool| tool.name().to_owned());
        let mut builder = (config.tools.servers())
            .with_http(http.clone())
            .with_reserved_names(chat.chain(own_tools.to_vec()));
        // The store's relative path starts there too.
        let folder = &config.store.folder;
        if !folder.as_os_str().is_empty() {
            builder = builder.with_directory(folder);
        }
        let servers = &config.tools.own.mcp;
        let asks = |server: &McpConfig| !server.confirm.is_empty() || !server.elevated.is_empty();
        let mut routed = Vec::new();
        for (route, tools) in of_routes.iter().enumerate() {
            let tools = tools.iter().flatten().enumerate();
            routed
                .extend(tools.map(|(at, it)| (format!("routes[{route}].tools[{at}]"), it.clone())));
        }
        (!servers.is_empty()).then(|| Self {
            builder,
            may_need_approval: servers.values().any(asks),
            routed,
            running: Arc::default(),
        })
    }

    pub(in crate::gateway) fn start(&self) -> Option<&McpServers> {
        let start = || {
            let servers = self.builder.clone().start();
            let log = |error: &_| tracing::error!(%error, "the MCP servers did not start");
            servers.inspect_err(log).ok()
        };
        self.running.get_or_init(start).as_ref()
    }

    /// Nothing starts them after this.
    pub(in crate::gateway) async fn stop(&self) {
        if let Some(servers) = self.running.get_or_init(|| None) {
            servers.shutdown().await;
        }
    }

    pub(in crate::gateway) async fn probe(&self) -> Vec<Finding> {
        match self.builder.probe().await {
            Ok(probes) => Vec::from_iter(probes.into_iter().map(|it| finding(it, &self.routed))),
            Err(error) => vec![("tools.mcp".into(), Err(Error::new(error)), Vec::new())],
        }
    }

    pub(super) fn register_in(&self, registry: &mut Registry) {
        let (up, restarts) = (
            Family::<_, Gauge>::default(),
            Family::<_, Counter>::default(),
        );
        let servers = self.running.get().into_iter().flatten();
        for server in servers.flat_map(McpServers::status) {
            let labels = [("server", server.name)];
            up.get_or_create(&labels).set(server.is_up.into());
            restarts.get_or_create(&labels).inc_by(server.restarts);
        }
        registry.register("mcp_server_up", "Whether an MCP server is connected", up);
        registry.register("mcp_restarts", "Restarts of an MCP server", restarts);
    }
}

impl ToolSource for Servers {
    fn tools(&self, context: &ToolContext) -> BoxFuture<'static, Vec<ToolHandler>> {
        match self.start() {
            Some(servers) => servers.tools(context),
            None => ready(Vec::new()).boxed(),
        }
    }

    fn may_need_approval(&self) -> bool {
        self.may_need_approval
    }
}

fn finding(probe: mcp::Probe, routed: &[(String, String)]) -> Finding {
    let subject = format!("tools.mcp.{}", probe.server);
    let tools = match probe.tools {
        Ok(tools) => tools,
        Err(error) => return (subject, Err(Error::new(error)), Vec::new()),
    };
    let left_out = |tool: &ProbedTool| {
        let problem = tool.problem.as_ref()?;
        Some(format!("{} is left out: {problem}", tool.name))
    };
    let mut warnings = Vec::from_iter(tools.iter().filter_map(left_out));
    if tools.iter().all(|tool| tool.offered_as.is_none()) {
        warnings.push("it offers nothing; list tools in `allow`, `confirm` or `elevated`".into());
    }
    let list = match tools.is_empty() {
        true => "no tools".into(),
        false => Vec::from_iter(tools.iter().map(describe)).join(", "),
    };
    let mut missing = Vec::from_iter(probe.missing.iter().map(ToString::to_string));
    // Under a server's `"*"`, only the server can tell whether a route's name is right.
    missing.extend(routed.iter().filter_map(|(key, entry)| {
        let (server, name) = entry.split_once('.')?;
        let exists = name == "*" || tools.iter().any(|tool| tool.name == name);
        (server == probe.server && !exists).then(|| format!("{key}: there is no tool {name:?}"))
    }));
    let result = match missing.is_empty() {
        true => Ok(list),
        false => Err(Error::new(format!(
            "{} (it has: {list})",
            missing.join("; ")
        ))),
    };
    (subject, result, warnings)
}

fn describe(tool: &ProbedTool) -> String {
    let Some(offered_as) = &tool.offered_as else {
        return format!("{} (not offered)", tool.name);
    };
    let mut rules = String::from(match tool.permission {
        Some(Permission::Confirm) => "confirm",
        Some(Permission::Elevated) => "elevated",
        _ => "allow",
    });
    if tool.is_repeatable {
        rules += ", repeatable";
    }
    if *offered_as != tool.name {
        rules += &format!(", as {offered_as}");
    }
    format!("{} ({rules})", tool.name)
}
