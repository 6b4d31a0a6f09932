//! What the chat is told when the model does not get all that was sent.

use crate::message::{Line, declare_lines};

declare_lines! {
    /// A message does not fit the model's context even by itself.
    MESSAGE_TOO_LONG = Line::markdown(
        "message_too_long",
        "That message is too long for the model. Please send a shorter one.",
    ).required();
    /// The history does not fit the model's context, even when shortened.
    CONVERSATION_TOO_LONG = Line::markdown(
        "conversation_too_long",
        "This conversation has grown too long for the model. Try /compact, or start over with /new.",
    ).required();
    /// A message's files were cut to fit the model's context.
    FILES_SHORTENED = Line::markdown(
        "files_shortened",
        "What you sent is too long for the model, so I read only a part of it.",
    );
    /// The platform did not give all of a quoted message.
    QUOTE_INCOMPLETE = Line::markdown(
        "quote_incomplete",
        "I could not see all of the message that you replied to.",
    );
    /// The model that `/model` chose has left the config.
    MODEL_WITHDRAWN = Line::markdown(
        "model_withdrawn",
        "The model that was chosen for this chat is no longer offered, so the default one answers.",
    );
}
