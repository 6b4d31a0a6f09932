//! The names that the model knows tools by.
//!
//! An approval is stored under such a name, so it must mean the same tool after a restart and on every
//! replica. It therefore depends only on the config, and never on what the servers list.

use std::{collections::HashMap, sync::Arc};

use sha2::{Digest, Sha256};

use super::McpConfig;
use crate::message::Tool;

const MAX_TOOL_NAME: usize = 64;
const MAX_SERVER_NAME: usize = 32;
const SEPARATOR: &str = "__";

fn is_name_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Whether `name` makes a prefix that starts no other server's.
pub(super) fn is_server_name(name: &str) -> bool {
    (1..=MAX_SERVER_NAME).contains(&name.len())
        && name.chars().all(is_name_char)
        && !name.contains(SEPARATOR)
        && !name.ends_with('_')
}

fn has_prefix(name: &str, server: &str) -> bool {
    let rest = name.strip_prefix(server);
    rest.is_some_and(|rest| rest.starts_with(SEPARATOR))
}

/// Servers are known by their place in the config.
pub(super) struct Names {
    servers: Vec<String>,
    /// The server that has each listed name. With `None`, every server gives it a prefix.
    owners: HashMap<String, Option<usize>>,
    /// The server that has all other names, if it is the only one with a wildcard.
    wildcard_owner: Option<usize>,
}

impl Names {
    pub(super) fn new(servers: &[(String, Arc<McpConfig>)], reserved: &[String]) -> Self {
        let mut owners: HashMap<_, _> = reserved.iter().map(|name| (name.clone(), None)).collect();
        let mut wildcards = Vec::new();
        for (index, (_, config)) in servers.iter().enumerate() {
            for (_, tool) in config.named_tools() {
                let owner = owners.entry(tool.to_owned()).or_insert(Some(index));
                *owner = owner.filter(|owner| *owner == index);
            }
            wildcards.extend(config.wildcard_permission().map(|_| index));
        }
        Self {
            servers: servers.iter().map(|(name, _)| name.clone()).collect(),
            owners,
            wildcard_owner: wildcards.first().copied().filter(|_| wildcards.len() == 1),
        }
    }

    /// The name for a tool of server number `index`.
    pub(super) fn of(&self, index: usize, tool: &str) -> String {
        let is_plain = Tool::is_valid_name(tool) && self.by_prefix(tool).is_none();
        match is_plain && self.owner(tool) == Some(index) {
            true => tool.to_owned(),
            false => prefixed(&self.servers[index], tool),
        }
    }

    /// The only server that can have a tool which the model knows as `name`.
    pub(super) fn owner(&self, name: &str) -> Option<usize> {
        let listed = || self.owners.get(name).copied();
        self.by_prefix(name)
            .or_else(|| listed().unwrap_or(self.wildcard_owner))
    }

    fn by_prefix(&self, name: &str) -> Option<usize> {
        let mut servers = self.servers.iter();
        servers.position(|server| has_prefix(name, server))
    }
}

fn prefixed(server: &str, tool: &str) -> String {
    let name = format!("{server}{SEPARATOR}{tool}");
    if Tool::is_valid_name(&name) && !ends_in_hash(&name) {
        return name;
    }
    let hash = Sha256::digest(tool);
    let hash = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
    let suffix = format!("_{hash:08x}");
    let mut name = name.replace(|character| !is_name_char(character), "_");
    name.truncate(MAX_TOOL_NAME - suffix.len());
    name + &suffix
}

/// Such a name gets a hash of its own, or it could be the one that was made for another tool.
fn ends_in_hash(name: &str) -> bool {
    let end = name.rsplit('_').next().unwrap_or_default();
    end.len() == 8 && end.bytes().all(|byte| byte.is_ascii_hexdigit())
}
