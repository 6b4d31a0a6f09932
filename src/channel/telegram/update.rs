//! Turns an `Update` into an [`Inbound`].

use std::{slice, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Telegram,
    buttons::{self, TAP},
    message::{Content, forward_of, read, replied_message, reply_of, sender_of, service_kind},
    sink::DIRECT_TOPIC,
};
use crate::{
    channel::{
        Intake,
        inbound::{plausible_time, with_quoted},
    },
    message::{Address, CommandStyle, Error, Inbound, InboundKind, Sender},
};

/// The fields of a message that say where it belongs.
#[derive(Deserialize)]
struct Head {
    message_id: i64,
    chat: Chat,
    date: Option<u64>,
    media_group_id: Option<String>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    direct_messages_topic: Option<DirectTopic>,
    migrate_to_chat_id: Option<i64>,
    migrate_from_chat_id: Option<i64>,
}

#[derive(Deserialize)]
struct Chat {
    id: i64,
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(default)]
    is_forum: bool,
    #[serde(default)]
    is_direct_messages: bool,
}

#[derive(Deserialize)]
struct DirectTopic {
    topic_id: i64,
}

/// Hands an update to the bot, if it is a message or a tap. On an error Telegram should send it again.
pub(super) async fn dispatch(
    telegram: &Telegram,
    intake: &Intake,
    update: &Value,
) -> Result<(), Error> {
    let update_id = update["update_id"].as_i64();
    let event_id = update_id.map(|id| id.to_string()).unwrap_or_default();
    if let Some(query) = update.get(TAP) {
        buttons::acknowledge(
            &telegram.api,
            &telegram.acknowledgements,
            slice::from_ref(update),
        );
        return match tap(query, telegram) {
            Ok(tap) => intake.accept(tap.with_event_id(event_id)).await,
            Err(reason) => {
                tracing::warn!(update_id, reason, "ignoring a tap on Telegram");
                Ok(())
            }
        };
    }
    let mut kinds = telegram.wanted_updates().iter();
    let Some(message) = kinds.find_map(|kind| update.get(kind)) else {
        tracing::debug!(
            update_id,
            "ignoring a kind of Telegram update that is not answered"
        );
        return Ok(());
    };
    let head = match Head::deserialize(message) {
        Ok(head) => head,
        // Sending it again would not help, and would hold up the updates behind it.
        Err(error) => {
            tracing::warn!(update_id, category = ?error.classify(), "ignoring a Telegram message of an unknown shape");
            return Ok(());
        }
    };
    let inbound = match head.migration(telegram) {
        Some(notice) => Some(notice),
        None => head.into_inbound(message, telegram).await?,
    };
    let Some(inbound) = inbound else {
        tracing::debug!(
            update_id,
            "ignoring a Telegram message with nothing to answer"
        );
        return Ok(());
    };
    intake.accept(inbound.with_event_id(event_id)).await
}

/// A callback query as a tap, or else why it starts no turn.
fn tap(query: &Value, bot: &Telegram) -> Result<Inbound, &'static str> {
    let head = Head::deserialize(&query["message"]).map_err(|_| "it names no chat")?;
    if head.chat.kind == "channel" {
        return Err("any subscriber of a channel can tap, and all would get the answer");
    }
    let is_inaccessible = head.date == Some(0);
    if is_inaccessible && (head.chat.is_forum || head.chat.is_direct_messages) {
        return Err("its message is gone, so its topic is not known");
    }
    let sender = sender_of(query).ok_or("it names no sender")?;
    let button = buttons::tapped(query).ok_or("its message has no such button")?;
    let tap = Inbound::new(head.address(bot), sender, button.label)
        .with_kind(InboundKind::Tap(button.payload))
        .with_group(head.is_in_group())
        .with_command_style(head.command_style())
        .with_mention(true);
    Ok(match bot.api.username.get() {
        Some(name) => tap.with_bot_name(name.clone()),
        None => tap,
    })
}

impl Head {
    fn is_in_group(&self) -> bool {
        matches!(self.chat.kind.as_str(), "group" | "supergroup" | "channel")
    }

