//! Turns an event into an [`Inbound`].

use std::time::Duration;

use serde_json::Value;

use super::{Line, content};
use crate::{
    channel::{
        buttons::unpack,
        inbound::{plausible_time, unread_quote},
    },
    message::{Button, Error, Inbound, InboundKind, Sender},
    util::unique,
};

/// Also keeps the event's tokens for the sink, and its message for quotes. `None` if there is nothing
/// to pass on.
pub(super) async fn read(line: &Line, event: &Value) -> Result<Option<Inbound>, Error> {
    let kind = event["type"].as_str().unwrap_or_default();
    let Some(blank) = without_content(line, event) else {
        tracing::debug!(kind, "ignoring a LINE event without a chat");
        return Ok(None);
    };
    // On standby, another module of the account has the chat.
    let is_active = event["mode"] != "standby";
    let (message, postback) = (&event["message"], &event["postback"]);
    let inbound = match (kind, event["unsend"]["messageId"].as_str()) {
        ("unsend", Some(id)) => {
            line.quotes.unsent(blank.address(), id).await?;
            return Ok(Some(blank.with_kind(InboundKind::Unsent(id.into()))));
        }
        ("messageEdited", _) if is_active && message["id"].is_string() => {
            line.quotes.edited(&with_content(blank, message)).await?;
            return Ok(None);
        }
        ("message", _) if is_active => {
            let inbound = with_message(line, blank, message).await;
            // In a group, a button sends its words as a message.
            let typed = message["text"]
                .as_str()
                .filter(|_| inbound.is_group() && message["type"] == "text");
            match typed.and_then(unpack) {
                Some(button) => as_tap(inbound, button),
                None => inbound,
            }
        }
        ("follow", _) if is_active => blank.with_kind(InboundKind::Followed),
        // Turning to another tab of a rich menu says nothing to the bot.
        ("postback", _) if is_active && postback["params"]["newRichMenuAliasId"].is_null() => {
            as_tap(blank, content::tapped(postback))
        }
        _ => {
            tracing::debug!(kind, "ignoring a LINE event that starts no turn");
            return Ok(None);
        }
    };
    if let Some(token) = event["replyToken"].as_str() {
        let is_redelivery = event["deliveryContext"]["isRedelivery"] == true;
        let chat = inbound.address().chat();
        line.routes.add_token(chat, token.into(), is_redelivery);
    }
    Ok(Some(inbound))
}

/// Who, where and when.
fn without_content(line: &Line, event: &Value) -> Option<Inbound> {
    let source = &event["source"];
    let [user, group, room] = ["userId", "groupId", "roomId"].map(|key| source[key].as_str());
    let chat = group.or(room).or(user)?;
    // A group's member who has not agreed to be named has no id.
    let inbound = Inbound::new(line.address(chat), user.unwrap_or(chat), "")
        .with_event_id(event["webhookEventId"].as_str().unwrap_or_default())
        .with_group(group.or(room).is_some());
    let since_epoch = event["timestamp"].as_u64().map(Duration::from_millis);
    Some(match since_epoch.and_then(plausible_time) {
        Some(time) => inbound.with_sent_at(time),
        None => inbound,
    })
}

fn as_tap(mut inbound: Inbound, button: Button) -> Inbound {
    // A group's id stands for all of its unnamed members, so with it one could approve for another.
    if inbound.is_group() && inbound.sender().id() == inbound.address().chat() {
        let event = inbound
            .event_id()
            .map_or_else(|| unique().to_string(), Into::into);
        *inbound.sender_mut() = Sender::new(format!("unnamed-{event}"));
    }
    *inbound.text_mut() = button.label;
    // Like a command, it needs no mention. In a group it may have been typed or forwarded, so it
    // proves only who sent it.
    (inbound.with_kind(InboundKind::Tap(button.payload))).with_mention(true)
}

fn with_content(mut inbound: Inbound, message: &Value) -> Inbound {
    let (text, file) = content::read(message);
    *inbound.text_mut() = text;
    inbound.attachments_mut().extend(file);
    inbound.with_id(message["id"].as_str().unwrap_or_default())
}

async fn with_message(line: &Line, blank: Inbound, message: &Value) -> Inbound {
    let mention = content::own_mention(message);
    let mut inbound = with_content(blank, message)
        .with_album(message["imageSet"].is_object())
        .with_mention(mention.is_some());
    if let Some(name) = mention.and_then(|mention| content::name_in(message, mention)) {
        inbound = inbound.with_bot_name(name);
    }
    if let Some(id) = inbound.id().filter(|_| inbound.is_group()) {
        let token = message["quoteToken"].as_str().map(str::to_owned);
        line.quote_tokens.set(id.to_owned(), token);
    }
    line.quotes.received(&inbound).await;
    match message["quotedMessageId"].as_str() {
        Some(id) => line.quotes.add_reply(inbound, id, unread_quote()).await,
        None => inbound,
    }
}
