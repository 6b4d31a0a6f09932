//! Writes a text with buttons as an interactive message.

use serde_json::{Value, json};

use super::lines::LIST_BUTTON;
use crate::{
    channel::buttons::{ButtonLimits, PACKING, pack, shorten},
    message::{Button, SendError},
    turn::Turn,
};

/// The rows of a list.
pub(super) const MOST_BUTTONS: usize = 10;
pub(super) const LONGEST_TEXT: usize = 1_024;
const MOST_REPLY_BUTTONS: usize = 3;
const LONGEST_LABEL: usize = 20;
const LONGEST_ROW: usize = 24;
const LONGEST_DESCRIPTION: usize = 72;
const LONGEST_PAYLOAD: usize = 100;

/// WhatsApp's limit for a row's id.
const _: () = assert!(LONGEST_PAYLOAD + PACKING <= 200);

pub(super) fn interactive(text: &str, buttons: &[Button], turn: &Turn) -> Result<Value, SendError> {
    if buttons.len() <= MOST_REPLY_BUTTONS {
        let reply = |(label, button): (String, &Button)| json!({ "type": "reply", "reply": { "id": pack(button), "title": label } });
        let labels = limits(LONGEST_LABEL).labels(buttons)?.into_iter();
        let action = json!({ "buttons": Vec::from_iter(labels.zip(buttons).map(reply)) });
        return Ok(json!({ "type": "button", "body": { "text": text }, "action": action }));
    }
    let row = |(label, button): (String, &Button)| {
        let mut row = json!({ "id": pack(button), "title": label });
        let longer = shorten(&button.label, LONGEST_DESCRIPTION);
        if !label.ends_with(&longer) {
            row["description"] = longer.into();
        }
        row
    };
    let labels = limits(LONGEST_ROW).labels(buttons)?.into_iter();
    let action = json!({
        "button": shorten(&turn.say(&LIST_BUTTON, &[]), LONGEST_LABEL),
        "sections": [{ "rows": Vec::from_iter(labels.zip(buttons).map(row)) }],
    });
    Ok(json!({ "type": "list", "body": { "text": text }, "action": action }))
}

/// The text with a numbered list of the labels, since a group takes no interactive message. Chunk
/// sends a group the fallback of its `Choices`, so this is for a request that was made without it.
pub(super) fn as_text(text: &str, buttons: &[Button]) -> Result<String, SendError> {
    limits(LONGEST_DESCRIPTION).check(buttons)?;
    let line = |(button, number): (&Button, usize)| {
        format!(
            "\n{number}. {}",
            shorten(&button.label, LONGEST_DESCRIPTION)
        )
    };
    let lines = String::from_iter(buttons.iter().zip(1..).map(line));
    Ok(format!("{text}\n{lines}"))
}

fn limits(label: usize) -> ButtonLimits {
    ButtonLimits {
        count: MOST_BUTTONS,
        label,
        payload: LONGEST_PAYLOAD,
    }
}
