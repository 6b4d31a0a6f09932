//! A bot has one webhook or none, so whoever sets or removes it takes all of the bot's messages.

use std::{error::Error, fmt};

use http::Uri;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::Telegram;
use crate::{channel::api::rejected, message::SendError};

/// The bot's messages go to a webhook that is not this program's.
#[derive(Clone, Debug, Default)]
pub struct ForeignWebhook {
    /// The rest of its address may be a secret.
    host: Option<String>,
}

impl Error for ForeignWebhook {}

impl fmt::Display for ForeignWebhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this Telegram bot's messages go to another webhook")?;
        if let Some(host) = &self.host {
            write!(f, ", at {host}")?;
        }
        f.write_str("; use a bot of its own for a trial, or set `replace_webhook` to true to take them over")
    }
}

impl From<ForeignWebhook> for SendError {
    fn from(webhook: ForeignWebhook) -> Self {
        rejected(webhook.to_string())
    }
}

impl Telegram {
    /// Tells Telegram to post updates to `url`, with the webhook secret.
    ///
    /// It fails if another address is registered, unless that
    /// [may be replaced](Self::with_replace_webhook).
    pub async fn set_webhook(&self, url: &str) -> Result<(), SendError> {
        let mut body = json!({ "url": url, "allowed_updates": self.wanted_updates() });
        if let Some(secret) = &self.webhook_secret {
            body["secret_token"] = secret.expose_secret().into();
        }
        let registered = self.protected_webhook().await?;
        if let Some(webhook) = foreign(&registered, Some(url)) {
            return Err(webhook.into());
        }
        if registered["has_custom_certificate"] == true {
            tracing::warn!(
                "leaving the Telegram webhook and its secret as they are, since setting it again would drop its certificate"
            );
            return Ok(());
        }
        if let Some(most) = registered["max_connections"].as_u64() {
            body["max_connections"] = most.into();
        }
        Ok(self.api.call("setWebhook", &body).await.map(drop)?)
    }

    /// The webhook that would make [`set_webhook`](Self::set_webhook) with `own_url` fail, or
    /// [`listen`](Self::listen) with `None`. Asking changes nothing.
    pub async fn foreign_webhook(
        &self,
        own_url: Option<&str>,
    ) -> Result<Option<ForeignWebhook>, SendError> {
        Ok(foreign(&self.protected_webhook().await?, own_url))
    }

    /// Telegram's `WebhookInfo`, or `Null` if whatever is registered may be replaced.
    async fn protected_webhook(&self) -> Result<Value, SendError> {
        if self.replaces_webhook {
            return Ok(Value::Null);
        }
        Ok(self.api.read_setting("getWebhookInfo", &json!({})).await?)
    }
}

fn foreign(registered: &Value, own_url: Option<&str>) -> Option<ForeignWebhook> {
    let url = registered["url"].as_str();
    let url = url.filter(|&url| !url.is_empty() && Some(url) != own_url)?;
    let uri = url.parse::<Uri>().ok();
    let host = uri.as_ref().and_then(Uri::host).map(str::to_owned);
    Some(ForeignWebhook { host })
}
