//! Turns an event into an [`Inbound`].

use std::time::Duration;

use serde::{Deserialize, de::IgnoredAny};

use super::Line;
use crate::{
    channel::inbound::{Place, platform_file, plausible_time, unread_quote},
    message::{Attachment, Inbound, InboundKind, MediaKind},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MessageEvent {
    source: Source,
    message: Option<Message>,
    unsend: Option<Unsend>,
    timestamp: Option<i64>,
    webhook_event_id: Option<String>,
    reply_token: Option<String>,
    delivery_context: Option<DeliveryContext>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Unsend {
    message_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    user_id: Option<String>,
    #[serde(alias = "roomId")]
    group_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeliveryContext {
    is_redelivery: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    id: String,
    quote_token: Option<String>,
    quoted_message_id: Option<String>,
    mention: Option<Mention>,
    image_set: Option<IgnoredAny>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
enum Content {
    Text {
        text: String,
    },
    Image {},
    Video {},
    Audio {},
    File {
        file_name: Option<String>,
    },
    Sticker {
        package_id: String,
        sticker_id: String,
        keywords: Option<Vec<String>>,
        text: Option<String>,
    },
    Location(Place),
    #[serde(other)]
    Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Mention {
    mentionees: Vec<Mentionee>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mentionee {
    index: usize,
    length: usize,
    is_self: bool,
}

impl MessageEvent {
    /// Also keeps the event's tokens for the sink. `None` if there is nothing to answer.
    pub(super) fn into_inbound(self, line: &Line) -> Option<Inbound> {
        let source = self.source;
        let is_group = source.group_id.is_some();
        let chat = source.group_id.as_ref().or(source.user_id.as_ref())?;
        // A group's member who has not agreed to be named has no id.
        let sender = source.user_id.as_ref().unwrap_or(chat);
        if let Some(Unsend { message_id }) = self.unsend {
            let notice = Inbound::new(line.address(chat), sender.as_str(), "")
                .with_kind(InboundKind::Unsent(message_id.into()))
                .with_event_id(self.webhook_event_id.unwrap_or_default());
            return Some(notice.with_group(is_group));
        }
        let message = self.message?;
        let (text, attachment) = message.content.read(&message.id)?;

        if let Some(token) = self.reply_token {
            let is_redelivery = self.delivery_context.unwrap_or_default().is_redelivery;
            line.routes.add_token(chat, token, is_redelivery);
        }
        if is_group {
            line.quote_tokens
                .set(message.id.clone(), message.quote_token);
        }

        let mentionees = message.mention.unwrap_or_default().mentionees;
        let mention = mentionees.iter().find(|mentionee| mentionee.is_self);
        let bot_name = mention.and_then(|mention| mention.name_in(&text));
        let is_reply = message.quoted_message_id.is_some();
        let quotes_bot = message
            .quoted_message_id
            .and_then(|id| line.own_messages.get(id));
        let mut inbound = Inbound::new(line.address(chat), sender.as_str(), text)
            .with_id(message.id)
            .with_event_id(self.webhook_event_id.unwrap_or_default())
            .with_group(is_group)
            .with_album(message.image_set.is_some())
            .with_mention(mention.is_some() || quotes_bot.is_some());
        if let Some(name) = bot_name {
            inbound = inbound.with_bot_name(name);
        }
        if is_reply {
            // A direct chat's messages, and the bot's own, are in the history.
            let is_unseen = is_group && quotes_bot.is_none();
            inbound = inbound.with_quote(unread_quote().with_incomplete(is_unseen));
        }
        let millis = self.timestamp.and_then(|millis| millis.try_into().ok());
        if let Some(time) = millis.map(Duration::from_millis).and_then(plausible_time) {
            inbound = inbound.with_sent_at(time);
        }
        Some(match attachment {
            Some(file) => inbound.with_attachment(file),
            None => inbound,
        })
    }
}

impl Content {
    fn read(self, message_id: &str) -> Option<(String, Option<Attachment>)> {
        let upload = |kind, name: Option<&str>| {
            (
                String::new(),
                Some(platform_file(kind, message_id, None, name)),
            )
        };
        Some(match self {
            Self::Text { text } => (text, None),
            Self::Location(place) => (place.describe(), None),
            Self::Image {} => upload(MediaKind::Image, None),
            Self::Video {} => upload(MediaKind::Video, None),
            Self::Audio {} => upload(MediaKind::Audio, None),
            Self::File { file_name } => upload(MediaKind::File, file_name.as_deref()),
            Self::Sticker {
                package_id,
                sticker_id,
                keywords,
                text,
            } => {
                let keywords = keywords.filter(|words| !words.is_empty());
                let meaning = keywords.map(|words| words.join(", "));
                let reference = format!("{package_id}/{sticker_id}");
                let file = platform_file(MediaKind::Sticker, &reference, None, meaning.as_deref());
                (text.unwrap_or_default(), Some(file))
            }
            Self::Unknown => return None,
        })
    }
}

impl Mentionee {
    /// The name after the `@`. LINE counts in UTF-16 units.
    fn name_in(&self, text: &str) -> Option<String> {
        let units: Vec<u16> = text
            .encode_utf16()
            .skip(self.index)
            .take(self.length)
            .collect();
        let covered = String::from_utf16(&units).ok()?;
        Some(covered.strip_prefix('@')?.trim_end().to_owned())
    }
}
