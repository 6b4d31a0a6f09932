//! Brings a history into the form that every server takes.

use crate::message::{Message, Part, Role};

/// Stands in for the user's first turn, where the history starts with the model's.
pub(in crate::llm) const OPENING: &str = "[start of the conversation]";
/// Stands in for the model's turn between tool results and the user's next message.
const NO_ANSWER: &str = "[no answer]";

/// The messages as turns that alternate, from the user's on. A turn that was stopped or silent
/// leaves two of the user's in a row, which a strict chat template refuses.
pub(super) fn alternate(messages: impl IntoIterator<Item = Message>) -> Vec<Message> {
    let mut turns: Vec<Vec<Message>> = Vec::new();
    for message in messages {
        if message.role() == Role::Assistant && says_nothing(&message) {
            continue;
        }
        match turns.last_mut() {
            Some(turn) if turn[0].role() != message.role() => turns.push(vec![message]),
            Some(turn) if turn.last().is_some_and(Message::has_tool_results) => {
                turns.extend([vec![Message::assistant(NO_ANSWER)], vec![message]]);
            }
            Some(turn) => turn.push(message),
            None => turns.push(vec![message]),
        }
    }
    if turns
        .first()
        .is_none_or(|turn| turn[0].role() != Role::User)
    {
        turns.insert(0, vec![Message::user(OPENING)]);
    }
    let merge = |turn: Vec<Message>| match &turn[..] {
        [only] => only.clone(),
        all => Message::new(all[0].role(), all.iter().flat_map(Message::parts).cloned()),
    };
    turns.into_iter().map(merge).collect()
}

pub(super) fn says_nothing(message: &Message) -> bool {
    message.parts().iter().all(|part| match part {
        Part::Text(text) => text.trim().is_empty(),
        other => matches!(other, Part::Opaque(_)),
    })
}
