//! A bot has one webhook or none, so whoever sets or removes it takes all of the bot's messages.

use http::Uri;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::Telegram;
use crate::{channel::api::rejected, message::SendError};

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
        if let Some(error) = foreign(&registered, Some(url)) {
            return Err(error);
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

    /// The error for a webhook that keeps this channel from receiving. Asking changes nothing.
    pub(super) async fn conflicting_webhook(&self) -> Result<Option<SendError>, SendError> {
        let own_url = self.webhook_url.as_deref();
        if own_url.is_none() && self.webhook_secret.is_some() {
            // The operator registers ours, at an address that we are not told.
            return Ok(None);
        }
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

fn foreign(registered: &Value, own_url: Option<&str>) -> Option<SendError> {
    let url = registered["url"].as_str();
    let url = url.filter(|&url| !url.is_empty() && Some(url) != own_url)?;
    let uri = url.parse::<Uri>().ok();
    Some(foreign_webhook(uri.as_ref().and_then(Uri::host)))
}

/// Names only the webhook's host, since the rest of its address may be a secret.
pub(super) fn foreign_webhook(host: Option<&str>) -> SendError {
    let place = host.map(|host| format!(", at {host}")).unwrap_or_default();
    rejected(format!(
        "this Telegram bot's messages go to another webhook{place}; use a bot of its own for a \
        trial, or set `replace_webhook` to true to take them over"
    ))
}
