use std::sync::atomic::Ordering;

use bytes::Bytes;
use http::{Method, Response, StatusCode, request::Parts};
use secrecy::ExposeSecret;

use super::{Telegram, update::dispatch};
use crate::channel::{
    Intake,
    signature::is_same_secret,
    webhook::{Endpoint, Webhook, json_object, unavailable},
};

const SECRET_HEADER: &str = "x-telegram-bot-api-secret-token";

impl Telegram {
    /// An endpoint that feeds `bot`. Without a [secret](Self::with_webhook_secret) it refuses every
    /// request.
    pub fn webhook(&self, bot: impl Into<Intake>) -> Webhook {
        if self.webhook_secret.is_none() {
            tracing::error!("the Telegram webhook has no secret, so it will refuse every request");
        }
        Webhook::new(Receiver {
            telegram: self.clone(),
            intake: bot.into(),
        })
    }
}

struct Receiver {
    telegram: Telegram,
    intake: Intake,
}

impl Endpoint for Receiver {
    fn screen(&self, head: &Parts) -> Result<(), StatusCode> {
        if head.method != Method::POST {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        let secret = self.telegram.webhook_secret.as_ref();
        secret
            .zip(head.headers.get(SECRET_HEADER))
            .filter(|(own, given)| is_same_secret(own.expose_secret(), given.as_bytes()))
            .map(drop)
            .ok_or(StatusCode::UNAUTHORIZED)
    }

    async fn receive(&self, _: Parts, body: Bytes) -> Result<Response<Bytes>, StatusCode> {
        let update = json_object(&body)?;
        self.telegram.has_been_called.store(true, Ordering::Relaxed);
        dispatch(&self.telegram, &self.intake, &update)
            .await
            .map_err(unavailable)?;
        Ok(Response::default())
    }
}
