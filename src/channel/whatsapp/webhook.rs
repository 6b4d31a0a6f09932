use std::collections::HashMap;

use bytes::Bytes;
use http::{Method, Response, StatusCode, request::Parts};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::{
    WhatsApp,
    error::{for_log, of_receipt},
    message::{self, id_in},
    people::is_phone_number,
};
use crate::{
    channel::{
        Intake,
        inbound::items,
        resend::Resend,
        signature::{hex_header, is_same_secret},
        webhook::{Endpoint, Webhook, json_object, response, unavailable},
    },
    message::Error,
};

impl WhatsApp {
    /// An endpoint that feeds `bot`. It refuses every message without an
    /// [app secret](Self::with_app_secret), and the handshake without a
    /// [verify token](Self::with_verify_token).
    pub fn webhook(&self, bot: impl Into<Intake>) -> Webhook {
        if self.app_secret.is_none() {
            tracing::error!("the WhatsApp webhook has no secret, so it will refuse every message");
        }
        let resend = self.resending_sink();
        resend.resume();
        Webhook::new(Receiver {
            resend,
            whatsapp: self.clone(),
            intake: bot.into(),
        })
    }
}

struct Receiver {
    whatsapp: WhatsApp,
    intake: Intake,
    resend: Resend,
}

impl Endpoint for Receiver {
    fn screen(&self, head: &Parts) -> Result<(), StatusCode> {
        match head.method {
            Method::GET | Method::POST => Ok(()),
            _ => Err(StatusCode::METHOD_NOT_ALLOWED),
        }
    }

    async fn receive(&self, head: Parts, body: Bytes) -> Result<Response<Bytes>, StatusCode> {
        if head.method == Method::GET {
            return self.handshake(head.uri.query().unwrap_or_default());
        }
        self.whatsapp
            .app_secret
            .as_ref()
            .zip(hex_header(&head.headers, "x-hub-signature-256", "sha256="))
            .filter(|(key, signature)| key.signed_sha256(&[&body], signature))
            .ok_or(StatusCode::UNAUTHORIZED)?;
        let notification = json_object(&body)?;
        let entries = items(&notification["entry"]).iter();
        for change in entries.flat_map(|entry| items(&entry["changes"])) {
            // Other fields hold messages too, such as the history of a number that moved here.
            if change["field"] == "messages" {
                self.dispatch(&change["value"]).await.map_err(unavailable)?;
            }
        }
        Ok(Response::default())
    }
}

impl Receiver {
    fn handshake(&self, query: &str) -> Result<Response<Bytes>, StatusCode> {
        let query: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        self.whatsapp
            .verify_token
            .as_ref()
            .zip(query.get("hub.verify_token"))
            .filter(|(own, given)| is_same_secret(own.expose_secret(), given.as_bytes()))
            .ok_or(StatusCode::UNAUTHORIZED)?;
        let subscribes = query
            .get("hub.mode")
            .is_some_and(|mode| mode == "subscribe");
        let challenge = query.get("hub.challenge").filter(|_| subscribes);
        let challenge = challenge.ok_or(StatusCode::BAD_REQUEST)?;
        Ok(response("text/plain; charset=utf-8", challenge.to_string()))
    }

    async fn dispatch(&self, change: &Value) -> Result<(), Error> {
        let whatsapp = &self.whatsapp;
        // An app's webhook hears of all its numbers, and an answer must come from the one written to.
        if let Some(number) = change["metadata"]["phone_number_id"].as_str()
            && number != &*whatsapp.phone_number_id
        {
            tracing::warn!(
                phone_number_id = number,
                "ignoring a notification for another WhatsApp number"
            );
            return Ok(());
        }
        for message in items(&change["messages"]) {
            let Some(inbound) = message::read(whatsapp, change, message).await? else {
                continue;
            };
            if let Some(id) = inbound.id() {
                let chat = inbound.address().chat().to_owned();
                whatsapp.latest_messages.set(chat, Some(id.to_owned()));
            }
            self.intake.accept(inbound).await?;
        }
        for receipt in items(&change["statuses"]) {
            self.pass_on(receipt).await?;
        }
        for error in items(&change["errors"]) {
            tracing::warn!(
                reason = for_log(&whatsapp.api, error),
                "WhatsApp reports an error"
            );
        }
        Ok(())
    }

    async fn pass_on(&self, receipt: &Value) -> Result<(), Error> {
        let id = receipt["id"].as_str().unwrap_or_default();
        let [number, user_id] =
            ["recipient_id", "recipient_user_id"].map(|key| id_in(&receipt[key]));
        // Someone whom the bot wrote to by their number may answer under their user id alone.
        let is_direct = receipt["recipient_type"] != "group" && receipt["group_id"].is_null();
        let people = &self.whatsapp.people;
        if is_direct
            && number.is_some_and(is_phone_number)
            && user_id.is_some()
            && let Some(recipient) = people.meet(number, user_id).await?
        {
            people.keep(&recipient).await?;
        }
        match receipt["status"].as_str() {
            // A message that is read at once gets no other receipt.
            Some("delivered" | "read") => self.resend.delivered(id).await,
            Some("failed") => {
                let (whatsapp, reported) = (&self.whatsapp, &receipt["errors"][0]);
                tracing::warn!(
                    id,
                    recipient = number.or(user_id),
                    reason = for_log(&whatsapp.api, reported),
                    "WhatsApp could not deliver a message"
                );
                self.resend
                    .failed(id, &of_receipt(&whatsapp.api, reported))
                    .await
            }
            _ => Ok(()),
        }
    }
}
