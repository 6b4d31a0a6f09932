//! What waits between the gateway and the bot.

use serde_json::Value;

use super::{
    Discord,
    commands::Commands,
    event::{self, Bot, is_fresh_edit, is_from_others},
    interaction::Interaction,
};
use crate::channel::{
    Intake,
    backlog::{self, Problems},
};

/// An event that starts a turn. It is kept in this form because a message that the bot refuses is gone.
pub(super) struct Received {
    event: Event,
    bot: Bot,
}

enum Event {
    Message(Value),
    Interaction(Interaction),
}

impl Received {
    /// `None` if the event `name` starts no turn.
    pub(super) fn read(
        discord: &Discord,
        commands: Option<&Commands>,
        name: &str,
        data: &Value,
        bot: Bot,
    ) -> Option<Self> {
        discord.directory.note_role(name, data, &bot.id);
        let is_edit = name == "MESSAGE_UPDATE" && discord.answers_edits && is_fresh_edit(data);
        let event = if name == "INTERACTION_CREATE" {
            Event::Interaction(Interaction::accept(discord, commands, data)?)
        } else if (name == "MESSAGE_CREATE" || is_edit) && is_from_others(data, &bot) {
            Event::Message(data.clone())
        } else {
            return None;
        };
        discord.directory.note(data);
        Some(Self { event, bot })
    }

    /// Offers it until the bot takes it.
    pub(super) async fn offer(&self, discord: &Discord, intake: &Intake, problems: &Problems) {
        let role = match &self.event {
            Event::Message(message) => event::mentioned_role(discord, message, &self.bot).await,
            Event::Interaction(_) => None,
        };
        let reader = self.bot.reader(role.as_deref());
        let accept = || async {
            let inbound = match &self.event {
                Event::Message(message) => event::to_inbound(discord, message, reader),
                Event::Interaction(interaction) => interaction.to_inbound(discord, reader),
            };
            let Some(inbound) = inbound else {
                tracing::debug!("ignoring a Discord event with nothing that the bot may read");
                return Ok(());
            };
            intake.accept(inbound).await
        };
        backlog::offer(problems, accept).await;
    }
}
