//! The calls and results in a conversation.

use std::mem;

use serde_json::{Map, Value};

use crate::{
    llm::wire::conversation::says_nothing,
    message::{CallStatus, Message, Part, Role, Tool, ToolCall, ToolResult},
};

const NO_RESULT: &str = "This call has no result. It may or may not have run.";
const NO_OUTPUT: &str = "[no output]";

pub(in crate::llm::wire) fn has_tool_parts(messages: &[Message]) -> bool {
    let mut parts = messages.iter().flat_map(Message::parts);
    parts.any(|part| matches!(part, Part::ToolCall(_) | Part::ToolResult(_)))
}

/// The conversation with a message of results straight after each turn with calls: one for each
/// call, in their order, and nothing else. A result without a call is put in words.
pub(in crate::llm::wire) fn pair_calls(messages: Vec<Message>, offered: &[Tool]) -> Vec<Message> {
    let mut paired = Vec::new();
    for round in rounds(messages) {
        let valid = |part: &Part| match part {
            Part::ToolCall(call) => Part::ToolCall(valid_call(call, offered)),
            other => other.clone(),
        };
        let said = round.said.iter().map(|it| it.parts().iter().map(valid));
        paired.extend(said.map(|parts| Message::new(Role::Assistant, parts)));
        if !round.calls.is_empty() {
            let results = round.calls.into_iter().map(|(call, result)| {
                let mut result = or_unknown(result, &call);
                if result.output.trim().is_empty() {
                    result.output = NO_OUTPUT.into();
                }
                Part::ToolResult(result)
            });
            paired.push(Message::new(Role::User, results));
        }
        paired.extend(round.after);
    }
    paired
}

/// The conversation as text, for a request without tools, in which servers refuse calls.
///
/// The calls go in the user's turn with their results. In its own turn, the model would learn to
/// write such lines in place of calling a tool.
pub(in crate::llm::wire) fn calls_in_words(messages: Vec<Message>) -> Vec<Message> {
    let mut worded = Vec::new();
    for round in rounds(messages) {
        let is_kept = |part: &&Part| !matches!(part, Part::ToolCall(_) | Part::Opaque(_));
        let said = round
            .said
            .iter()
            .map(|it| it.parts().iter().filter(is_kept));
        let said = said.map(|parts| Message::new(Role::Assistant, parts.cloned()));
        worded.extend(said.filter(|message| !says_nothing(message)));
        if !round.calls.is_empty() {
            let calls = round.calls.into_iter().map(|(call, result)| {
                let result = or_unknown(result, &call);
                Part::Text(format!("{}\n{}", call.in_words(), result.in_words()))
            });
            worded.push(Message::new(Role::User, calls));
        }
        worded.extend(round.after);
    }
    worded
}

fn or_unknown(result: Option<ToolResult>, call: &ToolCall) -> ToolResult {
    result.unwrap_or_else(|| ToolResult::new(call, NO_RESULT).with_status(CallStatus::Unknown))
}

/// A turn of the model's, and the user's turn after it.
#[derive(Default)]
struct Round {
    said: Vec<Message>,
    calls: Vec<(ToolCall, Option<ToolResult>)>,
    /// The user's messages, without the results.
    after: Vec<Message>,
    has_users_turn: bool,
}

fn rounds(messages: Vec<Message>) -> Vec<Round> {
    let (mut rounds, mut round) = (Vec::new(), Round::default());
    for message in messages {
        match message.role() {
            Role::User => round.add_users(&message),
            Role::Assistant if says_nothing(&message) => {}
            Role::Assistant => {
                if round.has_users_turn {
                    rounds.push(mem::take(&mut round));
                }
                round.add_models(&message);
            }
        }
    }
    rounds.push(round);
    rounds
}

impl Round {
    fn add_models(&mut self, message: &Message) {
        let parts = message.parts().iter().map(|part| match part {
            Part::ToolCall(call) => {
                self.calls.push((call.clone(), None));
                part.clone()
            }
            Part::ToolResult(result) => Part::Text(result.in_words()),
            other => other.clone(),
        });
        self.said.push(Message::new(Role::Assistant, parts));
    }

    fn add_users(&mut self, message: &Message) {
        self.has_users_turn = true;
        let mut rest = Vec::new();
        for part in message.parts() {
            match part {
                Part::ToolResult(result) => {
                    let mut calls = self.calls.iter_mut();
                    match calls.find(|(call, found)| found.is_none() && call.id == result.call_id) {
                        Some((_, found)) => *found = Some(result.clone()),
                        None => rest.push(Part::Text(result.in_words())),
                    }
                }
                Part::ToolCall(call) => rest.push(Part::Text(call.in_words())),
                other => rest.push(other.clone()),
            }
        }
        if !rest.is_empty() {
            self.after.push(Message::new(Role::User, rest));
        }
    }
}

/// A model may make up any name, and write anything for arguments. Its result has said so.
fn valid_call(call: &ToolCall, offered: &[Tool]) -> ToolCall {
    let mut call = call.clone();
    if call.name.is_empty() {
        call.name = "unnamed".into();
    } else if !offered.iter().any(|tool| tool.name == call.name) {
        let chars = call.name.chars().take(Tool::LONGEST_NAME);
        let plain = |c| if Tool::is_name_char(c) { c } else { '_' };
        call.name = chars.map(plain).collect();
    }
    if serde_json::from_str::<Map<String, Value>>(&call.arguments).is_err() {
        call.arguments = "{}".into();
    }
    call
}
