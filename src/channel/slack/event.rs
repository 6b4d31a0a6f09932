//! Turns an Events API payload into an [`Inbound`].

use std::{
    borrow::Cow,
    time::{Duration, SystemTime},
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Slack,
    api::Bot,
    content::{self, Content},
};
use crate::{
    channel::{
        Intake,
        inbound::{named_sender, plausible_time, with_quoted},
    },
    message::{CommandStyle, Error, Inbound, InboundKind, Sender},
};

/// Where a message is, and whose it is.
#[derive(Deserialize)]
struct Message {
    #[serde(rename = "type")]
    kind: String,
    channel: String,
    channel_type: Option<String>,
    ts: String,
    thread_ts: Option<String>,
    edited: Option<Edit>,
    parent_user_id: Option<String>,
    user: Option<String>,
    bot_id: Option<String>,
}

#[derive(Deserialize)]
struct Edit {
    ts: String,
}

/// Hands an event to the bot, if it starts a turn or takes a message back. On an error Slack should
/// send it again.
pub(super) async fn dispatch(slack: &Slack, intake: &Intake, payload: &Value) -> Result<(), Error> {
    let event = &payload["event"];
    let deleted = deleted_message(event);
    let is_deleted = deleted.is_some();
    let event =
        (deleted.or_else(|| edited_message(event))).map_or(Cow::Borrowed(event), Cow::Owned);
    let is_wanted =
        is_talk(&event) && (is_deleted || slack.answers_edits || event["edited"].is_null());
    if payload["type"] != "event_callback" || !is_wanted {
        return Ok(());
    }
    let Ok(message) = Message::deserialize(&*event) else {
        // Sending it again would not help.
        let event_id = payload["event_id"].as_str();
        tracing::warn!(event_id, "ignoring a Slack message of an unknown shape");
        return Ok(());
    };
    // Without its own id the bot would answer itself.
    let bot = slack.api.bot().await.map_err(Error::new)?;
    let inbound = match is_deleted {
        _ if bot.has_written(&event) => None,
        true => message.into_unsent(slack, bot),
        false => message.into_inbound(&event, slack, bot),
    };
    match inbound {
        Some(inbound) => intake.accept(inbound).await,
        None => Ok(()),
    }
}

/// The message whose text an event has changed, with its channel. An unfurl changes no text.
fn edited_message(event: &Value) -> Option<Value> {
    let (new, old_text) = (&event["message"], event["previous_message"].get("text")?);
    let is_edit = event["subtype"] == "message_changed"
        && new["edited"].is_object()
        && new["text"] != *old_text;
    with_channel(new, event).filter(|_| is_edit)
}

/// The message that an event has deleted, with its channel. One with replies becomes a tombstone.
fn deleted_message(event: &Value) -> Option<Value> {
    let is_deletion = event["subtype"] == "message_deleted"
        || (event["subtype"] == "message_changed" && event["message"]["subtype"] == "tombstone");
    with_channel(&event["previous_message"], event).filter(|_| is_deletion)
}

fn with_channel(message: &Value, event: &Value) -> Option<Value> {
    let mut message = message.as_object()?.clone();
    for field in ["type", "channel", "channel_type"] {
        message.insert(field.into(), event[field].clone());
    }
    Some(message.into())
}

/// An edit that adds a mention has no subtype.
fn is_talk(event: &Value) -> bool {
    matches!(event["type"].as_str(), Some("message" | "app_mention")) && !content::is_notice(event)
}

/// For the payloads that do not give the channel's type.
pub(super) fn is_direct(channel_id: &str) -> bool {
    channel_id.starts_with('D')
}

impl Message {
    /// Who, where and which, with no content.
    fn blank(&self, slack: &Slack, bot: &Bot) -> Option<Inbound> {
        let is_group = match self.channel_type.as_deref() {
            Some(kind) => !matches!(kind, "im" | "app_home"),
            None => !is_direct(&self.channel),
        };
        let new_thread = (is_group && slack.reply_in_thread).then_some(&self.ts);
        let mut address = bot.address(&self.channel);
        if let Some(thread) = self.thread_ts.as_ref().or(new_thread) {
            address = address.with_thread(thread);
        }
        let sender = Sender::new(self.user.as_deref().or(self.bot_id.as_deref())?);
        let blank = Inbound::new(address, sender.with_bot(self.bot_id.is_some()), "");
        Some(blank.with_id(self.ts.as_str()).with_group(is_group))
    }

    /// The notice that it was deleted.
    fn into_unsent(mut self, slack: &Slack, bot: &Bot) -> Option<Inbound> {
        // A thread's start had no thread when it arrived.
        self.thread_ts.take_if(|start| *start == self.ts);
        let notice = self.blank(slack, bot)?;
        let notice = notice.with_event_id(format!("{}/deleted", self.ts));
        Some(notice.with_kind(InboundKind::Unsent(self.ts.into())))
    }

    /// `None` for an empty message.
    fn into_inbound(self, event: &Value, slack: &Slack, bot: &Bot) -> Option<Inbound> {
        let content = Content::of(event, bot);
        if content.is_empty() {
            return None;
        }
        let mentions_bot = content.mentions_bot
            || (self.kind == "app_mention" && !content.quotes_a_mention)
            || self.parent_user_id.as_ref() == Some(&bot.user_id);

        // The event's own id is left out: it differs between the two events of one mention.
        let mut inbound = (self.blank(slack, bot)?)
            .with_bot_name(bot.name.clone())
            .with_command_style(CommandStyle::AfterMention)
            .with_mention(mentions_bot);
        *inbound.sender_mut() = named_sender(inbound.sender().clone(), content::author(event));
        *inbound.text_mut() = content.text;
        if let Some(edit) = &self.edited {
            inbound = inbound.with_event_id(format!("{}/{}", self.ts, edit.ts));
        }
        if let Some(time) = time_of(&self.ts) {
            inbound = inbound.with_sent_at(time);
        }
        inbound.attachments_mut().extend(content.files);
        for (quote, files) in content.quotes {
            inbound = with_quoted(inbound, quote, files);
        }
        Some(inbound)
    }
}

/// A message's id starts with the second in which it was sent.
pub(super) fn time_of(ts: &str) -> Option<SystemTime> {
    let seconds = ts.split('.').next()?.parse().ok()?;
    plausible_time(Duration::from_secs(seconds))
}
