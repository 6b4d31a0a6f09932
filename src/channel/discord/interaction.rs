//! Turns an `INTERACTION_CREATE` event into an [`Inbound`].

use serde_json::Value;

use super::{
    Discord,
    commands::Commands,
    content::Reader,
    event::{sender, time_of},
    json::{id, words},
};
use crate::message::Inbound;

/// The use of one of the bot's commands.
pub(super) struct Interaction {
    event: Value,
    line: String,
}

impl Interaction {
    /// Starts to acknowledge an `INTERACTION_CREATE`, if it is of one of `commands`. That does not wait
    /// for the bot to take earlier messages.
    pub(super) fn accept(discord: &Discord, commands: &Commands, event: &Value) -> Option<Self> {
        const COMMAND: u64 = 2;
        let used = commands.used_in(&event["data"]);
        let Some((name, arguments)) = used.filter(|_| event["type"] == COMMAND) else {
            tracing::debug!("ignoring a Discord interaction that is not of the bot's commands");
            return None;
        };
        let chat = id(&event["channel_id"]).map(|channel| discord.address(channel));
        let opened = chat.and_then(|chat| discord.responses.open(&discord.api, chat, name, event));
        if opened.is_none() {
            tracing::warn!("ignoring a Discord interaction of an unknown shape");
            return None;
        }
        Some(Self {
            event: event.clone(),
            line: format!("/{name} {}", arguments.trim()),
        })
    }

    pub(super) fn to_inbound(&self, discord: &Discord, reader: Reader) -> Option<Inbound> {
        let Self { event, line } = self;
        let (id, member) = (id(&event["id"])?, &event["member"]);
        let sender = sender(&member["user"], member).or(sender(&event["user"], member))?;
        let address = discord.address(words(&event["channel_id"])?);
        let text = reader.readable(line.trim_end(), &event["data"]);
        // It has no message's id, since there is no message that the reply could quote.
        let inbound = Inbound::new(address, sender, text)
            .with_event_id(id)
            .with_bot_name(reader.name)
            .with_group(event["guild_id"].is_string())
            .with_mention(true);
        Some(match time_of(id) {
            Some(time) => inbound.with_sent_at(time),
            None => inbound,
        })
    }
}
