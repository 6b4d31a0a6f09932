//! Turns one of a notification's messages into an [`Inbound`].

use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::{WhatsApp, content};
use crate::{
    channel::inbound::{describe, named_sender, plausible_time, unread_quote, with_quoted},
    message::{Error, Inbound, InboundKind, Quote, QuoteKind, Sender},
};

/// `change` is the object that holds `message`. `None` if there is nothing to pass on.
pub(super) async fn read(
    whatsapp: &WhatsApp,
    change: &Value,
    message: &Value,
) -> Result<Option<Inbound>, Error> {
    let kind = message["type"].as_str().unwrap_or_default();
    if matches!(kind, "reaction" | "system" | "request_welcome") {
        tracing::debug!(kind, "ignoring a WhatsApp message that starts no turn");
        return Ok(None);
    }
    let sender = sender(whatsapp, change, message).await?;
    let (Some(sender), Some(id)) = (sender, id_in(&message["id"])) else {
        tracing::warn!("ignoring a WhatsApp message without a sender or an id");
        return Ok(None);
    };
    let group = id_in(&message["group_id"]);
    let address = whatsapp.address(group.unwrap_or(sender.id()));
    let mut blank = Inbound::new(address, sender, "").with_group(group.is_some());
    if let Some(time) = time_of(&message["timestamp"]) {
        blank = blank.with_sent_at(time);
    }
    match (kind, id_in(&message[kind]["original_message_id"])) {
        ("revoke", Some(original)) => {
            whatsapp.quotes.unsent(blank.address(), original).await?;
            let unsent = InboundKind::Unsent(original.into());
            Ok(Some(blank.with_event_id(id).with_kind(unsent)))
        }
        ("edit", Some(original)) => {
            let edited = with_content(blank.with_id(original), &message[kind]["message"]);
            whatsapp.quotes.edited(&edited).await?;
            Ok(None)
        }
        _ => {
            let inbound = with_content(blank.with_id(id), message);
            whatsapp.quotes.received(&inbound).await;
            let inbound = with_context(whatsapp, inbound, change, message).await?;
            if let Some(button) = content::tapped(message) {
                let tap = inbound.with_kind(InboundKind::Tap(button.payload));
                return Ok(Some(tap.with_mention(true)));
            }
            // Nothing marks the parts of an album, so any picture may be one. So may a message that
            // WhatsApp could not pass on.
            let may_be_album = matches!(kind, "image" | "video" | "unsupported");
            Ok(Some(inbound.with_album(may_be_album)))
        }
    }
}

/// An id that WhatsApp withholds is absent or empty.
pub(super) fn id_in(value: &Value) -> Option<&str> {
    value.as_str().filter(|id| !id.is_empty())
}

async fn sender(
    whatsapp: &WhatsApp,
    change: &Value,
    message: &Value,
) -> Result<Option<Sender>, Error> {
    // Someone who goes by a username may keep their number to themselves.
    let (number, user_id) = (id_in(&message["from"]), id_in(&message["from_user_id"]));
    let mut contacts = change["contacts"].as_array().into_iter().flatten();
    let contact = contacts.find(|contact| {
        number.is_some_and(|id| contact["wa_id"] == id)
            || user_id.is_some_and(|id| contact["user_id"] == id)
    });
    let contact = contact.unwrap_or(&Value::Null);
    let number = number.or(id_in(&contact["wa_id"]));
    let user_id = user_id.or(id_in(&contact["user_id"]));
    let profile = &contact["profile"];
    let name = id_in(&profile["name"]).or(id_in(&profile["username"]));
    let sender = whatsapp.people.meet(number, user_id).await?;
    Ok(sender.map(|sender| named_sender(sender, name)))
}

fn with_content(mut inbound: Inbound, message: &Value) -> Inbound {
    let (mut text, file) = content::read(message);
    let context = &message["context"];
    if context["frequently_forwarded"] == true {
        text = describe("Forwarded many times", []) + "\n" + &text;
    } else if context["forwarded"] != true {
        *inbound.text_mut() = text;
        inbound.attachments_mut().extend(file);
        return inbound;
    }
    // WhatsApp does not say whose words they are.
    let forward = Quote::new(None, text).with_kind(QuoteKind::Forward);
    with_quoted(inbound, forward, file)
}

/// Adds whether the message mentions the bot, and what it replies to or was written from.
async fn with_context(
    whatsapp: &WhatsApp,
    mut inbound: Inbound,
    change: &Value,
    message: &Value,
) -> Result<Inbound, Error> {
    let context = &message["context"];
    let author = id_in(&context["from"]).or(id_in(&context["from_user_id"]));
    let own_number = id_in(&change["metadata"]["display_phone_number"]);
    let is_from_bot = author.is_some() && author == own_number;
    if let Some(number) = own_number {
        let mentions_bot = is_from_bot || mentions(inbound.text(), number);
        inbound = inbound.with_bot_name(number).with_mention(mentions_bot);
    }
    inbound.quotes_mut().extend(content::previews(message));
    // A question about a product has an id too, which is that of no message in the chat.
    let Some(id) = id_in(&context["id"]).filter(|_| context["referred_product"].is_null()) else {
        return Ok(inbound);
    };
    let mut unread = unread_quote().with_from_bot(is_from_bot);
    if let Some(author) = author.filter(|_| !is_from_bot) {
        let author = whatsapp.people.find(author).await?;
        if author.id() == inbound.sender().id() {
            unread.author = inbound.sender().name().map(str::to_owned);
        }
        unread = unread.with_author_id(author.id());
    }
    Ok(whatsapp.quotes.add_reply(inbound, id, unread).await)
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
