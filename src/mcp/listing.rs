//! A server's tools, within bounds, and what its config makes of them.

use std::{collections::BTreeMap, fmt, time::Duration};

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{ClientRequest, ListToolsRequest, PaginatedRequestParams},
};
use serde::Deserialize;
use serde_json::Value;

use super::{McpConfig, connection::describe, http::HttpError};
use crate::{tools::Permission, util::prefix};

const MAX_PAGES: usize = 64;
const MAX_LISTED: usize = 2048;
/// OpenAI refuses a request with more.
const MAX_OFFERED: usize = 128;
const MAX_NAME_BYTES: usize = 256;
const MAX_DESCRIPTION_BYTES: usize = 4096;
const MAX_SCHEMA_BYTES: usize = 32 << 10;

/// From this likeness on, one name may be a slip for another.
const LEAST_LIKENESS: f64 = 0.8;

/// The bounds on how long a list is kept. The longer is also for a server that gives no `ttlMs`.
const MIN_TTL: Duration = Duration::from_secs(10);
const MAX_TTL: Duration = Duration::from_secs(300);

/// A name in the config that the server has no tool for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MissingTool {
    /// Where it is, as `allow[1]`.
    pub key: String,
    /// The name.
    pub name: String,
    /// A tool with a similar name.
    pub suggestion: Option<String>,
}

impl fmt::Display for MissingTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: there is no tool {:?}", self.key, self.name)?;
        match &self.suggestion {
            Some(suggestion) => write!(f, "; did you mean {suggestion:?}?"),
            None => Ok(()),
        }
    }
}

#[derive(PartialEq)]
pub(super) struct Offer {
    pub(super) permission: Permission,
    pub(super) description: String,
    pub(super) schema: Value,
}

#[derive(PartialEq)]
pub(super) enum Entry {
    Offered(Offer),
    /// No list of the config has it.
    Unlisted,
    /// The config has it, but it cannot be offered, for this reason.
    LeftOut(String),
}

pub(super) struct Listing {
    /// Sorted, since a change of order would void a provider's prompt cache.
    pub(super) tools: BTreeMap<String, Entry>,
    pub(super) ttl: Duration,
}

/// Why there is no list. It may quote the server.
#[derive(Debug, thiserror::Error)]
pub(super) enum ListError {
    /// The server is there, and may do better later.
    #[error("{0}")]
    Answered(String),
    /// Only a new connection can help.
    #[error("{0}")]
    Broken(String),
}

impl From<ServiceError> for ListError {
    fn from(error: ServiceError) -> Self {
        let is_there = match &error {
            ServiceError::McpError(_) => true,
            ServiceError::TransportSend(cause) => match HttpError::find(&*cause.error) {
                Some(HttpError::Status(status)) => matches!(status.as_u16(), 408 | 429 | 460..),
                other => matches!(other, Some(HttpError::Unreadable)),
            },
            _ => false,
        };
        match is_there {
            true => Self::Answered(describe(&error)),
            false => Self::Broken(describe(&error)),
        }
    }
}

/// Read apart from rmcp's type, which refuses a whole page for one faulty tool.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    tools: Vec<Value>,
    next_cursor: Option<String>,
    ttl_ms: Option<f64>,
}

impl Page {
    async fn fetch(peer: &Peer<RoleClient>, cursor: Option<String>) -> Result<Self, ListError> {
        let params = PaginatedRequestParams::default().with_cursor(cursor);
        let request = ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params));
        let result = peer.send_request(request).await?;
        let page = serde_json::to_value(result).and_then(serde_json::from_value);
        page.map_err(|_| ListError::Answered("the answer is not a list of tools".into()))
    }
}

