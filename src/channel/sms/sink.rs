use std::{sync::Arc, time::Duration};

use http::{Method, header};
use tower::{Layer, service_fn};

use super::{
    Sms, error,
    number::{NUMBER_FORM, as_twilio_writes},
};
use crate::{
    channel::{
        PlatformSink,
        api::{SEND_TIMEOUT, rejected, unrecognised, unsupported},
        resend::Resend,
    },
    message::{Action, Address, MediaKind, MediaSource, Outbound, Receipt, SendError},
};

impl Sms {
    /// The address that the receiver gives to the chat with these ids.
    pub(super) async fn address_of(
        &self,
        chat: &str,
        thread: Option<&str>,
    ) -> Result<Address, SendError> {
        if thread.is_some() {
            return Err(rejected("SMS has no threads"));
        }
        let no_sender =
            || rejected("the bot's own number is not known; set `from` for this channel");
        let from = self.from.as_deref().ok_or_else(no_sender)?;
        let to = as_twilio_writes(chat).ok_or_else(|| rejected(NUMBER_FORM))?;
        // Another of Twilio's channels has its name before both numbers.
        Ok(match to.split_once(':').filter(|_| !from.contains(':')) {
            Some((channel, _)) => self.address(format!("{channel}:{from}"), &to),
            None => self.address(from, &to),
        })
    }

    /// Sends texts. An image at a URL goes as an MMS, and any other file as its link.
    pub fn sink(&self) -> PlatformSink {
        PlatformSink::new(|action| content_of(action).is_ok(), self.resending_sink())
    }

    pub(super) fn resending_sink(&self) -> Resend {
        let resend = match self.receipts_url() {
            Some(_) => self.resend.clone(),
            // No report will come, so no text is kept for one.
            None => self.resend.clone().with_keep(Duration::ZERO),
        };
        let sms = Arc::new(self.clone());
        resend.layer(service_fn(move |piece| send(sms.clone(), piece)))
    }
}

async fn send(sms: Arc<Sms>, piece: Outbound) -> Result<Receipt, SendError> {
    let request = sms
        .api
        .request(Method::POST, &sms.path("/Messages.json"))
        .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(form_of(&sms, &piece)?.into());
    let queued = error::outcome(&sms.api, sms.api.send(request, SEND_TIMEOUT).await?)?;
    let receipt = queued["sid"].as_str().map(Receipt::new);
    receipt.ok_or_else(|| unrecognised("Twilio's answer names no message"))
}

fn form_of(sms: &Sms, piece: &Outbound) -> Result<String, SendError> {
    let content = content_of(piece.action())?;
    let sender = match piece.address().account() {
        Some(sid) if sid.starts_with("MG") && sid.len() == 34 => ("MessagingServiceSid", sid),
        Some(number) => ("From", number),
        None => {
            let problem = "the address has no account, which must be the number to send from";
            return Err(rejected(problem));
        }
    };
    let callback = sms.receipts_url().map(|url| ("StatusCallback", url));
    Ok(form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("To", piece.address().chat()), sender, content])
        .extend_pairs(callback)
        .finish())
}

/// The form field that carries `action`.
fn content_of(action: &Action) -> Result<(&'static str, &str), SendError> {
    match action {
        Action::Text(text) => Ok(("Body", text.plain())),
        Action::Attachment(file) => match (file.kind(), file.source()) {
            (MediaKind::Image, MediaSource::Url(url)) => Ok(("MediaUrl", url)),
            (_, MediaSource::Url(url)) => Ok(("Body", url)),
            _ => Err(unsupported("Twilio takes a file only by its public URL")),
        },
        Action::Buttons { .. } => Err(unsupported("SMS has no buttons")),
        Action::Batch(_) => Err(unsupported("Twilio takes one text to a request")),
        Action::Edit { .. } | Action::Typing | Action::Reaction { .. } | Action::Poll(_) => {
            Err(unsupported("SMS has no edits, typing, reactions or polls"))
        }
    }
}
