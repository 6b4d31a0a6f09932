//! What the bot says in answer to commands and directives, as plain text.

use std::fmt::{Display, Write};

use super::{Command, Commands};
use crate::message::{
    Argument, Directive, Elevated, Inbound, Settings, ShowReasoning, Think, Verbose,
};

/// So that a wrong value is not echoed at any length.
const LONGEST_ECHO: usize = 40;

pub(super) fn refusal(command: &Command) -> String {
    if command.is_enabled() {
        for_owners(command.name())
    } else {
        format!("/{} is turned off.", command.name())
    }
}

fn for_owners(name: &str) -> String {
    format!("Only an owner of this bot may use /{name}.")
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
    let role = if message.is_from_owner() {
        "owner"
    } else {
        "user"
    };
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
    pub(super) models: &'a [String],
    /// Whether valid values were kept for the session, and so are confirmed.
    pub(super) kept: bool,
}

pub(super) fn directive(directive: &Directive, situation: &Situation<'_>) -> Option<String> {
    let settings = situation.settings;
    let topic = |label, current: Option<String>, choices: &[&str]| Topic {
        name: directive.name(),
        label,
        current,
        choices: choices.join(", "),
        kept: situation.kept,
    };
    match directive {
        Directive::Think(argument) => {
            let current = settings.think.map_or("the model's default", Think::as_str);
            topic("Thinking", Some(current.into()), Think::CHOICES).answer(argument)
        }
        Directive::Verbose(argument) => topic(
            "Verbose",
            Some(settings.verbose.unwrap_or_default().to_string()),
            Verbose::CHOICES,
        )
        .answer(argument),
        Directive::Reasoning(argument) => {
            let current = settings.reasoning.unwrap_or_default().to_string();
            topic("Reasoning", Some(current), ShowReasoning::CHOICES).answer(argument)
        }
        Directive::Elevated(argument) => topic(
            "Elevated",
            Some(settings.elevated.unwrap_or_default().to_string()),
            Elevated::CHOICES,
        )
        .answer(argument),
        Directive::Model(argument) => {
            let current = settings
                .model
                .as_ref()
                .map(ToString::to_string)
                .or_else(|| situation.default_model.clone());
            let models: Vec<&str> = situation.models.iter().map(String::as_str).collect();
            topic(
                "Model",
                current,
                if models.is_empty() {
                    &["provider/model"]
                } else {
                    &models
                },
            )
            .answer(argument)
        }
        Directive::Status => None,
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
