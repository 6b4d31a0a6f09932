use bytes::Bytes;
use http::{Response, StatusCode, request::Parts};

use super::{Sms, error::of_receipt, form::Form, keywords::is_answered_by_twilio, message::read};
use crate::{
    channel::{
        Intake,
        resend::Resend,
        signature::base64_header,
        webhook::{Endpoint, Webhook, response, unavailable},
    },
    message::Error,
};

/// The answer goes out through the API, so Twilio is told to send nothing itself.
const EMPTY_TWIML: &str = r#"<?xml version="1.0" encoding="UTF-8"?><Response/>"#;

impl Sms {
    /// An endpoint that feeds `bot`. Without a [public URL](Self::with_public_url) it refuses every
    /// request.
    pub fn webhook(&self, bot: impl Into<Intake>) -> Webhook {
        if self.public_url.is_none() {
            tracing::error!("the SMS webhook has no public URL, so it will refuse every request");
        }
        let resend = self.resending_sink();
        resend.resume();
        Webhook::new(Receiver {
            resend,
            sms: self.clone(),
            intake: bot.into(),
        })
    }
}

struct Receiver {
    sms: Sms,
    intake: Intake,
    resend: Resend,
}

impl Endpoint for Receiver {
    async fn receive(&self, head: Parts, body: Bytes) -> Result<Response<Bytes>, StatusCode> {
        let form = self.verify(&head, &body).ok_or(StatusCode::UNAUTHORIZED)?;
        self.dispatch(&form).await.map_err(unavailable)?;
        Ok(response("text/xml", EMPTY_TWIML))
    }
}

impl Receiver {
    /// Twilio signs the decoded fields and not the bytes, so decoding has to come first.
    fn verify<'a>(&self, head: &Parts, body: &'a [u8]) -> Option<Form<'a>> {
        let signature = base64_header(&head.headers, "x-twilio-signature")?;
        let urls = &self.sms.public_url.as_ref()?.as_signed;
        let form = Form::parse(body);
        let (key, fields) = (&self.sms.auth_token, form.signed_text());
        let is_signed =
            |url: &String| key.signed_sha1(&[url.as_bytes(), fields.as_bytes()], &signature);
        if !urls.iter().any(is_signed) {
            tracing::debug!(
                "Twilio's signature does not match; check `public_url` and `auth_token`"
            );
            return None;
        }
        Some(form)
    }

    async fn dispatch(&self, form: &Form<'_>) -> Result<(), Error> {
        let id = form.get("MessageSid").unwrap_or_default();
        match form.get("MessageStatus") {
            Some("failed" | "undelivered") => self.report_failure(id, form).await,
            Some("delivered" | "read") => self.resend.delivered(id).await,
            None | Some("received") => self.accept(id, form).await,
            Some(_) => Ok(()),
        }
    }

    async fn accept(&self, id: &str, form: &Form<'_>) -> Result<(), Error> {
        if is_answered_by_twilio(form, &self.sms.keywords) {
            tracing::info!(id, "leaving a keyword to Twilio, which answers it");
            return Ok(());
        }
        let Some(message) = read(&self.sms, form) else {
            tracing::debug!(id, "ignoring an SMS with nothing to answer");
            return Ok(());
        };
        self.intake.accept(message).await
    }

    async fn report_failure(&self, id: &str, form: &Form<'_>) -> Result<(), Error> {
        let error = of_receipt(form.get("ErrorCode").and_then(|code| code.parse().ok()));
        tracing::warn!(
            id,
            recipient = form.get("To"),
            reason = %error,
            "Twilio could not deliver a message"
        );
        self.resend.failed(id, &error).await
    }
}
