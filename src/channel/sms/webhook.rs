use std::{borrow::Cow, collections::BTreeSet};

use bytes::Bytes;
use http::{Response, StatusCode, request::Parts};

use super::{Sms, error::of_receipt};
use crate::{
    channel::{
        Intake,
        inbound::platform_file,
        resend::Resend,
        signature::base64_header,
        webhook::{Endpoint, Webhook, response, unavailable},
    },
    message::{Attachment, Error, Inbound, MediaKind},
};

/// The answer goes out through the API, so Twilio is told to send nothing itself.
const EMPTY_TWIML: &str = r#"<?xml version="1.0" encoding="UTF-8"?><Response/>"#;

/// Twilio sends a few dozen. The fields are sorted before the signature is known to be good.
const MOST_FIELDS: usize = 1_000;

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

/// A request's distinct fields, in the order that Twilio signs them.
struct Form<'a>(BTreeSet<(Cow<'a, str>, Cow<'a, str>)>);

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
        let pairs: BTreeSet<_> = form_urlencoded::parse(body).take(MOST_FIELDS).collect();
        let parts = pairs.iter().flat_map(|(name, value)| [&**name, value]);
        let (key, fields) = (&self.sms.auth_token, parts.collect::<String>());
        let is_signed =
            |url: &String| key.signed_sha1(&[url.as_bytes(), fields.as_bytes()], &signature);
        if !urls.iter().any(is_signed) {
            tracing::debug!(
                "Twilio's signature does not match; check `public_url` and `auth_token`"
            );
            return None;
        }
        Some(Form(pairs))
    }

    async fn dispatch(&self, form: &Form<'_>) -> Result<(), Error> {
        let id = form.get("MessageSid").unwrap_or_default();
        match form.get("MessageStatus") {
            Some("failed" | "undelivered") => self.report_failure(id, form).await,
            Some("delivered" | "read") => self.resend.delivered(id).await,
            None | Some("received") => match self.read(form) {
                Some(message) => self.intake.accept(message).await,
                None => Ok(()),
            },
            Some(_) => Ok(()),
        }
    }

    /// `None` if there is nothing to answer.
    fn read(&self, form: &Form<'_>) -> Option<Inbound> {
        // Twilio has confirmed the opt-out, and would refuse an answer.
        if form.get("OptOutType") == Some("STOP") {
            return None;
        }
        let (from, text) = (form.get("From")?, form.get("Body").unwrap_or_default());
        let inbound = Inbound::new(self.sms.address(form.get("To")?, from), from, text)
            .with_id(form.get("MessageSid")?);
        let files = (0..).map_while(|index| form.attachment(index));
        Some(files.fold(inbound, Inbound::with_attachment)).filter(|inbound| !inbound.is_blank())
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

impl Form<'_> {
    fn get(&self, wanted: &str) -> Option<&str> {
        let (_, value) = self.0.iter().find(|(name, _)| name == wanted)?;
        Some(value)
    }

    fn attachment(&self, index: usize) -> Option<Attachment> {
        let url = self.get(&format!("MediaUrl{index}"))?;
        let media_type = self.get(&format!("MediaContentType{index}"));
        let kind = MediaKind::of_media_type(media_type.unwrap_or_default());
        // Not a public URL: fetching it takes the account's login.
        Some(platform_file(kind, url, media_type, None))
    }
}
