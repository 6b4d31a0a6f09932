//! What the model is told of each chat tool.

use serde_json::{Value, json};

use super::arguments::{LONGEST_LABEL, LONGEST_OPTION, LONGEST_QUESTION, OPTIONS, Stickers};
use crate::message::Tool;

/// One of the [`ChatTools`](super::ChatTools).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChatTool {
    /// Puts an emoji on the message that is being answered.
    React,
    /// Posts a poll.
    Poll,
    /// Uploads a file that a tool gave, or a text that the model wrote.
    SendFile,
    /// Posts a sticker.
    SendSticker,
    /// Asks a question with buttons, or with a numbered list where there are none.
    OfferChoices,
}

impl ChatTool {
    /// All of them.
    pub const ALL: [Self; 5] = [
        Self::React,
        Self::Poll,
        Self::SendFile,
        Self::SendSticker,
        Self::OfferChoices,
    ];

    /// The name that the model calls it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::React => "react",
            Self::Poll => "poll",
            Self::SendFile => "send_file",
            Self::SendSticker => "send_sticker",
            Self::OfferChoices => "offer_choices",
        }
    }

    pub(super) fn describe(self, stickers: &Stickers) -> Tool {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let question = json!({ "type": "string", "maxLength": LONGEST_QUESTION });
        let (description, properties, required): (_, _, &[_]) = match self {
            Self::React => (
                "React to the user's message with an emoji.",
                json!({ "emoji": text("One common emoji, such as 👍, ❤, 🎉, 🙏 or 👀.") }),
                &["emoji"],
            ),
            Self::Poll => (
                "Post a poll in this chat. You will not see the votes.",
                json!({ "question": question, "options": options(LONGEST_OPTION) }),
                &["question", "options"],
            ),
            Self::SendFile => (
                "Send a file to this chat: one that a tool gave, or a text that you write. It \
                 cannot read a path or a URL.",
                json!({
                    "file": text("The id of a file in a tool's result, from this turn."),
                    "text": text("In place of `file`: the whole content of a new text file."),
                    "name": text("The new text file's name, such as notes.txt or prices.csv."),
                }),
                &[],
            ),
            Self::SendSticker => (
                "Send a sticker to this chat.",
                json!({ "sticker": match stickers.is_empty() {
                    true => text("The platform's id of a sticker. Use only one that you were given."),
                    false => json!({ "type": "string", "enum": Vec::from_iter(stickers.keys()) }),
                } }),
                &["sticker"],
            ),
            Self::OfferChoices => (
                "Ask the user a question with a few answers to pick from. Their pick comes as \
                 their next message.",
                json!({ "question": question, "options": options(LONGEST_LABEL) }),
                &["question", "options"],
            ),
        };
        let schema = json!({ "type": "object", "properties": properties, "required": required });
        Tool::new(self.name(), description, schema)
    }

    /// The result of a call that the platform took. A model tends to say it all again otherwise.
    pub(super) fn confirmation(self) -> &'static str {
        match self {
            Self::OfferChoices => {
                "The user sees the question and its numbered options, and will answer with one of \
                 them or its number. Do not repeat them: end your turn with only NO_REPLY."
            }
            _ => "Done: the user sees it. If there is nothing to add, answer with only NO_REPLY.",
        }
    }
}

fn options(longest: usize) -> Value {
    json!({
        "type": "array",
        "items": { "type": "string", "maxLength": longest },
        "minItems": OPTIONS.start(),
        "maxItems": OPTIONS.end(),
    })
}