    /// In privacy mode, a group's command that names no bot may go to another.
    fn command_style(&self) -> CommandStyle {
        match self.is_in_group() {
            true => CommandStyle::Addressed,
            false => CommandStyle::Plain,
        }
    }

    fn address(&self, bot: &Telegram) -> Address {
        let address = bot.address(self.chat.id);
        // A plain reply thread has this id too, but sends accept it only for a topic.
        let topic = self.message_thread_id.filter(|_| self.is_topic_message);
        match (&self.direct_messages_topic, topic) {
            (Some(direct), _) => address.with_thread(format!("{DIRECT_TOPIC}{}", direct.topic_id)),
            (None, Some(topic)) => address.with_thread(topic.to_string()),
            (None, None) => address,
        }
    }

    /// Both the old chat and the new one announce an upgrade to a supergroup.
    fn migration(&self, bot: &Telegram) -> Option<Inbound> {
        self.migrate_from_chat_id.or(self.migrate_to_chat_id)?;
        let id = |other: Option<i64>| other.unwrap_or(self.chat.id).to_string();
        let (old, new) = (id(self.migrate_from_chat_id), id(self.migrate_to_chat_id));
        let notice = Inbound::new(bot.address(&new), new, "").with_group(true);
        Some(notice.with_kind(InboundKind::MovedFrom(old.into())))
    }

    /// `None` if there is nothing to answer.
    async fn into_inbound(self, message: &Value, bot: &Telegram) -> Result<Option<Inbound>, Error> {
        // A live location is edited at each step that its sender takes.
        let is_a_step = message["location"].is_object() && message["edit_date"].is_number();
        if is_a_step || service_kind(message).is_some() {
            return Ok(None);
        }
        let bot_id = &*bot.api.bot_id;
        let (own, forwarded) = match forward_of(message, bot_id) {
            Some(quote) => (Content::default(), Some((quote, read(message)))),
            None => (read(message), None),
        };
        if own.text.contains('@') {
            self.learn_username(bot).await?;
        }
        let replied_sender = replied_message(message).and_then(sender_of);
        let is_mention = mentions(&own, bot) || replied_sender.is_some_and(|it| it.id() == bot_id);
        // A post is written for the subscribers, and an answer would go to all of them.
        if self.chat.kind == "channel" && !is_mention {
            return Ok(None);
        }

        let sender = sender_of(message).unwrap_or_else(|| Sender::new(self.chat.id.to_string()));
        let mut inbound = Inbound::new(self.address(bot), sender, own.text)
            .with_id(self.message_id.to_string())
            .with_group(self.is_in_group())
            .with_command_style(self.command_style())
            .with_album(self.media_group_id.is_some())
            .with_mention(is_mention);
        if let Some(name) = bot.api.username.get() {
            inbound = inbound.with_bot_name(name.clone());
        }
        if let Some(time) = self.date.map(Duration::from_secs).and_then(plausible_time) {
            inbound = inbound.with_sent_at(time);
        }
        inbound.attachments_mut().extend(own.files);
        if let Some((quote, files)) = reply_of(message, bot_id) {
            inbound = with_quoted(inbound, quote, files);
        }
        if let Some((mut quote, content)) = forwarded {
            quote.text = content.text;
            inbound = with_quoted(inbound, quote, content.files);
        }
        // Messages that are forwarded together arrive one by one, as an album's do.
        if message["forward_origin"].is_object() {
            inbound = inbound.with_album(true);
        }
        Ok(Some(inbound))
    }

    async fn learn_username(&self, bot: &Telegram) -> Result<(), Error> {
        if let Err(error) = bot.api.learn_username().await {
            // In a group, a mention that is not recognised would be lost.
            if self.is_in_group() && !error.is_permanent() {
                return Err(Error::new(error));
            }
            tracing::warn!(%error, "the bot's username is not known, so mentions of it go unnoticed");
        }
        Ok(())
    }
}

fn mentions(content: &Content, bot: &Telegram) -> bool {
    let own_name = bot.api.username.get();
    let is_own_name = |name: &String| own_name.is_some_and(|own| name.eq_ignore_ascii_case(own));
    let is_own_id = |id: &String| **id == *bot.api.bot_id;
    content.mentioned_names.iter().any(is_own_name) || content.mentioned_ids.iter().any(is_own_id)
}
