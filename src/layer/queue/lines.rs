//! What the chat is told when the queue is full.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// The queue is full, and no inbox keeps the message.
    OVERFLOW = Line::markdown(
        "overflow",
        "I have too many messages waiting. Please send that again in a moment.",
    );
}
