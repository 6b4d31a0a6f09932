use std::net::IpAddr;

use http::Uri;
use serde::{Deserialize, Serialize};

use super::{Telegram, sink::DIRECT_TOPIC};
use crate::{
    channel::{BuildContext, ChannelConfig, api::missing_webhook_path},
    config::{InvalidValue, Secret, Url},
    message::BoxError,
};

const NOT_HTTPS: &str = "Telegram posts only to a whole URL that starts with `https://`";
const NOT_A_TOKEN: &str = "Telegram's token is the bot's number, a colon and a key, as in \
    `123456:ABC-def`; copy all of it from @BotFather";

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
    const HINTS: &[(&str, &str)] = &[("bot_token", "send /newbot to @BotFather")];
    const WEBHOOK_KEYS: &[&str] = &["webhook_secret"];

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

    fn chat_id(id: &str) -> Result<String, &'static str> {
        let number = id.parse::<i64>().map(|number| number.to_string());
        number.map_err(|_| "Telegram's id of a chat is a number, as in -1001234567890")
    }

    fn thread_id(id: &str) -> Result<String, &'static str> {
        let direct = id.strip_prefix(DIRECT_TOPIC);
        match (direct.unwrap_or(id).parse::<u64>(), direct) {
            (Ok(topic), Some(_)) => Ok(format!("{DIRECT_TOPIC}{topic}")),
            (Ok(1), None) => Err("Telegram's General topic is no thread, and has the chat's route"),
            (Ok(topic @ 2..), None) => Ok(topic.to_string()),
            _ => Err("Telegram's id of a topic is a number, which `/whoami` shows there"),
        }
    }

    fn id_warning(id: &str) -> Option<&'static str> {
        match id.parse::<i64>() {
            Ok(number) if number.to_string() != id => {
                Some("Telegram's id is a plain number, as in 123456789")
            }
            Ok(1..) => None,
            Ok(_) => Some(
                "this is a chat's id, which matches only what is posted in the chat's own name, and none of its members",
            ),
            Err(_) => Some("Telegram's id is a number, as in 123456789, so a name matches nobody"),
        }
    }

    fn warnings(&self) -> Vec<InvalidValue> {
        let uri = self
            .webhook_url
            .as_ref()
            .and_then(|url| url.0.trim().parse::<Uri>().ok());
        let problem = match uri {
            _ if self.webhook_url.is_none() => None,
            Some(uri) if uri.scheme().is_none() => Some(NOT_HTTPS.into()),
            // A Bot API server of one's own may post to a local address in the clear.
            Some(uri) if uri.scheme_str() != Some("https") && is_public(&uri) => {
                Some(NOT_HTTPS.into())
            }
            Some(uri) => missing_webhook_path(&uri, Self::NAME),
            None => Some(NOT_HTTPS.into()),
        };
        let is_token = (self.bot_token.expose().split_once(':'))
            .is_some_and(|(id, key)| id.parse::<u64>().is_ok() && !key.is_empty());
        let of_token = (!is_token).then(|| InvalidValue::new("bot_token", NOT_A_TOKEN));
        let of_url = problem.map(|problem| InvalidValue::new("webhook_url", problem));
        of_token.into_iter().chain(of_url).collect()
    }
}

fn is_public(uri: &Uri) -> bool {
    uri.host()
        .is_some_and(|host| host.contains('.') && host.parse::<IpAddr>().is_err())
}
