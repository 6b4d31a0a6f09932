//! Buttons as a message's components, and the interactions that their taps make.

use serde_json::{Value, json};

use super::json::{owned, words};
use crate::{
    channel::{
        buttons::{ButtonLimits, describe_tap},
        inbound::items,
    },
    message::{Button, SendError},
};

/// Five rows.
pub(super) const MOST_BUTTONS: usize = 5 * MOST_IN_A_ROW;
const MOST_IN_A_ROW: usize = 5;
const LONGEST_LABEL: usize = 80;
const LONGEST_PAYLOAD: usize = 100;

const ROW: u64 = 1;
const BUTTON: u64 = 2;

pub(super) fn components(buttons: &[Button]) -> Result<Value, SendError> {
    const GREY: u64 = 2;
    let limits = ButtonLimits {
        count: MOST_BUTTONS,
        label: LONGEST_LABEL,
        payload: LONGEST_PAYLOAD,
    };
    let component = |(label, button): (String, &Button)| json!({ "type": BUTTON, "style": GREY, "label": label, "custom_id": *button.payload });
    let labels = limits.labels(buttons)?.into_iter();
    let components = Vec::from_iter(labels.zip(buttons).map(component));
    let row = |components| json!({ "type": ROW, "components": components });
    Ok(components.chunks(MOST_IN_A_ROW).map(row).collect())
}

/// The button, if an `INTERACTION_CREATE` is a tap on one.
pub(super) fn tapped(event: &Value) -> Option<Button> {
    const COMPONENT: u64 = 3;
    let is_tap = event["type"] == COMPONENT && event["data"]["component_type"] == BUTTON;
    let payload = event["data"]["custom_id"].as_str().filter(|_| is_tap)?;
    let label = find(&event["message"], payload).and_then(|button| {
        owned(&button["label"]).or_else(|| words(&button["emoji"]["name"]).map(Into::into))
    });
    let unknown = || describe_tap([Some(payload.to_owned())]);
    Some(Button::new(label.unwrap_or_else(unknown), payload))
}

fn find<'a>(holder: &'a Value, payload: &str) -> Option<&'a Value> {
    if holder["custom_id"] == payload {
        return Some(holder);
    }
    let inner = items(&holder["components"]).iter();
    (inner.chain(holder.get("accessory"))).find_map(|component| find(component, payload))
}
