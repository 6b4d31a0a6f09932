//! Collects the servers, then starts or probes them.

use std::{path::PathBuf, sync::Arc};

use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    McpConfig, McpServers, Probe,
    connector::Connector,
    http::Endpoint,
    names::{Names, is_server_name},
    probe::probe,
    server::Server,
};
use crate::{
    transport::{HttpService, Transport},
    util::config::{InvalidValue, require},
};

/// Builds [`McpServers`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct McpBuilder {
    servers: Vec<(String, Arc<McpConfig>)>,
    http: Option<Transport>,
    directory: Option<PathBuf>,
    reserved: Vec<String>,
}

impl McpServers {
    /// Starts with no server. Give all of them to one builder, which keeps their tools' names apart.
    pub fn builder() -> McpBuilder {
        McpBuilder::default()
    }
}

impl McpBuilder {
    /// Adds a server. Its name is in logs, and before those of its tools that need a prefix.
    pub fn with_server(mut self, name: impl Into<String>, config: McpConfig) -> Self {
        self.servers.push((name.into(), Arc::new(config)));
        self
    }

    /// Sets the client for the servers that have a `url`. It must not retry, or a call may run twice.
    pub fn with_http(mut self, http: impl HttpService) -> Self {
        self.http = Some(Transport::new(http));
        self
    }

    /// Sets the directory that commands run in, and that a program such as `./server` is found from.
    /// By default it is ours.
    pub fn with_directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self
    }

    /// Names the tools that come from elsewhere. A server's tool of the same name gets a prefix,
    /// and a stored call of one waits for no server.
    pub fn with_reserved_names(
        mut self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.reserved.extend(names.into_iter().map(Into::into));
        self
    }

    /// Checks the servers' names and configs. The error's key starts with the server's name.
    pub fn validate(&self) -> Result<(), InvalidValue> {
        for (index, (name, config)) in self.servers.iter().enumerate() {
            let problem = "a server's name is up to 32 letters, digits, `-` and `_`, \
                           with no `__` and no `_` at the end";
            require(is_server_name(name), name, problem)?;
            let is_first = self.servers[..index].iter().all(|(other, _)| other != name);
            require(is_first, name, "two servers have this name")?;
            config.validate().map_err(|error| error.under(name))?;
        }
        Ok(())
    }

    /// Returns at once, and connects to the servers in the background.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(self) -> Result<McpServers, InvalidValue> {
        let (connectors, names) = (self.connectors()?, self.names());
        let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
        let start = |((name, config), connector)| {
            Server::start(name, config, connector, stop.clone(), &tasks)
        };
        let servers = self
            .servers
            .into_iter()
            .zip(connectors)
            .map(start)
            .collect();
        Ok(McpServers::new(servers, names, stop, tasks))
    }

    /// Connects to each server once, lists its tools, and stops it. No tool is called.
    pub async fn probe(&self) -> Result<Vec<Probe>, InvalidValue> {
        Ok(probe(&self.servers, self.connectors()?, self.names()).await)
    }

    fn names(&self) -> Names {
        Names::new(&self.servers, &self.reserved)
    }

    fn connectors(&self) -> Result<Vec<Connector>, InvalidValue> {
        self.validate()?;
        let connector = |(name, config): &(String, Arc<McpConfig>)| {
            let endpoint = self.endpoint(name, config)?;
            Ok(Connector::new(
                config.clone(),
                endpoint,
                self.directory.clone(),
            ))
        };
        self.servers.iter().map(connector).collect()
    }

    fn endpoint(&self, name: &str, config: &McpConfig) -> Result<Option<Endpoint>, InvalidValue> {
        let Some(url) = &config.url else {
            return Ok(None);
        };
        let Some(transport) = self.http.clone() else {
            let problem = "needs an HTTP client; call `with_http`";
            return Err(InvalidValue::new(format!("{name}.url"), problem));
        };
        let (uri, headers) = config.endpoint(url)?;
        Ok(Some(Endpoint {
            transport,
            uri,
            headers,
        }))
    }
}
