use super::{
    Command,
    definition::{Action, Audience},
    lines,
};
use crate::{
    message::{Elevated, Inbound, Intent, ShowReasoning, Think, Trust, Verbose},
    turn::ShownToGuests,
};

const LONGEST_NAME: usize = 32;

/// The commands of a bot. The default has the built-in ones, and lists the directives.
#[derive(Clone, Debug)]
pub struct Commands(Vec<Command>);

/// A change to [`Commands`] that cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegistryError {
    /// No message could call a command by this name.
    #[error("`{0}` is no command name: use 1 to 32 letters, digits or underscores")]
    InvalidName(String),
    /// Another command or a directive has this name.
    #[error("the name `/{0}` is taken")]
    NameTaken(String),
    /// No command has this name.
    #[error("there is no command `/{0}`")]
    Unknown(String),
}

impl Default for Commands {
    fn default() -> Self {
        use Audience::{Everyone, Members, MembersInGroups, Owners};
        let command = |name, action, audience| Command::of(name, action).for_audience(audience);
        let directive = |name, choices: &[&str], audience| {
            command(name, Action::Directive, audience).with_arguments(choices.join("|"))
        };
        Self(vec![
            command("new", Action::New, MembersInGroups)
                .with_alias("reset")
                .with_alias("clear")
                .with_help_line(lines::HELP_NEW),
            command("stop", Action::Stop, Everyone).with_help_line(lines::HELP_STOP),
            command("status", Action::Status, Members)
                .with_help_line(lines::HELP_STATUS)
                .advanced(),
            command("compact", Action::Compact, MembersInGroups)
                .with_help_line(lines::HELP_COMPACT)
                .advanced(),
            command("whoami", Action::Whoami, Everyone)
                .with_help_line(lines::HELP_WHOAMI)
                .advanced(),
            command("help", Action::Help, Everyone).with_help_line(lines::HELP_HELP),
            command("start", Action::Start, Everyone)
                .with_help_line(lines::HELP_START)
                .advanced(),
            directive("think", Think::CHOICES, MembersInGroups)
                .with_alias("thinking")
                .with_alias("t")
                .with_help_line(lines::HELP_THINK)
                .advanced(),
            directive("verbose", Verbose::CHOICES, Members)
                .with_alias("v")
                .with_help_line(lines::HELP_VERBOSE),
            directive("reasoning", ShowReasoning::CHOICES, Members)
                .with_help_line(lines::HELP_REASONING),
            directive("elevated", Elevated::CHOICES, Owners).with_help_line(lines::HELP_ELEVATED),
            command("model", Action::Directive, Owners)
                .with_arguments_line(lines::HELP_MODEL_ARGUMENTS)
                .with_help_line(lines::HELP_MODEL),
        ])
    }
}

impl Commands {
    /// Adds a command. One with the same main name, built in or not, is replaced; a directive is not.
    pub fn register(&mut self, command: Command) -> Result<(), RegistryError> {
        let is_replaced = |old: &Command| {
            old.name == command.name && !matches!(old.action, Action::Directive | Action::Status)
        };
        for name in command.names() {
            let is_word = name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if !is_word || name.is_empty() || name.len() > LONGEST_NAME {
                return Err(RegistryError::InvalidName(name.to_owned()));
            }
            if self.get(name).is_some_and(|old| !is_replaced(old)) {
                return Err(RegistryError::NameTaken(name.to_owned()));
            }
        }
        self.0.retain(|old| !is_replaced(old));
        self.0.push(command);
        Ok(())
    }

