//! Inline keyboards, and the callback queries that their taps make.

use serde_json::{Value, json};

use super::api::Api;
use crate::{
    channel::{
        buttons::{Acknowledgements, ButtonLimits, describe_tap},
        inbound::items,
    },
    message::{Button, SendError},
};

/// The kind of update that a tap is.
pub(super) const TAP: &str = "callback_query";

pub(super) const MOST_BUTTONS: usize = 100;
/// Telegram states no limit, and no screen shows more.
const LONGEST_LABEL: usize = 64;
const LONGEST_PAYLOAD: usize = 64;

/// A row's buttons share its width, so only a few short labels are readable side by side.
const MOST_IN_A_ROW: usize = 3;
const LONGEST_IN_A_ROW: usize = 12;

pub(super) fn keyboard(buttons: &[Button]) -> Result<Value, SendError> {
    let limits = ButtonLimits {
        count: MOST_BUTTONS,
        label: LONGEST_LABEL,
        payload: LONGEST_PAYLOAD,
    };
    let labels = limits.labels(buttons)?;
    let is_short = |label: &String| label.chars().count() <= LONGEST_IN_A_ROW;
    let is_one_row = labels.len() <= MOST_IN_A_ROW && labels.iter().all(is_short);
    let key =
        |(label, button): (_, &Button)| json!({ "text": label, "callback_data": *button.payload });
    let keys = Vec::from_iter(labels.iter().zip(buttons).map(key));
    let rows = keys.chunks(if is_one_row { MOST_IN_A_ROW } else { 1 });
    Ok(json!({ "inline_keyboard": Vec::from_iter(rows) }))
}

/// Starts to answer each tap among `updates`. Until then its sender sees a spinner.
pub(super) fn acknowledge(api: &Api, calls: &Acknowledgements, updates: &[Value]) {
    for id in updates.iter().filter_map(|it| it[TAP]["id"].as_str()) {
        let (api, body) = (api.clone(), json!({ "callback_query_id": id }));
        calls.start(id, async move {
            api.call("answerCallbackQuery", &body).await?;
            Ok(())
        });
    }
}

/// The button that a query is of. `None` if the message's keyboard has no such button, since a client
/// can send any data.
pub(super) fn tapped(query: &Value) -> Option<Button> {
    let data = query["data"].as_str()?;
    let label = match query["message"]["reply_markup"]["inline_keyboard"].as_array() {
        Some(rows) => {
            let mut keys = rows.iter().flat_map(items);
            keys.find(|key| key["callback_data"] == data)?["text"].as_str()
        }
        // Only a message that the bot cannot read, whose date is 0, comes without its keyboard.
        None if query["message"]["date"] == 0 => None,
        None => return None,
    };
    let unknown = || describe_tap([Some(data.to_owned())]);
    Some(Button::new(label.map_or_else(unknown, Into::into), data))
}
