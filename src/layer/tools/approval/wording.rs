//! Shows a question, so that the person sees exactly what would run.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::{Question, SessionQuestions};
use crate::{
    layer::tools::lines,
    message::{Button, Choices},
    turn::Turn,
    util::fenced,
};

/// The name of the command that approves a call.
pub const APPROVE: &str = "approve";
/// The name of the command that denies one.
pub const DENY: &str = "deny";
/// Keeps the buttons' payloads apart from those of a user's own.
pub(super) const PAYLOAD_START: &str = "tool-";

impl Question {
    pub(in crate::layer::tools) fn to_choices(
        &self,
        turn: &Turn,
        questions: &SessionQuestions,
    ) -> Choices {
        let command = |name| questions.command_text(name, self);
        let commands = (command(APPROVE), command(DENY));
        let hint = turn.say(
            &lines::APPROVAL_HINT,
            &[("approve", &commands.0), ("deny", &commands.1)],
        );
        let mut blocks = vec![turn.say(&lines::APPROVAL_QUESTION, &[])];
        blocks.extend(
            self.calls
                .iter()
                .map(|(name, arguments)| fenced(&as_text(name, arguments))),
        );
        blocks.push(hint);
        let text = blocks.join("\n\n");
        Choices::new(&text, [true, false].map(|it| self.button(turn, it))).with_fallback(text)
    }

    pub(super) fn button(&self, turn: &Turn, approves: bool) -> Button {
        let (label, verb) = match approves {
            true => (&lines::APPROVE_BUTTON, APPROVE),
            false => (&lines::DENY_BUTTON, DENY),
        };
        Button::new(
            turn.say(label, &[]),
            format!("{PAYLOAD_START}{verb}:{}", self.code),
        )
    }
}

/// The name, and then each argument on a line. Keys and values are JSON, so none can forge a line.
fn as_text(name: &str, arguments: &str) -> String {
    let mut text = name.to_owned();
    match serde_json::from_str::<Map<String, Value>>(arguments) {
        Ok(arguments) => {
            for (key, value) in arguments {
                push_line(&mut text, &format!("{}: {value}", Value::from(key)));
            }
        }
        Err(_) => push_line(&mut text, arguments),
    }
    text
}

/// Writes a character that shows nothing, or that reorders its neighbours, as JSON's escape.
fn push_line(text: &mut String, line: &str) {
    text.push('\n');
    for c in line.chars() {
        if is_shown(c) {
            text.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            _ = write!(text, "\\u{unit:04x}");
        }
    }
}

fn is_shown(c: char) -> bool {
    // After a letter, the standard library escapes only what is not printable.
    let is_printable = || String::from_iter(['a', c]).escape_debug().count() == 2;
    let is_selector = matches!(c, '\u{FE00}'..='\u{FE0E}' | '\u{E0100}'..='\u{E01EF}');
    matches!(c, ' '..='~') || (is_printable() && !is_selector)
}
