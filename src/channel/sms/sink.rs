use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use http::{Method, header};
use tower::{Layer, Service, service_fn};

use super::{Sms, error};
use crate::{
    channel::{
        SendFuture,
        api::{SEND_TIMEOUT, unsupported},
        resend::Resend,
    },
    message::{Action, MediaKind, MediaSource, Outbound, Receipt, SendError, SendErrorKind},
};

/// Sends texts through Twilio. An image at a URL goes as an MMS, and any other file as its link.
#[derive(Clone, Debug)]
pub struct SmsSink(pub(super) Resend);

impl SmsSink {
    pub(super) fn new(sms: &Sms) -> Self {
        let resend = match sms.receipts_url() {
            Some(_) => sms.resend.clone(),
            // No report will come, so no text is kept for one.
            None => sms.resend.clone().with_keep(Duration::ZERO),
        };
        let sms = Arc::new(sms.clone());
        Self(resend.layer(service_fn(move |piece| send(sms.clone(), piece))))
    }

    /// Whether it can send `action`.
    pub fn supports(&self, action: &Action) -> bool {
        content_of(action).is_ok()
    }
}

impl Service<Outbound> for SmsSink {
    type Response = Receipt;
    type Error = SendError;
    type Future = SendFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, piece: Outbound) -> SendFuture {
        SendFuture::new(self.0.call(piece))
    }
}

async fn send(sms: Arc<Sms>, piece: Outbound) -> Result<Receipt, SendError> {
    let request = sms
        .api
        .request(Method::POST, &sms.path("/Messages.json"))
        .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
        .body(form_of(&sms, &piece)?.into());
    let queued = error::outcome(&sms.api, sms.api.send(request, SEND_TIMEOUT).await?)?;
    Ok(queued["sid"].as_str().map(Receipt::new).unwrap_or_default())
}

fn form_of(sms: &Sms, piece: &Outbound) -> Result<String, SendError> {
    let content = content_of(piece.action())?;
    let sender = match piece.address().account() {
        Some(sid) if sid.starts_with("MG") && sid.len() == 34 => ("MessagingServiceSid", sid),
        Some(number) => ("From", number),
        None => {
            return Err(SendError::new(
                SendErrorKind::Rejected,
                "the address has no account, which must be the number to send from",
            ));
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
        Action::Batch(_) => Err(unsupported("Twilio takes one text to a request")),
        Action::Edit { .. } | Action::Typing | Action::Reaction { .. } | Action::Poll(_) => {
            Err(unsupported("SMS has no edits, typing, reactions or polls"))
        }
    }
}
