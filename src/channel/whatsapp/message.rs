//! Turns one of a notification's messages into an [`Inbound`].

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::Value;

use super::WhatsApp;
use crate::{
    channel::inbound::{
        Place, describe_contact, named_sender, platform_file, plausible_time, unread_quote,
    },
    message::{Attachment, Inbound, MediaKind, Sender},
};

/// `change` is the object that holds `message`. `None` if there is nothing to answer.
pub(super) fn read(whatsapp: &WhatsApp, change: &Value, message: &Value) -> Option<Inbound> {
    let (text, attachment) = content(message)?;
    // Someone who goes by a username may keep their number to themselves.
    let from = message["from"]
        .as_str()
        .filter(|number| !number.is_empty())
        .or(message["from_user_id"].as_str())?;
    let group = message["group_id"].as_str();
    let own_number = change["metadata"]["display_phone_number"].as_str();
    let mentions_bot =
        own_number.is_some_and(|own| message["context"]["from"] == own || mentions(&text, own));

    let mut inbound = Inbound::new(
        whatsapp.address(group.unwrap_or(from)),
        sender(change, from),
        text,
    )
    .with_id(message["id"].as_str()?)
    .with_group(group.is_some())
    // Nothing marks the parts of an album, so any picture may be one.
    .with_album(message["type"] == "image" || message["type"] == "video")
    .with_mention(mentions_bot);
    if let Some(number) = own_number {
        inbound = inbound.with_bot_name(number);
    }
    if message["context"]["id"].is_string() {
        inbound = inbound.with_quote(unread_quote());
    }
    if let Some(time) = time_of(&message["timestamp"]) {
        inbound = inbound.with_sent_at(time);
    }
    Some(match attachment {
        Some(file) => inbound.with_attachment(file),
        None => inbound,
    })
}

fn content(message: &Value) -> Option<(String, Option<Attachment>)> {
    let kind = message["type"].as_str()?;
    let content = &message[kind];
    let text = |text: &Value| Some((text.as_str()?.to_owned(), None));
    match kind {
        "text" => text(&content["body"]),
        "button" => text(&content["text"]),
        "interactive" => text(&content[content["type"].as_str()?]["title"]),
        "location" => Some((Place::deserialize(content).ok()?.describe(), None)),
        "contacts" => Some((describe_contacts(content.as_array()?), None)),
        "image" => media(MediaKind::Image, content),
        "audio" => media(MediaKind::Audio, content),
        "video" => media(MediaKind::Video, content),
        "sticker" => media(MediaKind::Sticker, content),
        "document" => match content["mime_type"].as_str() {
            Some(name) if name.starts_with("image/") => media(MediaKind::Image, content),
            _ => media(MediaKind::File, content),
        },
        _ => None,
    }
}

fn media(kind: MediaKind, content: &Value) -> Option<(String, Option<Attachment>)> {
    let [id, media_type, name] = ["id", "mime_type", "filename"].map(|key| content[key].as_str());
    let file = platform_file(kind, id?, media_type, name);
    let caption = content["caption"].as_str().unwrap_or_default();
    Some((caption.to_owned(), Some(file)))
}

fn describe_contacts(contacts: &[Value]) -> String {
    let describe = |contact: &Value| {
        let name = contact["name"]["formatted_name"].as_str();
        describe_contact(name, contact["phones"][0]["phone"].as_str())
    };
    contacts.iter().map(describe).collect::<Vec<_>>().join("\n")
}

fn sender(change: &Value, id: &str) -> Sender {
    let mut contacts = change["contacts"].as_array().into_iter().flatten();
    let contact = contacts.find(|contact| contact["wa_id"] == id || contact["user_id"] == id);
    let name = contact.and_then(|contact| contact["profile"]["name"].as_str());
    named_sender(Sender::new(id), name)
}

/// No field marks a mention: it is `@` and the number, in the text.
fn mentions(text: &str, number: &str) -> bool {
    let mut after_number = text
        .split('@')
        .skip(1)
        .filter_map(|rest| rest.strip_prefix(number));
    after_number.any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn time_of(timestamp: &Value) -> Option<SystemTime> {
    let seconds = timestamp
        .as_u64()
        .or_else(|| timestamp.as_str()?.parse().ok())?;
    plausible_time(Duration::from_secs(seconds))
}
