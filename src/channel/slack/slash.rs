//! Turns a slash command into the text that the command registry reads. Slack never passes on a
//! message that starts with `/`.

use serde::Deserialize;
use serde_json::Value;

use super::{Slack, event::is_direct, mrkdwn};
use crate::{
    channel::{Intake, inbound::named_sender},
    message::{CommandStyle, Error, Inbound, Sender},
};

#[derive(Deserialize)]
struct SlashCommand {
    command: String,
    #[serde(default)]
    text: String,
    channel_id: String,
    user_id: String,
    user_name: Option<String>,
    #[serde(default)]
    trigger_id: String,
    response_url: Option<String>,
}

/// Hands a command to the bot. On an error Slack tells the sender that it failed.
pub(super) async fn dispatch(slack: &Slack, intake: &Intake, payload: &Value) -> Result<(), Error> {
    let Ok(slash) = SlashCommand::deserialize(payload) else {
        tracing::debug!("ignoring a Slack payload that is not a slash command");
        return Ok(());
    };
    let bot = slack.api.bot().await.map_err(Error::new)?;
    let arguments = mrkdwn::readable(&slash.text, bot);
    let text = command_line(&slash.command, &arguments, slack.slash_command.as_deref());
    let sender = named_sender(Sender::new(slash.user_id), slash.user_name.as_deref());
    let inbound = Inbound::new(bot.address(&slash.channel_id), sender, text)
        .with_event_id(slash.trigger_id)
        .with_bot_name(bot.name.clone())
        .with_command_style(CommandStyle::AfterMention)
        .with_group(!is_direct(&slash.channel_id))
        .with_mention(true);
    if let Some(url) = slash.response_url {
        slack.response_urls.keep(&slack.api, &inbound, url);
    }
    intake.accept(inbound).await
}

fn command_line(command: &str, arguments: &str, umbrella: Option<&str>) -> String {
    let (name, arguments) = (command.trim_start_matches('/'), arguments.trim());
    let is_umbrella = umbrella.is_some_and(|umbrella| umbrella.eq_ignore_ascii_case(name));
    match (is_umbrella, arguments) {
        (true, "") => "/help".to_owned(),
        (true, _) => format!("/{}", arguments.trim_start_matches('/')),
        (false, "") => format!("/{name}"),
        (false, _) => format!("/{name} {arguments}"),
    }
}
