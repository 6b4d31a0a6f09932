use std::{fmt, sync::Arc};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};

use crate::message::{BoxError, Error, Inbound, Reply};

/// One entry of [`Commands`](super::Commands).
#[derive(Clone)]
pub struct Command {
    pub(super) name: String,
    pub(super) aliases: Vec<String>,
    pub(super) arguments: String,
    pub(super) help: String,
    pub(super) owners_only: bool,
    pub(super) enabled: bool,
    pub(super) action: Action,
}

type Handler = dyn Fn(Invocation) -> BoxFuture<'static, Result<Reply, Error>> + Send + Sync;

#[derive(Clone)]
pub(super) enum Action {
    New,
    Stop,
    Status,
    Help,
    Compact,
    Whoami,
    Start,
    /// Listed here, but parsed by the directive layer.
    Directive,
    Custom(Arc<Handler>),
}

impl Command {
    /// The command `/name`, answered by `handler`. A name has 1 to 32 letters, digits or
    /// underscores, and its letter case is ignored.
    pub fn new<H, F, E>(name: &str, handler: H) -> Self
    where
        H: Fn(Invocation) -> F + Send + Sync + 'static,
        F: Future<Output = Result<Reply, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        Self::of(
            name,
            Action::Custom(Arc::new(move |call| {
                handler(call).map_err(Error::new).boxed()
            })),
        )
    }

    pub(super) fn of(name: &str, action: Action) -> Self {
        Self {
            name: normal_name(name),
            aliases: Vec::new(),
            arguments: String::new(),
            help: String::new(),
            owners_only: false,
            enabled: true,
            action,
        }
    }

    /// Adds another name.
    #[must_use]
    pub fn with_alias(mut self, alias: &str) -> Self {
        self.aliases.push(normal_name(alias));
        self
    }

    /// Describes its arguments for `/help`, as in `<city>`.
    #[must_use]
    pub fn with_arguments(mut self, arguments: impl Into<String>) -> Self {
        self.arguments = arguments.into();
        self
    }

    /// Says in a few words what it does.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = help.into();
        self
    }

    /// With `true`, only owners may use it.
    #[must_use]
    pub fn with_owners_only(mut self, owners_only: bool) -> Self {
        self.owners_only = owners_only;
        self
    }

    /// Its name, in lower case and without the slash.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its other names.
    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        self.aliases.iter().map(String::as_str)
    }

    /// The description of its arguments.
    pub fn arguments(&self) -> &str {
        &self.arguments
    }

    /// What it does.
    pub fn help(&self) -> &str {
        &self.help
    }

    /// Whether only owners may use it.
    pub fn is_owners_only(&self) -> bool {
        self.owners_only
    }

    /// Whether it is turned on.
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name()).chain(self.aliases())
    }

    pub(super) fn is_open_to(&self, message: &Inbound) -> bool {
        let is_opened = message.may_choose_model() && self.name == "model";
        self.enabled && (!self.owners_only || is_opened || message.is_from_owner())
    }
}

fn normal_name(name: &str) -> String {
    name.trim_start_matches('/').to_ascii_lowercase()
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("name", &self.name)
            .field("aliases", &self.aliases)
            .field("owners_only", &self.owners_only)
            .field("enabled", &self.enabled)
            .finish_non_exhaustive()
    }
}

/// A call of one of your commands.
#[derive(Debug)]
pub struct Invocation(pub(super) Inbound);

impl Invocation {
    /// The text after the command's name, trimmed.
    pub fn arguments(&self) -> &str {
        self.0.command().map_or("", |command| command.arguments())
    }

    /// The whole message.
    pub fn message(&self) -> &Inbound {
        &self.0
    }
}
