use crate::{
    llm::lines::{MODEL_CANNOT_THINK, MODEL_OTHER_LEVEL, MODEL_TAKES_NO_LEVEL},
    message::Think::{self, High, Low, Medium, Minimal, Off, XHigh},
    turn::Turn,
};

pub(super) const ALL_LEVELS: &[Think] = &[Off, Minimal, Low, Medium, High, XHigh];

/// Tells the chat that it did not get the level it asked for.
pub(super) fn note(turn: &Turn, asked: Think, given: Option<Think>) -> Option<String> {
    Some(match given {
        Some(given) if given == asked => return None,
        Some(Off) => turn.say(&MODEL_CANNOT_THINK, &[("asked", &asked)]),
        Some(given) => turn.say(&MODEL_OTHER_LEVEL, &[("asked", &asked), ("given", &given)]),
        None => turn.say(&MODEL_TAKES_NO_LEVEL, &[("asked", &asked)]),
    })
}
