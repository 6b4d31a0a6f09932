use bytes::Bytes;
use http::{Response, StatusCode, request::Parts};

use super::{Line, event};
use crate::channel::{
    Intake,
    signature::base64_header,
    webhook::{Endpoint, Webhook, json_object, unavailable},
};

impl Line {
    /// An endpoint that feeds `bot`. Without a [secret](Self::with_channel_secret) it refuses every
    /// request.
    pub fn webhook(&self, bot: impl Into<Intake>) -> Webhook {
        if self.channel_secret.is_none() {
            tracing::error!("the LINE webhook has no secret, so it will refuse every request");
        }
        Webhook::new(Receiver {
            line: self.clone(),
            intake: bot.into(),
        })
    }
}

struct Receiver {
    line: Line,
    intake: Intake,
}

impl Endpoint for Receiver {
    async fn receive(&self, head: Parts, body: Bytes) -> Result<Response<Bytes>, StatusCode> {
        self.line
            .channel_secret
            .as_ref()
            .zip(base64_header(&head.headers, "x-line-signature"))
            .filter(|(key, signature)| key.signed_sha256(&[&body], signature))
            .ok_or(StatusCode::UNAUTHORIZED)?;
        let body = json_object(&body)?;
        let events = body["events"].as_array().ok_or(StatusCode::BAD_REQUEST)?;
        self.line.learn_bot_id(&body["destination"]);
        for event in events {
            let message = event::read(&self.line, event).await;
            if let Some(message) = message.map_err(unavailable)? {
                self.intake.accept(message).await.map_err(unavailable)?;
            }
        }
        Ok(Response::default())
    }
}
