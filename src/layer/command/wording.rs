//! What the bot says in answer to commands and directives, as plain text.

use std::borrow::Borrow;
use std::fmt::{Display, Write};

use super::{Command, Commands, definition::Audience};
use crate::message::{
    Argument, Directive, Elevated, Inbound, ModelMenu, ModelRef, Settings, ShowReasoning, Think,
    Verbose,
};

/// So that a wrong value is not echoed at any length.
const LONGEST_ECHO: usize = 40;

pub(super) fn refusal(command: &Command) -> String {
    let name = command.name();
    match command.audience {
        _ if !command.is_enabled() => format!("/{name} is turned off."),
        Audience::Owners => for_owners(name),
        Audience::MembersInGroups => format!("In a group, guests may not use /{name}."),
        Audience::Members | Audience::Everyone => format!("Guests may not use /{name}."),
    }
}

fn for_owners(name: &str) -> String {
    format!("Only an owner of this bot may use /{name}.")
}

pub(super) fn greeting(commands: &Commands, message: &Inbound) -> String {
    format!("Hello! Just write to me.\n\n{}", help(commands, message))
}

pub(super) fn help(commands: &Commands, message: &Inbound) -> String {
    let mut text = String::from("Commands:");
    for command in commands
        .iter()
        .filter(|command| command.is_open_to(message) && command.name() != "start")
    {
        let names: Vec<_> = command.names().map(|name| format!("/{name}")).collect();
        let _ = write!(text, "\n{}", names.join(", "));
        for (separator, part) in [(" ", command.arguments()), (" - ", command.help())] {
            if !part.is_empty() {
                text.extend([separator, part]);
            }
        }
    }
    text
}

pub(super) fn whoami(message: &Inbound) -> String {
    let (sender, chat) = (message.sender(), message.address());
    let (id, role, channel) = (sender.id(), message.trust(), chat.channel());
    let mut text = format!("Id: {id}\nRole: {role}\nChannel: {channel}\nChat: ") + chat.chat();
    text.extend(chat.thread().map(|thread| format!("\nThread: {thread}")));
    text
}

pub(super) fn compacted(exchanges: usize) -> String {
    match exchanges {
        0 => "There is nothing to compact.".into(),
        1 => "Compacted 1 exchange into a summary.".into(),
        _ => format!("Compacted {exchanges} exchanges into a summary."),
    }
}

/// What is known when directives are answered.
pub(super) struct Situation<'a> {
    pub(super) settings: &'a Settings,
    /// The model in use where none was chosen.
    pub(super) default_model: Option<String>,
    pub(super) menu: Option<&'a ModelMenu>,
    /// Whether valid values were kept for the session, and so are confirmed.
    pub(super) kept: bool,
}

pub(super) fn directive(directive: &Directive, situation: &Situation<'_>) -> Option<String> {
    let settings = situation.settings;
    match directive {
        Directive::Think(argument) => {
            let current = settings.think.map_or("the model's default", Think::as_str);
            situation.answer(directive, "Thinking", argument, current, Think::CHOICES)
        }
        Directive::Verbose(argument) => {
            let current = settings.verbose.unwrap_or_default().as_str();
            situation.answer(directive, "Verbose", argument, current, Verbose::CHOICES)
        }
        Directive::Reasoning(argument) => {
            let current = settings.reasoning.unwrap_or_default().as_str();
            let choices = ShowReasoning::CHOICES;
            situation.answer(directive, "Reasoning", argument, current, choices)
        }
        Directive::Elevated(argument) => {
            let current = settings.elevated.unwrap_or_default().as_str();
            situation.answer(directive, "Elevated", argument, current, Elevated::CHOICES)
        }
        Directive::Model(argument) => {
            let chosen = settings.model.as_ref().map(ToString::to_string);
            let current = chosen.as_ref().or(situation.default_model.as_ref());
            let current = current.map_or("", String::as_str);
            situation.answer(directive, "Model", argument, current, &situation.models())
        }
        Directive::Status => None,
    }
}

impl Situation<'_> {
    /// Each model with its aliases, or else the form of a model's name.
    fn models(&self) -> Vec<String> {
        let with_aliases = |(model, aliases): &(ModelRef, Vec<String>)| match aliases.is_empty() {
            true => model.to_string(),
            false => format!("{model} ({})", aliases.join(", ")),
        };
        match self.menu.and_then(|menu| menu.models.as_deref()) {
            None | Some([]) => vec!["provider/model".into()],
            Some(models) => models.iter().map(with_aliases).collect(),
        }
    }

    /// `current` is empty if the setting's value is not known.
    fn answer(
        &self,
        directive: &Directive,
        label: &str,
        argument: &Argument<impl Display>,
        current: &str,
        choices: &[impl Borrow<str>],
    ) -> Option<String> {
        let (name, choices) = (
            directive.name(),
            format!("Choices: {}.", choices.join(", ")),
        );
        match argument {
            Argument::Value(value) => self.kept.then(|| format!("{label} is now {value}.")),
            Argument::Missing if current.is_empty() => Some(choices),
            Argument::Missing => Some(format!("{label} is {current}. {choices}")),
            Argument::Invalid(word) => {
                let word: String = word.chars().take(LONGEST_ECHO).collect();
                Some(format!("\"{word}\" is not a value of /{name}. {choices}"))
            }
            Argument::Refused => Some(for_owners(name)),
        }
    }
}
