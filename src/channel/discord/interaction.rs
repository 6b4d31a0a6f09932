//! Turns an `INTERACTION_CREATE` event into an [`Inbound`].

use serde_json::Value;

use super::{
    Discord, buttons,
    commands::Commands,
    content::Reader,
    event::{sender, time_of},
    json::{id, words},
};
use crate::message::{Button, Inbound, InboundKind};

/// The use of one of the bot's commands, or a tap.
pub(super) struct Interaction {
    event: Value,
    kind: Kind,
}

enum Kind {
    /// With the line that would have been typed.
    Command(String),
    Tap(Button),
}

impl Interaction {
    /// Starts to acknowledge an `INTERACTION_CREATE`, if it is a tap or of one of `commands`. That does
    /// not wait for the bot to take earlier messages.
    pub(super) fn accept(
        discord: &Discord,
        commands: Option<&Commands>,
        event: &Value,
    ) -> Option<Self> {
        const COMMAND: u64 = 2;
        let (api, responses) = (&discord.api, &discord.responses);
        let used = commands.and_then(|commands| commands.used_in(&event["data"]));
        let chat = id(&event["channel_id"]).map(|channel| discord.address(channel));
        let kind = if let Some(button) = buttons::tapped(event) {
            let started = chat.and_then(|_| responses.acknowledge_tap(api, event));
            started.map(|()| Kind::Tap(button))
        } else if let Some((name, arguments)) = used.filter(|_| event["type"] == COMMAND) {
            let opened = chat.and_then(|chat| responses.open(api, chat, name, event));
            opened.map(|()| Kind::Command(format!("/{name} {}", arguments.trim())))
        } else {
            tracing::debug!(
                "ignoring a Discord interaction that is no tap or command of the bot's"
            );
            return None;
        };
        if kind.is_none() {
            tracing::warn!("ignoring a Discord interaction of an unknown shape");
        }
        Some(Self {
            kind: kind?,
            event: event.clone(),
        })
    }

    pub(super) fn to_inbound(&self, discord: &Discord, reader: Reader) -> Option<Inbound> {
        let event = &self.event;
        let (id, member) = (id(&event["id"])?, &event["member"]);
        let sender = sender(&member["user"], member).or(sender(&event["user"], member))?;
        let address = discord.address(words(&event["channel_id"])?);
        let (text, kind) = match &self.kind {
            Kind::Command(line) => (
                reader.readable(line.trim_end(), &event["data"]),
                InboundKind::Message,
            ),
            Kind::Tap(button) => (
                button.label.clone(),
                InboundKind::Tap(button.payload.clone()),
            ),
        };
        // It has no message's id, since there is no message that the reply could quote.
        let inbound = Inbound::new(address, sender, text)
            .with_kind(kind)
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
