//! The mark of a turn whose tool may have been its whole answer.

use bytes::Bytes;

use super::{Step, Turn};

const CHECKPOINT: &str = "shown-by-tool";

#[derive(Clone)]
struct ShownByTool;

/// What tools show.
impl Turn {
    /// Records that a tool has shown something in the chat, such as a reaction or a file.
    ///
    /// The model may then answer the results with nothing. Without this mark, that is an
    /// [`EmptyReply`](crate::message::ErrorClass::EmptyReply) error, and the next model is asked.
    /// Under an inbox it is stored with the call's result.
    pub fn mark_shown_by_tool(&self) {
        self.insert(ShownByTool);
        if let Some(journal) = self.journal() {
            journal.append(Step::Checkpoint(CHECKPOINT.into(), Bytes::new()));
        }
    }

    /// Whether this or an earlier run has made that [mark](Self::mark_shown_by_tool).
    pub fn is_shown_by_tool(&self) -> bool {
        self.get::<ShownByTool>().is_some() || self.checkpoint(CHECKPOINT).is_some()
    }
}
