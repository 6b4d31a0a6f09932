//! A bot has one webhook or none, so whoever sets or removes it takes all of the bot's messages.

use std::{sync::atomic::Ordering, time::Duration};

use http::Uri;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Telegram, buttons::TAP};
use crate::{
    channel::{api::rejected, inbound::items},
    message::SendError,
};

/// A message with buttons is waiting.
const ASK_TIMEOUT: Duration = Duration::from_secs(5);

impl Telegram {
    /// Tells Telegram to post updates to `url`, with the webhook secret.
    ///
    /// It fails if another address is registered, unless that
    /// [may be replaced](Self::with_replace_webhook).
    pub async fn set_webhook(&self, url: &str) -> Result<(), SendError> {
        let registered = self.protected_webhook().await?;
        if let Some(error) = foreign(&registered, Some(url)) {
            return Err(error);
        }
        self.register(url, json!(self.wanted_updates()), &registered)
            .await
    }

    /// Adds taps to the updates of a webhook that the operator has registered. That waits for the first
    /// buttons, so the webhook of a bot without any stays as it is.
    pub(super) async fn ask_for_taps(&self) {
        if self.webhook_url.is_some() || !self.has_been_called.load(Ordering::Relaxed) {
            return;
        }
        let asked = self.asked_for_taps.get_or_try_init(|| self.add_taps());
        let error = match timeout(ASK_TIMEOUT, asked).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer in time".into(),
        };
        tracing::warn!(
            error,
            "could not make sure that Telegram's webhook gets taps"
        );
    }

    async fn add_taps(&self) -> Result<(), SendError> {
        let registered = self.api.read_setting("getWebhookInfo", &json!({})).await?;
        let mut allowed = items(&registered["allowed_updates"]).to_vec();
        // No list, or an empty one, means Telegram's default, which has taps.
        let lacks_taps = !allowed.is_empty() && !allowed.contains(&TAP.into());
        match registered["url"].as_str() {
            Some(url) if lacks_taps && !url.is_empty() => {
                tracing::info!("adding `{TAP}` to the updates of Telegram's webhook");
                allowed.push(TAP.into());
                self.register(url, allowed.into(), &registered).await
            }
            _ => Ok(()),
        }
    }

    /// Sets the webhook, and keeps what else the operator has set on the `registered` one.
    async fn register(
        &self,
        url: &str,
        updates: Value,
        registered: &Value,
    ) -> Result<(), SendError> {
        let mut body = json!({ "url": url, "allowed_updates": updates });
        if let Some(secret) = &self.webhook_secret {
            body["secret_token"] = secret.expose_secret().into();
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
