//! What the bot says in answer to commands and directives, as plain text.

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

pub(super) fn stopped(anything: bool) -> &'static str {
    if anything {
        "Stopped."
    } else {
        "There is nothing of yours to stop."
    }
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
    let role = message.trust();
    let mut text = format!(
        "Id: {}\nRole: {role}\nChannel: {}\nChat: {}",
        sender.id(),
        chat.channel(),
        chat.chat()
    );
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
    let topic = |label, current: Option<&str>, choices: &[&str]| Topic {
        name: directive.name(),
        label,
        current: current.map(str::to_owned),
        choices: choices.join(", "),
        kept: situation.kept,
    };
    match directive {
        Directive::Think(argument) => {
            let current = settings.think.map_or("the model's default", Think::as_str);
            topic("Thinking", Some(current), Think::CHOICES).answer(argument)
        }
        Directive::Verbose(argument) => {
            let current = settings.verbose.unwrap_or_default().as_str();
            topic("Verbose", Some(current), Verbose::CHOICES).answer(argument)
        }
        Directive::Reasoning(argument) => {
            let current = settings.reasoning.unwrap_or_default().as_str();
            topic("Reasoning", Some(current), ShowReasoning::CHOICES).answer(argument)
        }
        Directive::Elevated(argument) => {
            let current = settings.elevated.unwrap_or_default().as_str();
            topic("Elevated", Some(current), Elevated::CHOICES).answer(argument)
        }
        Directive::Model(argument) => {
            let chosen = settings.model.as_ref().map(ToString::to_string);
            let current = chosen.as_deref().or(situation.default_model.as_deref());
            let listed = situation.menu.and_then(|menu| menu.models.as_ref());
            let listed: Vec<_> = listed.into_iter().flatten().map(with_aliases).collect();
            let mut models: Vec<&str> = listed.iter().map(String::as_str).collect();
            if models.is_empty() {
                models.push("provider/model");
            }
            topic("Model", current, &models).answer(argument)
        }
        Directive::Status => None,
    }
}

fn with_aliases((model, aliases): &(ModelRef, Vec<String>)) -> String {
    match aliases.is_empty() {
        true => model.to_string(),
        false => format!("{model} ({})", aliases.join(", ")),
    }
}

struct Topic {
    name: &'static str,
    label: &'static str,
    current: Option<String>,
    choices: String,
    kept: bool,
}

impl Topic {
    fn answer<T: Display>(self, argument: &Argument<T>) -> Option<String> {
        let Self {
            name,
            label,
            current,
            choices,
            kept,
        } = self;
        match argument {
            Argument::Value(value) => kept.then(|| format!("{label} is now {value}.")),
            Argument::Missing => {
                let current = current
                    .map(|current| format!("{label} is {current}. "))
                    .unwrap_or_default();
                Some(format!("{current}Choices: {choices}."))
            }
            Argument::Invalid(word) => {
                let word: String = word.chars().take(LONGEST_ECHO).collect();
                Some(format!(
                    "\"{word}\" is not a value of /{name}. Choices: {choices}."
                ))
            }
            Argument::Refused => Some(for_owners(name)),
        }
    }
}
