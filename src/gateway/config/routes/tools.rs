//! Reads the names in a route's `tools`.

use std::collections::BTreeSet;

use super::{RoutesSection, key_of};
use crate::{
    gateway::config::{ConfigError, ToolsSection, reader::letters},
    message::Tool,
};

const ALL: &str = "*";

/// The tools that the gateway may offer.
struct Known<'a> {
    chat: &'a [String],
    own: &'a [String],
    /// Each MCP server, with the entries of its lists.
    servers: Vec<(&'a str, Vec<&'a str>)>,
}

impl RoutesSection {
    /// Each route's `tools`, as [`Route::with_tools`](crate::turn::Route::with_tools) takes them.
    ///
    /// `own` are the program's. With `has_unnamed` it has more, so no name can be ruled out.
    pub(crate) fn tools(
        &self,
        section: &ToolsSection,
        own: &[String],
        has_unnamed: bool,
    ) -> Result<Vec<Option<Vec<String>>>, ConfigError> {
        let known = Known {
            chat: section.chat_names(),
            own,
            servers: servers(section),
        };
        let mut all = Vec::new();
        for (index, route) in self.0.iter().enumerate() {
            let resolve = |(at, written): (usize, &String)| {
                let (key, name) = (format!("{}.tools[{at}]", key_of(index)), written.trim());
                let in_key = |error: ConfigError| error.under(&key).with_related("tools");
                match known.find(name).map_err(in_key)? {
                    Some(entry) => Ok(entry),
                    None if has_unnamed && Tool::is_valid_name(name) => {
                        tracing::info!(
                            key,
                            "a route's tool is taken to be from the program's own source"
                        );
                        Ok(name.to_owned())
                    }
                    None => Err(in_key(known.unknown(name))),
                }
            };
            let tools = route.tools.as_ref();
            let entries =
                tools.map(|it| it.iter().enumerate().map(resolve).collect::<Result<_, _>>());
            all.push(entries.transpose()?);
        }
        Ok(all)
    }
}

#[cfg(feature = "mcp")]
fn servers(section: &ToolsSection) -> Vec<(&str, Vec<&str>)> {
    let servers = section.own.mcp.iter().map(|(name, it)| {
        let listed = it.allow.iter().chain(&it.confirm).chain(&it.elevated);
        (name.as_str(), listed.map(String::as_str).collect())
    });
    servers.collect()
}

#[cfg(not(feature = "mcp"))]
fn servers(_: &ToolsSection) -> Vec<(&str, Vec<&str>)> {
    Vec::new()
}

impl Known<'_> {
    /// It fails for a name that could mean several things.
    fn find(&self, name: &str) -> Result<Option<String>, ConfigError> {
        let is_chat_tool = |tool: &&String| letters(tool) == letters(name);
        let plain = self.own.iter().find(|tool| *tool == name);
        // The model knows it by this name, and a server's tool only with a prefix.
        if let Some(tool) = plain.or_else(|| self.chat.iter().find(is_chat_tool)) {
            return Ok(Some(tool.clone()));
        } else if name == ALL {
            return Ok(Some(ALL.into()));
        }
        let entry_of = |(server, listed): &(&str, Vec<&str>)| {
            let has = |tool: &&str| *tool == ALL || listed.contains(tool) || listed.contains(&ALL);
            let tool = match name.strip_prefix(server) {
                Some("") => Some(ALL),
                rest => rest.and_then(|rest| rest.strip_prefix('.')),
            };
            let tool = tool.filter(|tool| !tool.is_empty()).filter(has);
            let tool = tool.or(listed.contains(&name).then_some(name))?;
            Some(format!("{server}.{tool}"))
        };
        let mut entries = Vec::from_iter(self.servers.iter().filter_map(entry_of));
        if entries.len() > 1 {
            let problem = format!("this name is not clear; write `{}`", entries.join("` or `"));
            return Err(ConfigError::new(problem));
        }
        Ok(entries.pop())
    }

    fn unknown(&self, name: &str) -> ConfigError {
        let mut names = BTreeSet::from_iter(self.chat.iter().chain(self.own).cloned());
        let mut hint = String::new();
        for (server, listed) in &self.servers {
            names.insert((*server).into());
            for &tool in listed {
                match tool {
                    ALL => hint = format!(" (write one under a server's \"*\" as `{server}.NAME`)"),
                    _ if name.starts_with(server) => _ = names.insert(format!("{server}.{tool}")),
                    _ => _ = names.insert(tool.into()),
                }
            }
        }
        let names = Vec::from_iter(names.iter().map(String::as_str));
        ConfigError::among(&format!("[tools] has no such tool{hint}"), name, &names)
    }
}
