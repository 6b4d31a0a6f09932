//! What the chat is told when a reply is late, fails or is incomplete.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// Nothing of the answer arrived.
    FAILED = Line::markdown("failed", "Sorry, I couldn't answer that. Please try again.");
    /// The answer broke off after some of it had arrived.
    CUT_SHORT = Line::markdown("cut_short", "(The reply was cut short.)");
    /// The model reached its token limit.
    TOKEN_LIMIT = Line::markdown("token_limit", "(The reply reached its length limit.)");
    /// The model reached the time limit of a turn.
    TIME_LIMIT = Line::markdown("time_limit", "(The reply took too long, and was stopped.)");
    /// A stored message has waited 30 s for a model that fails or does not respond.
    DELAYED = Line::markdown(
        "delayed",
        "This is taking longer than usual. I have your message, and will answer as soon as I can.",
    );
    /// The sender has more messages waiting than the inbox keeps for one.
    FLOODED = Line::markdown(
        "flooded",
        "You have too many messages waiting, so I am dropping new ones. Send /stop to clear them.",
    );
}