impl Listing {
    /// The caller bounds the wait.
    pub(super) async fn fetch(
        peer: &Peer<RoleClient>,
        config: &McpConfig,
    ) -> Result<Self, ListError> {
        let mut listing = Self {
            tools: BTreeMap::new(),
            ttl: MAX_TTL,
        };
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let page = Page::fetch(peer, cursor).await?;
            // Zero is what SDKs send by default, and is no reason to ask all the time.
            if let Some(ttl_ms) = page.ttl_ms.filter(|ttl_ms| *ttl_ms > 0.0) {
                let ttl = Duration::from_millis(ttl_ms as u64);
                listing.ttl = ttl.clamp(MIN_TTL, listing.ttl);
            }
            for tool in page.tools {
                listing.add(tool, config);
                if listing.tools.len() > MAX_LISTED {
                    return Err(ListError::Answered(format!(
                        "it has more than {MAX_LISTED}"
                    )));
                }
            }
            cursor = page.next_cursor;
            if cursor.is_none() {
                listing.guard_lookalikes(config);
                listing.cap(config);
                return Ok(listing);
            }
        }
        Err(ListError::Answered(format!(
            "the list has more than {MAX_PAGES} pages"
        )))
    }

    fn add(&mut self, tool: Value, config: &McpConfig) {
        let given = tool["name"].as_str().unwrap_or_default();
        let name = prefix(given, MAX_NAME_BYTES).replace(char::is_control, "\u{fffd}");
        let entry = match config.permission(given) {
            None => Entry::Unlisted,
            Some(_) if name.is_empty() || name != given => {
                Entry::LeftOut("its name is empty, too long, or has a control character".into())
            }
            Some(permission) => offer(tool, permission).map_or_else(Entry::LeftOut, Entry::Offered),
        };
        self.tools.entry(name).or_insert(entry);
    }

    /// A slip in `confirm` or `elevated` must not leave the tool that was meant to the wildcard.
    fn guard_lookalikes(&mut self, config: &McpConfig) {
        for missing in self.missing(config) {
            let Some(meant) = config.named_permission(&missing.name) else {
                continue;
            };
            for (name, entry) in &mut self.tools {
                if let Entry::Offered(offer) = entry
                    && config.named_permission(name).is_none()
                    && likeness(&missing.name, name) >= LEAST_LIKENESS
                {
                    offer.permission = offer.permission.max(meant);
                }
            }
        }
    }

    /// The tools that the config names come before those of its wildcard.
    fn cap(&mut self, config: &McpConfig) {
        let tools = self.tools.iter_mut();
        let offered = tools.filter(|(_, entry)| matches!(entry, Entry::Offered(_)));
        let mut offered: Vec<_> = offered.collect();
        offered.sort_by_key(|(name, _)| config.named_permission(name).is_none());
        for (_, entry) in offered.into_iter().skip(MAX_OFFERED) {
            *entry = Entry::LeftOut(format!("a server may offer {MAX_OFFERED} tools"));
        }
    }

    pub(super) fn offers(&self) -> impl Iterator<Item = (&str, &Offer)> {
        self.tools.iter().filter_map(|(name, entry)| match entry {
            Entry::Offered(offer) => Some((name.as_str(), offer)),
            _ => None,
        })
    }

    pub(super) fn missing(&self, config: &McpConfig) -> Vec<MissingTool> {
        let named = config.named_tools();
        let missing = named.filter(|(_, name)| !self.tools.contains_key(*name));
        let missing = missing.map(|(key, name)| MissingTool {
            key,
            name: name.to_owned(),
            suggestion: self.most_like(name),
        });
        missing.collect()
    }

    fn most_like(&self, name: &str) -> Option<String> {
        let tools = self.tools.keys().map(|tool| (likeness(name, tool), tool));
        let (likeness, tool) = tools.max_by(|a, b| a.0.total_cmp(&b.0))?;
        (likeness >= LEAST_LIKENESS).then(|| tool.clone())
    }
}

fn likeness(one: &str, other: &str) -> f64 {
    strsim::jaro_winkler(&one.to_lowercase(), &other.to_lowercase())
}

fn offer(mut tool: Value, permission: Permission) -> Result<Offer, String> {
    let schema = tool.get_mut("inputSchema").map(Value::take);
    let schema = schema.unwrap_or_default();
    if schema.to_string().len() > MAX_SCHEMA_BYTES {
        return Err(format!("its schema is over {MAX_SCHEMA_BYTES} bytes"));
    }
    if !schema.is_object() || schema.get("type").is_some_and(|kind| kind != "object") {
        return Err("its `inputSchema` does not describe an object".into());
    }
    let description = tool["description"].as_str().or(tool["title"].as_str());
    let whole = description.unwrap_or_default();
    let mut description = prefix(whole, MAX_DESCRIPTION_BYTES).to_owned();
    if description.len() < whole.len() {
        description.push('…');
    }
    Ok(Offer {
        permission,
        description,
        schema,
    })
}
