use bytes::Bytes;
use http::{Response, StatusCode, request::Parts};
use serde::Deserialize;
use serde_json::Value;

use super::{Line, event::MessageEvent};
use crate::{
    channel::{
        Intake,
        signature::base64_header,
        webhook::{Endpoint, Webhook, json_object, unavailable},
    },
    message::Inbound,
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
            if let Some(message) = self.read(event) {
                self.intake.accept(message).await.map_err(unavailable)?;
            }
        }
        Ok(Response::default())
    }
}

impl Receiver {
    fn read(&self, event: &Value) -> Option<Inbound> {
        // On standby, another module of the account has the chat.
        let is_for_us = event["type"] == "message" && event["mode"] != "standby";
        if !is_for_us && event["type"] != "unsend" {
            return None;
        }
        let unknown = |error: &serde_json::Error| {
            tracing::warn!(category = ?error.classify(), "ignoring a LINE message of an unknown shape");
        };
        let event = MessageEvent::deserialize(event).inspect_err(unknown).ok()?;
        event.into_inbound(&self.line)
    }
}
