use std::sync::Arc;

use futures::{FutureExt, TryFutureExt, future::BoxFuture};

use crate::{
    message::{BoxError, Error, Inbound, Line, Lines, Reply, Trust},
    util::debug_fields,
};

/// One entry of [`Commands`](super::Commands).
#[derive(Clone)]
#[must_use]
pub struct Command {
    pub(super) name: String,
    pub(super) aliases: Vec<String>,
    pub(super) arguments: String,
    pub(super) help: String,
    arguments_line: Option<Line>,
    help_line: Option<Line>,
    /// Whether a guest's menu leaves it out.
    pub(super) is_advanced: bool,
    pub(super) audience: Audience,
    pub(super) enabled: bool,
    pub(super) action: Action,
}

/// Who may use a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Audience {
    Everyone,
    /// It changes the chat's session, so a guest may use it only in a direct chat.
    MembersInGroups,
    Members,
    Owners,
}

impl Audience {
    pub(super) fn includes(self, trust: Trust, is_group: bool) -> bool {
        match self {
            Self::Everyone => true,
            Self::MembersInGroups => !is_group || trust >= Trust::Member,
            Self::Members => trust >= Trust::Member,
            Self::Owners => trust == Trust::Owner,
        }
    }

    pub(super) fn owners_or_everyone(owners_only: bool) -> Self {
        if owners_only {
            Self::Owners
        } else {
            Self::Everyone
        }
    }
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
        let boxed = move |call| handler(call).map_err(Error::new).boxed();
        Self::of(name, Action::Custom(Arc::new(boxed)))
    }

    pub(super) fn of(name: &str, action: Action) -> Self {
        Self {
            name: normal_name(name),
            aliases: Vec::new(),
            arguments: String::new(),
            help: String::new(),
            arguments_line: None,
            help_line: None,
            is_advanced: false,
            audience: Audience::Everyone,
            enabled: true,
            action,
        }
    }

    /// Adds another name.
    pub fn with_alias(mut self, alias: &str) -> Self {
        self.aliases.push(normal_name(alias));
        self
    }

    /// Describes its arguments for `/help`, as in `<city>`.
    pub fn with_arguments(mut self, arguments: impl Into<String>) -> Self {
        (self.arguments, self.arguments_line) = (arguments.into(), None);
        self
    }

    /// The same with a line of plain text, which a table can reword.
    pub fn with_arguments_line(mut self, line: Line) -> Self {
        (self.arguments, self.arguments_line) = (Lines::new().say(&line, &[]), Some(line));
        self
    }

    /// Says in a few words what it does.
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        (self.help, self.help_line) = (help.into(), None);
        self
    }

    /// The same with a line of plain text, which a table can reword.
    pub fn with_help_line(mut self, line: Line) -> Self {
        (self.help, self.help_line) = (Lines::new().say(&line, &[]), Some(line));
        self
    }

    pub(super) fn advanced(mut self) -> Self {
        self.is_advanced = true;
        self
    }

    /// With `true`, only owners may use it. Otherwise anyone may, guests too.
    pub fn with_owners_only(self, owners_only: bool) -> Self {
        self.for_audience(Audience::owners_or_everyone(owners_only))
    }

    pub(super) fn for_audience(mut self, audience: Audience) -> Self {
        self.audience = audience;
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

    /// What it does, in the words of `lines`.
    pub fn help_in(&self, lines: &Lines) -> String {
        (self.help_line).map_or_else(|| self.help.clone(), |line| lines.say(&line, &[]))
    }

    pub(super) fn arguments_in(&self, lines: &Lines) -> String {
        (self.arguments_line).map_or_else(|| self.arguments.clone(), |line| lines.say(&line, &[]))
    }

    /// Whether only owners may use it.
    pub fn is_owners_only(&self) -> bool {
        self.audience == Audience::Owners
    }

    /// Whether it is turned on.
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name()).chain(self.aliases())
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        let name = name.trim_start_matches('/');
        self.names().any(|known| known.eq_ignore_ascii_case(name))
    }

    pub(super) fn is_open_for(&self, trust: Trust, is_group: bool) -> bool {
        // Anyone may ask for a reduced `/status`, unless that is kept for owners.
        let has_plain_form = matches!(self.action, Action::Status) && !self.is_owners_only();
        self.enabled && (has_plain_form || self.audience.includes(trust, is_group))
    }

    pub(super) fn is_open_to(&self, message: &Inbound) -> bool {
        let is_opened = self.enabled
            && self.name == "model"
            && message.model_menu().is_some_and(|menu| menu.for_everyone);
        is_opened || self.is_open_for(message.trust(), message.is_group())
    }
}

fn normal_name(name: &str) -> String {
    name.trim_start_matches('/').to_ascii_lowercase()
}

debug_fields!(Command, name, aliases, audience, enabled);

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
