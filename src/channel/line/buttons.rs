//! Writes buttons as templates, which follow their text in the same request.
//!
//! Quick replies would show only on a phone, and vanish at anyone's next message. A template's own
//! text is short and may be clipped, so the text is a message of its own.

use serde_json::{Value, json};

use crate::{
    channel::buttons::{ButtonLimits, PACKING, pack, shorten},
    message::{Button, SendError},
};

/// A request takes five messages, and the text is one.
pub(super) const MOST_BUTTONS: usize = 4 * MOST_IN_A_TEMPLATE;
const MOST_IN_A_TEMPLATE: usize = 4;
const LONGEST_LABEL: usize = 20;
const LONGEST_PAYLOAD: usize = 200;
const LONGEST_NOTIFICATION: usize = 400;

/// LINE's limit for an action's data or text.
const _: () = assert!(LONGEST_PAYLOAD + PACKING <= 300);

/// A template must have a text, and this one needs no translation.
const HEADING: &str = "▼";

pub(super) fn templates(
    text: &str,
    buttons: &[Button],
    is_group: bool,
) -> Result<Vec<Value>, SendError> {
    let limits = ButtonLimits {
        count: MOST_BUTTONS,
        label: LONGEST_LABEL,
        payload: LONGEST_PAYLOAD,
    };
    // In a group, only a message is sure to name its sender.
    let action = |(label, button): (String, &Button)| match is_group {
        true => json!({ "type": "message", "label": label, "text": pack(button) }),
        false => {
            json!({ "type": "postback", "label": label, "data": pack(button), "displayText": label })
        }
    };
    let labels = limits.labels(buttons)?.into_iter();
    let actions = Vec::from_iter(labels.zip(buttons).map(action));
    let notification = shorten(text, LONGEST_NOTIFICATION);
    let template = |actions| {
        let template = json!({ "type": "buttons", "text": HEADING, "actions": actions });
        json!({ "type": "template", "altText": notification, "template": template })
    };
    Ok(actions.chunks(MOST_IN_A_TEMPLATE).map(template).collect())
}
