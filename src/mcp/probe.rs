//! A report of what servers have, and of what their configs would offer.

use std::sync::Arc;

use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::{
    McpConfig, McpError, MissingTool,
    connector::Connector,
    listing::{Entry, Listing},
    names::Names,
};
use crate::tools::Permission;

/// What [`McpBuilder::probe`](super::McpBuilder::probe) found for one server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Probe {
    /// Its name in the config.
    pub server: String,
    /// All its tools, offered or not, sorted by name.
    pub tools: Result<Vec<ProbedTool>, McpError>,
    /// The names in its config that it has no tool for.
    pub missing: Vec<MissingTool>,
}

/// One tool of a server.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProbedTool {
    /// The server's name for it, which is the one for the config's lists.
    pub name: String,
    /// The name that the model sees, or `None` if it is not offered.
    pub offered_as: Option<String>,
    /// Who may have it run, or `None` if no list has it.
    pub permission: Option<Permission>,
    /// Whether the config marks it as safe to run again.
    pub is_repeatable: bool,
    /// Why it is not offered, although a list has it.
    pub problem: Option<String>,
}

pub(super) async fn probe(
    servers: &[(String, Arc<McpConfig>)],
    connectors: Vec<Connector>,
    names: Names,
) -> Vec<Probe> {
    let results = join_all(connectors.into_iter().map(list_once)).await;
    let mut probes = Vec::new();
    for (index, ((server, config), result)) in servers.iter().zip(results).enumerate() {
        let probed = |name: &String, entry: &Entry| ProbedTool {
            name: name.clone(),
            offered_as: matches!(entry, Entry::Offered(_)).then(|| names.of(index, name)),
            permission: match entry {
                Entry::Offered(offer) => Some(offer.permission),
                _ => config.permission(name),
            },
            is_repeatable: config.is_repeatable(name),
            problem: match entry {
                Entry::LeftOut(why) => Some(why.clone()),
                _ => None,
            },
        };
        let missing = result.as_ref().map(|listing| listing.missing(config));
        probes.push(Probe {
            server: server.clone(),
            missing: missing.unwrap_or_default(),
            tools: result.map(|listing| {
                let tools = listing.tools.iter();
                tools.map(|(name, entry)| probed(name, entry)).collect()
            }),
        });
    }
    probes
}

async fn list_once(mut connector: Connector) -> Result<Listing, McpError> {
    let (connection, listing) = connector.connect(&CancellationToken::new()).await?;
    connection.close().await;
    Ok(listing)
}
