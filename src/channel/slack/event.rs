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
    message::{Error, Inbound, Sender},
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

/// Hands an event to the bot, if it starts a turn. On an error Slack should send it again.
pub(super) async fn dispatch(slack: &Slack, intake: &Intake, payload: &Value) -> Result<(), Error> {
    let event =
        edited_message(&payload["event"]).map_or(Cow::Borrowed(&payload["event"]), Cow::Owned);
    let is_wanted = is_talk(&event) && (slack.answers_edits || event["edited"].is_null());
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
    match message.into_inbound(&event, slack, bot) {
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
    let mut message = new.as_object().filter(|_| is_edit)?.clone();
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
    /// `None` for the bot's own message, and for an empty one.
    fn into_inbound(self, event: &Value, slack: &Slack, bot: &Bot) -> Option<Inbound> {
        let content = Content::of(event, bot);
        if bot.has_written(event) || content.is_empty() {
            return None;
        }
        let is_group = match self.channel_type.as_deref() {
            Some(kind) => !matches!(kind, "im" | "app_home"),
            None => !is_direct(&self.channel),
        };
        let new_thread = (is_group && slack.reply_in_thread).then_some(&self.ts);
        let thread = self.thread_ts.as_ref().or(new_thread);
        let mut address = bot.address(&self.channel);
        if let Some(thread) = thread {
            address = address.with_thread(thread);
        }
        let mentions_bot = content.mentions_bot
            || (self.kind == "app_mention" && !content.quotes_a_mention)
            || self.parent_user_id.as_ref() == Some(&bot.user_id);
        let sender = Sender::new(self.user.as_deref().or(self.bot_id.as_deref())?);
        let sender = sender.with_bot(self.bot_id.is_some());
        let sender = named_sender(sender, content::author(event));

        // The event's own id is left out: it differs between the two events of one mention.
        let mut inbound = Inbound::new(address, sender, content.text)
            .with_id(self.ts.as_str())
            .with_bot_name(bot.name.clone())
            .with_group(is_group)
            .with_mention(mentions_bot);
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
fn time_of(ts: &str) -> Option<SystemTime> {
    let seconds = ts.split('.').next()?.parse().ok()?;
    plausible_time(Duration::from_secs(seconds))
}
