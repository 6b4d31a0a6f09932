//! How to reach one server, and which of its tools are offered.

use std::{collections::BTreeMap, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use serde::{Deserialize, Serialize};

use super::credentials::{in_command, names_secret, show_command, show_url, token};
use crate::{
    tools::Permission,
    transport::BaseUrl,
    util::{
        Secrets,
        config::{InvalidValue, Secret, Url, at_least, require, to_millis},
        debug_fields,
    },
};

const WILDCARD: &str = "*";

/// Hiding a value such as `1` would only garble an error.
const SHORTEST_SECRET: usize = 4;
/// A shorter value may be in a result by chance.
const SHORTEST_CREDENTIAL: usize = 12;

/// The headers that the protocol or HTTP sets, beside those that start with `mcp-`.
const OWN_HEADERS: [&str; 5] = [
    "accept",
    "content-length",
    "content-type",
    "last-event-id",
    "transfer-encoding",
];

/// One MCP server. It has either a `command` or a `url`.
///
/// It offers no tool until `allow`, `confirm` or `elevated` names it. In one of the three, `"*"`
/// stands for all the tools that the other two do not name. If `confirm` or `elevated` has a name that
/// the server lacks, the tools under `"*"` with a similar name are held to that list, in case it is a slip.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct McpConfig {
    /// The program and its arguments. No shell reads them.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "show_command")]
    pub command: Vec<String>,
    /// The program's variables. Of ours it gets only `PATH`, `HOME`, `LANG` and `TMPDIR`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, Secret>,
    /// The address of a server that speaks streamable HTTP.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "show_url")]
    pub url: Option<Url>,
    /// What each request to `url` carries, such as `Authorization`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Secret>,
    /// The tools that run at once.
    pub allow: Vec<String>,
    /// The tools that run once the sender or an owner approves.
    pub confirm: Vec<String>,
    /// The tools that are offered only under an owner's `/elevated`.
    pub elevated: Vec<String>,
    /// The tools that are safe to run again after a crash. `"*"` is all of them.
    pub repeatable: Vec<String>,
    /// How long the server may take to start, or to list its tools.
    pub start_timeout_ms: u64,
}

debug_fields!(McpConfig, allow, confirm, elevated, repeatable);

impl Default for McpConfig {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            env: BTreeMap::new(),
            url: None,
            headers: BTreeMap::new(),
            allow: Vec::new(),
            confirm: Vec::new(),
            elevated: Vec::new(),
            repeatable: Vec::new(),
            start_timeout_ms: 60_000,
        }
    }
}

