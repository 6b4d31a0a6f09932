//! Reads a chat tool's arguments. Each error tells the model what to change.

use std::{collections::BTreeMap, ops::RangeInclusive};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    message::{Action, Attachment, Button, Choices, MediaKind, MediaSource, Poll},
    util::prefix,
};

// Each limit is the least of the platforms'.
pub(super) const LONGEST_QUESTION: usize = 300;
pub(super) const LONGEST_OPTION: usize = 55;
pub(super) const LONGEST_LABEL: usize = 20;
const MOST_OPTIONS: usize = 10;
pub(super) const OPTIONS: RangeInclusive<usize> = 2..=MOST_OPTIONS;

const LONGEST_STICKER_ID: usize = 200;

/// The stickers that the model may send, by name.
pub(super) type Stickers = BTreeMap<String, MediaSource>;

pub(super) fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, String> {
    serde_json::from_value(arguments).map_err(|error| format!("Invalid arguments: {error}."))
}

#[derive(Deserialize)]
pub(super) struct Reaction {
    emoji: String,
}

impl Reaction {
    pub(super) fn to(self, message_id: Option<&str>) -> Result<Action, String> {
        let emoji = self.emoji.trim();
        if emojis::get(emoji).is_none() {
            return Err("`emoji` must be one emoji, such as 👍, and not its name.".into());
        }
        let message_id = message_id.ok_or("This turn answers no message to react to.")?;
        Ok(Action::Reaction {
            message_id: message_id.into(),
            emoji: emoji.into(),
        })
    }
}

#[derive(Deserialize)]
pub(super) struct Question {
    question: String,
    options: Vec<String>,
}

impl Question {
    pub(super) fn into_poll(self) -> Result<Poll, String> {
        let question = one_line("`question`", &self.question, LONGEST_QUESTION)?;
        Ok(Poll::new(question, self.options(LONGEST_OPTION)?))
    }

    pub(super) fn into_choices(self) -> Result<Choices, String> {
        let question = one_line("`question`", &self.question, LONGEST_QUESTION)?;
        let buttons = self.options(LONGEST_LABEL)?.into_iter().zip(1..);
        let buttons = buttons.map(|(label, number): (String, usize)| {
            // The label is in it for the platforms whose taps do not tell it.
            let payload = format!("choice:{number}:{label}");
            Button::new(label, prefix(&payload, Button::MAX_PAYLOAD))
        });
        Ok(Choices::new(question, buttons))
    }

    fn options(&self, longest: usize) -> Result<Vec<String>, String> {
        if !OPTIONS.contains(&self.options.len()) {
            let (least, count) = (OPTIONS.start(), self.options.len());
            return Err(format!(
                "Give {least} to {MOST_OPTIONS} options, not {count}."
            ));
        }
        let mut options = Vec::new();
        for (option, number) in self.options.iter().zip(1..) {
            let option = one_line(&format!("Option {number}"), option, longest)?;
            if options.contains(&option) {
                return Err(format!("Option {number} repeats an earlier one."));
            }
            options.push(option);
        }
        Ok(options)
    }
}

fn one_line(what: &str, text: &str, longest: usize) -> Result<String, String> {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    // Some platforms count an emoji as two.
    match line.encode_utf16().count() {
        0 => Err(format!("{what} is empty.")),
        length if length > longest => Err(format!(
            "{what} has {length} characters. Shorten it to {longest}."
        )),
        _ => Ok(line),
    }
}

#[derive(Deserialize)]
pub(super) struct Sticker {
    sticker: String,
}

impl Sticker {
    pub(super) fn among(self, listed: &Stickers) -> Result<Attachment, String> {
        let source = match listed.get(&self.sticker) {
            Some(source) => source.clone(),
            None if !listed.is_empty() => {
                let names = Vec::from_iter(listed.keys().map(String::as_str));
                return Err(format!("The stickers are: {}.", names.join(", ")));
            }
            None if is_sticker_id(&self.sticker) => MediaSource::Platform(self.sticker.clone()),
            None => return Err("`sticker` must be a sticker's id, not a URL or a path.".into()),
        };
        Ok(Attachment::new(MediaKind::Sticker, source).with_name(self.sticker))
    }
}

/// One token, or LINE's two numbers. Telegram takes a URL or a path in the same field as an id.
fn is_sticker_id(id: &str) -> bool {
    let is_all = |part: &str, is_allowed: fn(u8) -> bool| {
        (1..=LONGEST_STICKER_ID).contains(&part.len()) && part.bytes().all(is_allowed)
    };
    match id.split_once('/') {
        Some(numbers) => <[_; 2]>::from(numbers)
            .iter()
            .all(|number| is_all(number, |byte| byte.is_ascii_digit())),
        None => is_all(id, |byte| {
            byte.is_ascii_alphanumeric() || b"-_".contains(&byte)
        }),
    }
}
