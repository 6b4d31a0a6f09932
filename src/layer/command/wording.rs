//! What the bot says in answer to commands and directives, as plain text.

use std::{borrow::Borrow, fmt::Display};

use super::{
    Command, Commands,
    definition::Audience,
    lines::{
        ANY_MODEL, COMMAND_FOR_OWNERS, COMMAND_NOT_FOR_GUESTS, COMMAND_NOT_IN_GROUPS, COMMAND_OFF,
        COMPACTED, ELEVATED_IS, ELEVATED_SET, HELP_HEADING, MODEL_CHOICES, MODEL_IS, MODEL_SET,
        NOTHING_TO_COMPACT, REASONING_IS, REASONING_SET, ROLE_GUEST, ROLE_MEMBER, ROLE_OWNER,
        THINK_IS, THINK_IS_DEFAULT, THINK_SET, VERBOSE_IS, VERBOSE_SET, WHOAMI, WHOAMI_THREAD,
        WRONG_VALUE,
    },
};
use crate::message::{
    Argument, Directive, Elevated, Inbound, Line, Lines, ModelChoice, ModelMenu, ModelRef,
    Settings, ShowReasoning, Think, Trust, Verbose,
};

/// So that a wrong value is not echoed at any length.
const LONGEST_ECHO: usize = 40;

/// Joins the lines that are not empty.
pub(super) fn joined(mut lines: Vec<String>) -> String {
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

pub(super) fn refusal(command: &Command, lines: &Lines) -> String {
    let line = match command.audience {
        _ if !command.is_enabled() => &COMMAND_OFF,
        Audience::Owners => &COMMAND_FOR_OWNERS,
        Audience::MembersInGroups => &COMMAND_NOT_IN_GROUPS,
        Audience::Members | Audience::Everyone => &COMMAND_NOT_FOR_GUESTS,
    };
    lines.say(line, &[("command", &command.name())])
}

pub(super) fn help(commands: &Commands, message: &Inbound, lines: &Lines) -> String {
    let mut rows = vec![lines.say(&HELP_HEADING, &[])];
    for command in commands
        .iter()
        .filter(|command| command.is_open_to(message) && command.name() != "start")
    {
        let aliases = command.names().skip(1).map(|name| format!("/{name}"));
        let typed = message.command_text(command.name());
        let names: Vec<_> = [typed].into_iter().chain(aliases).collect();
        let arguments = command.arguments_in(lines);
        let mut row = names.join(", ");
        for (separator, part) in [(" ", arguments), (" - ", command.help_in(lines))] {
            if !part.is_empty() {
                row.extend([separator, &part]);
            }
        }
        rows.push(row);
    }
    joined(rows)
}

pub(super) fn whoami(message: &Inbound, lines: &Lines) -> String {
    let chat = message.address();
    let role = match message.trust() {
        Trust::Guest => &ROLE_GUEST,
        Trust::Member => &ROLE_MEMBER,
        Trust::Owner => &ROLE_OWNER,
    };
    let mut rows = vec![lines.say(
        &WHOAMI,
        &[
            ("id", &message.sender().id()),
            ("role", &lines.say(role, &[])),
            ("channel", &chat.channel()),
            ("chat", &chat.chat()),
        ],
    )];
    rows.extend((chat.thread()).map(|thread| lines.say(&WHOAMI_THREAD, &[("thread", &thread)])));
    joined(rows)
}

pub(super) fn compacted(exchanges: usize, lines: &Lines) -> String {
    match exchanges {
        0 => lines.say(&NOTHING_TO_COMPACT, &[]),
        _ => lines.say(&COMPACTED, &[("count", &exchanges)]),
    }
}

/// What is known when directives are answered.
pub(super) struct Situation<'a> {
    pub(super) lines: &'a Lines,
    pub(super) settings: &'a Settings,
    /// The model in use where none was chosen.
    pub(super) default_model: Option<String>,
    pub(super) menu: Option<&'a ModelMenu>,
    /// Whether valid values were kept for the session, and so are confirmed.
    pub(super) kept: bool,
}

pub(super) fn directive(directive: &Directive, situation: &Situation<'_>) -> Option<String> {
    let (settings, name) = (situation.settings, directive.name());
    match directive {
        Directive::Think(argument) => {
            let current = match settings.think {
                Some(level) => (THINK_IS, level.as_str()),
                None => (THINK_IS_DEFAULT, ""),
            };
            situation.answer(name, argument, THINK_SET, current, Think::CHOICES)
        }
        Directive::Verbose(argument) => {
            let current = (VERBOSE_IS, settings.verbose.unwrap_or_default().as_str());
            situation.answer(name, argument, VERBOSE_SET, current, Verbose::CHOICES)
        }
        Directive::Reasoning(argument) => {
            let current = (
                REASONING_IS,
                settings.reasoning.unwrap_or_default().as_str(),
            );
            situation.answer(
                name,
                argument,
                REASONING_SET,
                current,
                ShowReasoning::CHOICES,
            )
        }
        Directive::Elevated(argument) => {
            let current = (ELEVATED_IS, settings.elevated.unwrap_or_default().as_str());
            situation.answer(name, argument, ELEVATED_SET, current, Elevated::CHOICES)
        }
        Directive::Model(argument) => {
            let chosen = settings.model.as_ref().map(ToString::to_string);
            let in_use = chosen.as_ref().or(situation.default_model.as_ref());
            let current = match in_use {
                Some(model) => (MODEL_IS, model.as_str()),
                None => (MODEL_CHOICES, ""),
            };
            let models = situation.models();
            // `/model default` is confirmed with the model that it has led to.
            match in_use.filter(|_| argument.value().is_some_and(ModelChoice::is_reset)) {
                Some(model) => {
                    situation.answer(name, &Argument::Value(model), MODEL_SET, current, &models)
                }
                None => situation.answer(name, argument, MODEL_SET, current, &models),
            }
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
            None | Some([]) => vec![self.lines.say(&ANY_MODEL, &[])],
            Some(models) => models.iter().map(with_aliases).collect(),
        }
    }

    /// `set` confirms a new value. `current` is the line that tells the present one, with its value.
    fn answer(
        &self,
        name: &str,
        argument: &Argument<impl Display>,
        set: Line,
        current: (Line, &str),
        choices: &[impl Borrow<str>],
    ) -> Option<String> {
        let (line, value) = match argument {
            Argument::Value(_) if !self.kept => return None,
            Argument::Value(value) => (set, value.to_string()),
            Argument::Missing => (current.0, current.1.to_owned()),
            Argument::Invalid(word) => (WRONG_VALUE, word.chars().take(LONGEST_ECHO).collect()),
            Argument::Refused => (COMMAND_FOR_OWNERS, String::new()),
        };
        let choices = choices.join(", ");
        Some(self.lines.say(
            &line,
            &[("command", &name), ("value", &value), ("choices", &choices)],
        ))
    }
}