impl McpConfig {
    /// A server that runs as a child process: the program, then its arguments.
    pub fn command(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            command: command.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// A server that is reached by streamable HTTP.
    pub fn url(url: impl Into<String>) -> Self {
        Self {
            url: Some(Url(url.into())),
            ..Self::default()
        }
    }

    /// Gives the child a variable. Its value is kept out of errors.
    pub fn with_env(mut self, name: impl Into<String>, value: impl AsRef<str>) -> Self {
        self.env.insert(name.into(), Secret::new(value.as_ref()));
        self
    }

    /// Adds a header to each request. Its value is kept out of errors.
    pub fn with_header(mut self, name: impl Into<String>, value: impl AsRef<str>) -> Self {
        self.headers
            .insert(name.into(), Secret::new(value.as_ref()));
        self
    }

    /// Offers these tools, to be run at once.
    pub fn with_allow(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allow.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Offers these tools, to be run once the sender or an owner approves.
    pub fn with_confirm(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.confirm.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Offers these tools only under an owner's `/elevated`.
    pub fn with_elevated(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.elevated.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Marks these tools as safe to run again after a crash.
    pub fn with_repeatable(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.repeatable.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Limits the time to start, and to list the tools. The default is a minute.
    pub fn with_start_timeout(mut self, limit: Duration) -> Self {
        self.start_timeout_ms = to_millis(limit);
        self
    }

    /// Checks it. The error names the key.
    pub fn validate(&self) -> Result<(), InvalidValue> {
        match (self.command.first(), &self.url) {
            (None, None) => Err(
                InvalidValue::new("command", "this key or `url` is required").with_related("url"),
            ),
            (Some(_), Some(_)) => Err(InvalidValue::new("url", "cannot be used with `command`")),
            (Some(program), None) => self.validate_command(program),
            (None, Some(url)) => {
                require(self.env.is_empty(), "env", "is only for a `command`")
                    .map_err(|error| error.with_related("command"))?;
                self.endpoint(url).map(drop)
            }
        }?;
        at_least("start_timeout_ms", self.start_timeout_ms, 1)?;
        self.validate_lists()
    }

    fn validate_command(&self, program: &str) -> Result<(), InvalidValue> {
        require(
            !program.trim().is_empty(),
            "command[0]",
            "must not be empty",
        )?;
        require(self.headers.is_empty(), "headers", "is only for a `url`")
            .map_err(|error| error.with_related("url"))?;
        self.env.keys().try_for_each(|name| {
            let is_name = !name.is_empty() && !name.contains(['=', '\0']);
            require(is_name, &format!("env.{name}"), "is not a variable's name")
        })
    }

    fn validate_lists(&self) -> Result<(), InvalidValue> {
        let mut first_lists = BTreeMap::new();
        for (list, index, name) in self.entries() {
            let key = format!("{list}[{index}]");
            require(!name.is_empty(), &key, "must not be empty")?;
            let is_pattern = name != WILDCARD && name.contains(WILDCARD);
            require(!is_pattern, &key, "expected a whole name, or \"*\" alone")?;
            if list == "repeatable" {
                let is_offered = name == WILDCARD || self.permission(name).is_some();
                let problem = "this tool is not in `allow`, `confirm` or `elevated`";
                let lists = ["allow", "confirm", "elevated"].into_iter();
                require(is_offered, &key, problem)
                    .map_err(|error| lists.fold(error, InvalidValue::with_related))?;
            } else {
                let first = *first_lists.entry(name).or_insert(list);
                let problem = format!("this is also in `{first}`; keep it in one list");
                require(first == list, &key, &problem)?;
            }
        }
        Ok(())
    }

    /// The address and the headers of requests.
    pub(super) fn endpoint(&self, url: &Url) -> Result<(Uri, HeaderMap), InvalidValue> {
        BaseUrl::parse(&url.0).map_err(|error| InvalidValue::new("url", error.problem()))?;
        let uri = url.0.trim().parse::<Uri>();
        let uri = uri.map_err(|error| InvalidValue::new("url", error))?;

        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let invalid = |problem| InvalidValue::new(format!("headers.{name}"), problem);
            let name = HeaderName::try_from(name).map_err(|_| invalid("is not a header's name"))?;
            if OWN_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("mcp-") {
                return Err(invalid("the protocol sets this header"));
            }
            let mut value = HeaderValue::try_from(value.expose())
                .map_err(|_| invalid("holds a line break or a control character"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok((uri, headers))
    }

    /// Each entry of the four lists, with its list and its place there.
    fn entries(&self) -> impl Iterator<Item = (&'static str, usize, &str)> {
        let lists = [
            ("allow", &self.allow),
            ("confirm", &self.confirm),
            ("elevated", &self.elevated),
            ("repeatable", &self.repeatable),
        ];
        lists.into_iter().flat_map(|(list, names)| {
            let names = names.iter().enumerate();
            names.map(move |(index, name)| (list, index, name.as_str()))
        })
    }

    /// The tools that the lists name, each with its key.
    pub(super) fn named_tools(&self) -> impl Iterator<Item = (String, &str)> {
        let named = self.entries().filter(|(_, _, name)| *name != WILDCARD);
        named.map(|(list, index, name)| (format!("{list}[{index}]"), name))
    }

    /// The permission of the list that has this very name.
    pub(super) fn named_permission(&self, tool: &str) -> Option<Permission> {
        let lists = [
            (&self.elevated, Permission::Elevated),
            (&self.confirm, Permission::Confirm),
            (&self.allow, Permission::Allow),
        ];
        let mut lists = lists.into_iter();
        let found = lists.find(|(names, _)| names.iter().any(|name| name == tool));
        found.map(|(_, permission)| permission)
    }

    pub(super) fn wildcard_permission(&self) -> Option<Permission> {
        self.named_permission(WILDCARD)
    }

    pub(super) fn permission(&self, tool: &str) -> Option<Permission> {
        self.named_permission(tool).or(self.wildcard_permission())
    }

    pub(super) fn is_repeatable(&self, tool: &str) -> bool {
        let mut names = self.repeatable.iter();
        names.any(|name| name == tool || name == WILDCARD)
    }

    pub(super) fn offers_nothing(&self) -> bool {
        self.allow.is_empty() && self.confirm.is_empty() && self.elevated.is_empty()
    }

    pub(super) fn start_timeout(&self) -> Duration {
        Duration::from_millis(self.start_timeout_ms)
    }

    /// What the server may quote in an error, and we must not.
    pub(super) fn secrets(&self) -> Secrets {
        let values = self.env.values().chain(self.headers.values());
        let tokens = self.headers.values().map(|value| token(value.expose()));
        let url = self.url.iter().flat_map(|url| url.0.splitn(4, '/').nth(3));
        values
            .map(Secret::expose)
            .chain(tokens)
            .chain(in_command(&self.command).into_iter().flatten())
            .chain(url.flat_map(|rest| rest.split(['?', '&', '='])))
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .fold(Secrets::default(), Secrets::with)
    }

    /// The values of `env` and `headers` whose names say that they are credentials.
    pub(super) fn credentials(&self) -> impl Iterator<Item = &str> {
        let named = self.env.iter().chain(&self.headers);
        named
            .filter(|(name, _)| names_secret(name))
            .map(|(_, value)| token(value.expose()))
            .filter(|token| token.len() >= SHORTEST_CREDENTIAL)
    }
}
