use serde::{Deserialize, Serialize};

use super::Discord;
use crate::{
    channel::{BuildContext, ChannelConfig},
    config::Secret,
    message::BoxError,
};

/// The keys of `[channels.discord]`, which build a [`Discord`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DiscordConfig {
    bot_token: Secret,
    /// By default, only if the bot is to answer without a mention.
    message_content: Option<bool>,
    #[serde(default)]
    answer_edits: bool,
    /// By default, `true`.
    slash_commands: Option<bool>,
}

impl ChannelConfig for DiscordConfig {
    type Channel = Discord;
    const NAME: &str = "discord";
    const VARIABLES: &[(&str, &str)] = &[("bot_token", "DISCORD_BOT_TOKEN")];
    const HINTS: &[(&str, &str)] = &[("bot_token", "Discord's developer portal, under Bot")];

    fn build(&self, context: &BuildContext) -> Result<Discord, BoxError> {
        let mut discord = Discord::new(context.http.clone(), self.bot_token.expose())?
            .with_answer_edits(self.answer_edits)
            .with_slash_commands(self.slash_commands.unwrap_or(true))
            .with_link_previews(context.link_previews)
            .with_message_content(self.message_content.unwrap_or(context.answers_unmentioned));
        if let Some(url) = &context.base_url {
            discord = discord.with_base_url(&url.0)?;
        }
        Ok(discord)
    }

    fn chat_id(id: &str) -> Result<String, &'static str> {
        match is_snowflake(id) {
            true => Ok(id.to_owned()),
            false => Err("Discord's id of a channel is a number of 17 to 20 digits"),
        }
    }

    fn thread_id(id: &str) -> Result<String, &'static str> {
        Self::chat_id(id).map_err(|_| "Discord's id of a thread is a number of 17 to 20 digits")
    }

    fn id_warning(id: &str) -> Option<&'static str> {
        (!is_snowflake(id))
            .then_some("Discord's id is a number of 17 to 20 digits, so this matches nobody")
    }
}

fn is_snowflake(id: &str) -> bool {
    (17..=20).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_digit())
}
