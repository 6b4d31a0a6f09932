use crate::message::Think::{self, High, Low, Medium, Minimal, Off, XHigh};

pub(super) const ALL_LEVELS: &[Think] = &[Off, Minimal, Low, Medium, High, XHigh];

/// Tells the chat that it did not get the level it asked for.
pub(super) fn note(asked: Think, given: Option<Think>) -> Option<String> {
    Some(match given {
        Some(given) if given == asked => return None,
        Some(Off) => {
            format!("This model cannot think at level {asked}; it answers without thinking.")
        }
        Some(given) => format!("This model has no think level {asked}; using {given}."),
        None => {
            format!("This model does not take think level {asked}; it answers in its usual way.")
        }
    })
}
