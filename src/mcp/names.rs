//! The names that the model knows tools by.
//!
//! An approval is stored under such a name, so a name must not pass from one server to another. A
//! name that a config lists belongs to that server, whichever servers are up. One that only a
//! wildcard covers is settled when it is first offered, and stays so while this process runs.

use std::{collections::HashMap, sync::Arc};

use sha2::{Digest, Sha256};

use super::{
    McpConfig,
    listing::{Entry, Listing},
};
use crate::tools::Permission;

const MAX_TOOL_NAME: usize = 64;
const MAX_SERVER_NAME: usize = 32;
const SEPARATOR: &str = "__";

/// Bounds the table, for a server that keeps making up names. Further ones get its prefix.
const MAX_SETTLED: usize = 8192;

fn is_name_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

fn is_tool_name(name: &str) -> bool {
    name.len() <= MAX_TOOL_NAME && name.chars().all(is_name_char)
}

/// Whether `name` makes a prefix that starts no other server's.
pub(super) fn is_server_name(name: &str) -> bool {
    (1..=MAX_SERVER_NAME).contains(&name.len())
        && name.chars().all(is_name_char)
        && !name.contains(SEPARATOR)
        && !name.ends_with('_')
}

pub(super) fn has_prefix(name: &str, server: &str) -> bool {
    let rest = name.strip_prefix(server);
    rest.is_some_and(|rest| rest.starts_with(SEPARATOR))
}

pub(super) struct Names {
    servers: Vec<(String, Arc<McpConfig>)>,
    /// The server that has each plain name. With `None`, every server gives it a prefix.
    owners: HashMap<String, Option<usize>>,
}

impl Names {
    pub(super) fn new(servers: Vec<(String, Arc<McpConfig>)>, reserved: &[String]) -> Self {
        let mut owners: HashMap<_, _> = reserved.iter().map(|name| (name.clone(), None)).collect();
        for (index, (_, config)) in servers.iter().enumerate() {
            for (_, tool) in config.named_tools() {
                let owner = owners.entry(tool.to_owned()).or_insert(Some(index));
                *owner = owner.filter(|owner| *owner == index);
            }
        }
        Self { servers, owners }
    }

    /// The name for a tool of server number `index`. `listings` has each server's, if it is known.
    pub(super) fn of(
        &mut self,
        index: usize,
        tool: &str,
        listings: &[Option<Arc<Listing>>],
    ) -> String {
        let mut servers = self.servers.iter();
        if is_tool_name(tool) && !servers.any(|(server, _)| has_prefix(tool, server)) {
            if !self.owners.contains_key(tool) && self.owners.len() < MAX_SETTLED {
                let mut others = (0..listings.len()).filter(|other| *other != index);
                let is_shared = others.any(|other| self.may_offer(other, tool, listings));
                let owner = (!is_shared).then_some(index);
                self.owners.insert(tool.to_owned(), owner);
            }
            if self.owners.get(tool) == Some(&Some(index)) {
                return tool.to_owned();
            }
        }
        prefixed(&self.servers[index].0, tool)
    }

    fn may_offer(&self, index: usize, tool: &str, listings: &[Option<Arc<Listing>>]) -> bool {
        match &listings[index] {
            Some(listing) => matches!(listing.tools.get(tool), Some(Entry::Offered(_))),
            // It has not been up yet, and a stored approval may be for a tool of its wildcard.
            None => {
                let permission = self.servers[index].1.wildcard_permission();
                permission.is_some_and(|permission| permission != Permission::Allow)
            }
        }
    }
}

fn prefixed(server: &str, tool: &str) -> String {
    let name = format!("{server}{SEPARATOR}{tool}");
    if is_tool_name(&name) && !ends_in_hash(&name) {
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
