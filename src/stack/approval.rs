//! Lists the commands that an `ApprovalLayer` answers.

use crate::{
    command::{Command, Commands, Invocation},
    message::{Error, Event, Reply},
    tools::{APPROVE, DENY, lines},
};

/// The built-in commands with `/approve` and `/deny`, for the help and the platforms' menus.
///
/// [`DefaultStack::with_tools`](super::DefaultStack::with_tools) adds them by itself. In a stack
/// that you build, they also keep a group from taking the two for talk. A `DefaultStack` keeps taps
/// for owners too if `/approve` is, and takes only taps if it is turned off.
pub fn approval_commands() -> Commands {
    // The approval layer is above, so this answers only in a stack without one.
    let answer = async |call: Invocation| {
        let note = call.message().turn().say(&lines::NO_APPROVAL, &[]);
        Ok::<_, Error>(Reply::from_events([Event::Note(note)]))
    };
    let mut commands = Commands::default();
    for (name, help) in [(APPROVE, lines::HELP_APPROVE), (DENY, lines::HELP_DENY)] {
        let command = Command::new(name, answer).with_arguments_line(lines::HELP_CODE);
        let registered = commands.register(command.with_help_line(help));
        registered.expect("the names are valid, and not built in");
    }
    commands
}
