//! Writes a text with buttons as blocks.

use serde_json::{Value, json};

use super::mrkdwn;
use crate::{
    channel::buttons::ButtonLimits,
    message::{Button, SendError},
};

pub(super) const MOST_BUTTONS: usize = 25;
/// Of a section block.
pub(super) const LONGEST_TEXT: usize = 3_000;
const LONGEST_LABEL: usize = 75;
const LONGEST_PAYLOAD: usize = 2_000;

pub(super) fn blocks(text: &str, buttons: &[Button]) -> Result<Value, SendError> {
    let limits = ButtonLimits {
        count: MOST_BUTTONS,
        label: LONGEST_LABEL,
        payload: LONGEST_PAYLOAD,
    };
    let element = |(index, (label, button)): (usize, (String, &Button))| {
        json!({
            "type": "button",
            "text": { "type": "plain_text", "text": label, "emoji": false },
            "action_id": format!("button-{index}"),
            "value": *button.payload,
        })
    };
    let labels = limits.labels(buttons)?.into_iter();
    let elements = Vec::from_iter(labels.zip(buttons).enumerate().map(element));
    // Unless it is verbatim, a bare `@channel` in a block is a mention.
    let text =
        json!({ "type": "mrkdwn", "text": mrkdwn::without_mentions(text), "verbatim": true });
    Ok(json!([
        // Nobody should have to approve what is hidden behind "see more".
        { "type": "section", "text": text, "expand": true },
        { "type": "actions", "elements": elements },
    ]))
}
