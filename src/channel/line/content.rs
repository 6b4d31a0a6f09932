//! Reads what a message or a postback holds.

use std::{ops::Range, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    channel::{
        buttons::{describe_tap, unpack},
        inbound::{Place, describe, platform_file, without_commands},
    },
    message::{Attachment, Button, MediaKind},
};

/// The text and the file of a message object.
pub(super) fn read(message: &Value) -> (String, Option<Attachment>) {
    let kind = message["type"].as_str();
    let content = match kind.unwrap_or_default() {
        "text" => text(message).map(|text| (text, None)),
        "location" => Place::deserialize(message)
            .ok()
            .map(|place| (place.describe(), None)),
        "image" => file(MediaKind::Image, message),
        "video" => file(MediaKind::Video, message),
        "audio" => file(MediaKind::Audio, message),
        "file" => file(MediaKind::File, message),
        "sticker" => sticker(message),
        _ => None,
    };
    let unreadable = || describe("Unsupported message", [kind.map(str::to_owned)]);
    content.unwrap_or_else(|| (unreadable(), None))
}

/// LINE passes on a button's data, and what was picked with it. Only our own data has the label.
pub(super) fn tapped(postback: &Value) -> Button {
    let data = postback["data"].as_str().unwrap_or_default();
    unpack(data).unwrap_or_else(|| {
        let picked = postback["params"].as_object().into_iter().flatten();
        let picked = picked.map(|(name, value)| Some(format!("{name}: {}", value.as_str()?)));
        let details = [Some(data.to_owned())].into_iter().chain(picked);
        Button::new(describe_tap(details), data)
    })
}

/// The mention of the bot, if the message has one.
pub(super) fn own_mention(message: &Value) -> Option<&Value> {
    mentions(message).find(|mention| mention["isSelf"] == true)
}

/// The name after the `@` of a mention.
pub(super) fn name_in(message: &Value, mention: &Value) -> Option<String> {
    let units = Vec::from_iter(message["text"].as_str()?.encode_utf16());
    let covered = String::from_utf16(units.get(span(mention)?)?).ok()?;
    Some(covered.strip_prefix('@')?.trim_end().to_owned())
}

/// The sender typed neither the `(word)` that stands for a LINE emoji, nor a mentioned person's name.
fn text(message: &Value) -> Option<String> {
    type Reword = fn(&str) -> String;
    let as_emoji: Reword = |word| describe("Emoji", [Some(word.trim_matches(['(', ')']).into())]);
    let emojis = message["emojis"].as_array().into_iter().flatten();
    let others = mentions(message).filter(|mention| mention["isSelf"] != true);
    let mut spans: Vec<_> = (emojis.map(|emoji| (emoji, as_emoji)))
        .chain(others.map(|mention| (mention, without_commands as Reword)))
        .filter_map(|(part, reword)| Some((span(part)?, reword)))
        .collect();
    spans.sort_by_key(|(span, _)| span.start);

    let units = Vec::from_iter(message["text"].as_str()?.encode_utf16());
    let (mut text, mut done) = (String::new(), 0);
    for (span, reword) in spans {
        let covered = units.get(span.clone()).filter(|_| span.start >= done);
        if let Some(Ok(covered)) = covered.map(String::from_utf16) {
            text += &String::from_utf16_lossy(&units[done..span.start]);
            text += &reword(&covered);
            done = span.end;
        }
    }
    Some(text + &String::from_utf16_lossy(&units[done..]))
}

fn file(kind: MediaKind, message: &Value) -> Option<(String, Option<Attachment>)> {
    let duration = message["duration"].as_u64().map(Duration::from_millis);
    let provider = &message["contentProvider"];
    // LINE does not have it, and its address could be anyone's.
    if provider["type"] == "external" {
        let length = duration.map(|length| format!("{} s", length.as_secs()));
        let details = [owned(&provider["originalContentUrl"]), length];
        let what = format!("External {kind}, not shown to you");
        return Some((describe(&what, details), None));
    }
    let (id, name) = (message["id"].as_str()?, message["fileName"].as_str());
    let mut file = platform_file(kind, id, None, name);
    if let Some(bytes) = message["fileSize"].as_u64() {
        file = file.with_stated_size(bytes);
    }
    if let Some(duration) = duration {
        file = file.with_duration(duration);
    }
    Some((String::new(), Some(file)))
}

/// Its keywords are its name. Some stickers have a text that the sender chose.
fn sticker(message: &Value) -> Option<(String, Option<Attachment>)> {
    let [package, id] = ["packageId", "stickerId"].map(|key| message[key].as_str());
    let keywords = message["keywords"].as_array().into_iter().flatten();
    let keywords = Vec::from_iter(keywords.filter_map(Value::as_str)).join(", ");
    let name = Some(&*keywords).filter(|name| !name.is_empty());
    let reference = format!("{}/{}", package?, id?);
    let text = owned(&message["text"]).map(|text| describe("Text on the sticker", [Some(text)]));
    let file = platform_file(MediaKind::Sticker, &reference, None, name);
    Some((text.unwrap_or_default(), Some(file)))
}

fn mentions(message: &Value) -> impl Iterator<Item = &Value> {
    let mentions = message["mention"]["mentionees"].as_array();
    mentions.into_iter().flatten()
}

/// The part of the text that an emoji or a mention covers. LINE counts in UTF-16 units.
fn span(part: &Value) -> Option<Range<usize>> {
    let [start, length] = ["index", "length"].map(|key| usize::try_from(part[key].as_u64()?).ok());
    Some(start?..start?.checked_add(length?)?).filter(|span| !span.is_empty())
}

fn owned(text: &Value) -> Option<String> {
    text.as_str().map(str::to_owned)
}