    /// Takes over the commands that were registered in `other`, and its changes to the built-in
    /// ones. Where both have a command of one name, that of `other` stays, and a warning is logged.
    pub fn merge(&mut self, other: Self) {
        let defaults = Self::default();
        let is_changed = |command: &Command| {
            let access = |it: &Command| (it.audience, it.enabled, it.is_advanced);
            matches!(command.action, Action::Custom(_))
                || defaults.get(&command.name).map(access) != Some(access(command))
        };
        for command in other.0.into_iter().filter(is_changed) {
            let mut place = self.0.len();
            while let Some(position) = command.names().find_map(|name| self.position(name)) {
                let old = self.0.remove(position);
                if is_changed(&old) {
                    tracing::warn!(target: super::LOG, name = old.name, "a later command replaces this one");
                }
                place = place.min(position);
            }
            self.0.insert(place, command);
        }
    }

    /// Turns a command or a directive on or off.
    pub fn set_enabled(&mut self, name: &str, enabled: bool) -> Result<(), RegistryError> {
        self.get_mut(name).map(|command| command.enabled = enabled)
    }

    /// Keeps a command or a directive for owners, or opens all of it to everyone, guests too.
    ///
    /// It cannot open the two that the directive layer guards. `/elevated` is always for owners, and
    /// [`with_model_for_everyone`](crate::DirectiveLayer::with_model_for_everyone) opens `/model`.
    pub fn set_owners_only(&mut self, name: &str, owners_only: bool) -> Result<(), RegistryError> {
        let command = self.get_mut(name)?;
        command.audience = Audience::owners_or_everyone(owners_only);
        command.is_advanced = false;
        Ok(())
    }

    /// The command with this name or alias.
    pub fn get(&self, name: &str) -> Option<&Command> {
        self.0.iter().find(|command| command.is_called(name))
    }

    /// Every command, in the order of `/help`.
    pub fn iter(&self) -> impl Iterator<Item = &Command> {
        self.0.iter()
    }

    /// The commands that a platform's menu offers such a sender, in a group or in a direct chat.
    ///
    /// They are those that the sender may use. Of the built-in ones a guest is offered only `/new`,
    /// `/stop`, `/help`, and those that were [opened](Self::set_owners_only) to everyone.
    pub fn menu(&self, trust: Trust, is_group: bool) -> impl Iterator<Item = &Command> {
        self.iter()
            .filter(move |command| command.is_open_for(trust, is_group))
            .filter(move |command| trust != Trust::Guest || !command.is_advanced)
    }

    pub(super) fn shown_to_guests(&self) -> ShownToGuests {
        let is_open = |name| {
            self.get(name)
                .is_some_and(|it| it.audience == Audience::Everyone)
        };
        ShownToGuests {
            verbose: is_open("verbose"),
            reasoning: is_open("reasoning"),
        }
    }

    /// Sets a message's [`Intent`] by this registry and not by the built-in names.
    ///
    /// Put it above Debounce, with `map_request`, if `/stop`, `/new` or `/start` is turned off,
    /// replaced or kept for owners. It also makes an unknown `/word` an ordinary message, which a
    /// group ignores.
    pub fn classify(&self, message: Inbound) -> Inbound {
        let Some(line) = message.command().filter(|line| !line.is_for_another_bot()) else {
            // Set now, or `@bot @bot /new` would become a reset once Directive removes a mention.
            let intent = message.intent();
            return message.with_intent(intent);
        };
        let intent = match self.get(line.name()) {
            None => Intent::Chat,
            Some(command) if !command.is_open_to(&message) => Intent::Command,
            Some(command) => match command.action {
                Action::Stop => Intent::Stop,
                Action::New => Intent::Reset,
                Action::Status if line.arguments().is_empty() => Intent::Status,
                Action::Start if !line.arguments().is_empty() => Intent::Start,
                _ => Intent::Command,
            },
        };
        message.with_intent(intent)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|command| command.is_called(name))
    }

    fn get_mut(&mut self, name: &str) -> Result<&mut Command, RegistryError> {
        let found = self.0.iter_mut().find(|command| command.is_called(name));
        found.ok_or_else(|| RegistryError::Unknown(name.trim_start_matches('/').to_owned()))
    }
}
