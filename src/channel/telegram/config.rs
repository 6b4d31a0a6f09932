use serde::{Deserialize, Serialize};

use super::Telegram;
use crate::{
    channel::{BuildContext, ChannelConfig},
    config::{InvalidValue, Secret, Url},
    message::BoxError,
};

/// The keys of `[channels.telegram]`, which build a [`Telegram`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TelegramConfig {
    bot_token: Secret,
    /// Without it, the bot polls. It has no variable, since a stray one would end polling.
    webhook_secret: Option<Secret>,
    /// Registered with Telegram at start-up.
    webhook_url: Option<Url>,
    #[serde(default)]
    answer_edits: bool,
    #[serde(default)]
    mentions: bool,
    #[serde(default)]
    replace_webhook: bool,
}

impl ChannelConfig for TelegramConfig {
    type Channel = Telegram;
    const NAME: &str = "telegram";
    const VARIABLES: &[(&str, &str)] = &[("bot_token", "TELEGRAM_BOT_TOKEN")];

    fn build(&self, context: &BuildContext) -> Result<Telegram, BoxError> {
        let mut telegram = Telegram::new(context.http.clone(), self.bot_token.expose())?
            .with_answer_edits(self.answer_edits)
            .with_link_previews(context.link_previews)
            .with_mentions(self.mentions)
            .with_replace_webhook(self.replace_webhook);
        if let Some(url) = &context.base_url {
            telegram = telegram.with_base_url(&url.0)?;
        }
        if let Some(secret) = &self.webhook_secret {
            telegram = telegram.with_webhook_secret(secret.expose())?;
        }
        if let Some(url) = &self.webhook_url {
            if self.webhook_secret.is_none() {
                let problem = "this key is required with `webhook_url`";
                return Err(InvalidValue::new("webhook_secret", problem).into());
            }
            telegram = telegram.with_webhook_url(&url.0);
        }
        Ok(telegram)
    }
}
