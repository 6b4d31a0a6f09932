//! An accepted message and its report, as a store keeps them.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    message::{Action, Address, Button, Error, Inbound, Intent, Outbound, Quote, SendError, Text},
    state::{format, message_format::AttachmentV1},
};

const WHAT: &str = "sent message";

/// What is known of one of the platform's message ids.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    /// It waits for its report.
    Accepted(Box<Sent>),
    Delivered,
    /// The report came first, and waits for the response to the send.
    Failed(Failure),
}

impl Status {
    pub(super) fn encode(&self) -> bytes::Bytes {
        format::encode(self).into()
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, Error> {
        format::decode(WHAT, bytes).map_err(Error::new)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Failure {
    pub(super) reason: String,
    pub(super) is_permanent: bool,
    #[serde(default)]
    pub(super) retry_after: Duration,
}

impl From<&SendError> for Failure {
    fn from(error: &SendError) -> Self {
        Self {
            reason: error.to_string(),
            is_permanent: error.is_permanent(),
            retry_after: error.retry_after().unwrap_or_default(),
        }
    }
}

/// A text or a file that the platform has accepted.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sent {
    channel: String,
    account: Option<String>,
    chat: String,
    thread: Option<String>,
    text: String,
    file: Option<AttachmentV1>,
    details: Details,
}

#[derive(Clone, Serialize, Deserialize)]
struct Details {
    /// Present if the text is markup.
    plain: Option<String>,
    reply_to: Option<Arc<str>>,
    /// Each one's label and payload.
    #[serde(default)]
    buttons: Vec<(String, Arc<str>)>,
    resends: usize,
}

impl Sent {
    /// `None` for the actions that are not worth sending late.
    pub(super) fn of(piece: &Outbound, resends: usize) -> Option<Self> {
        let (text, file, buttons) = match piece.action() {
            Action::Text(text) => (Some(text), None, &[][..]),
            Action::Buttons { text, buttons } => (Some(text), None, &buttons[..]),
            Action::Attachment(file) => (None, Some(file.into()), &[][..]),
            _ => return None,
        };
        let buttons = buttons.iter().cloned().map(|it| (it.label, it.payload));
        let address = piece.address();
        Some(Self {
            channel: address.channel().into(),
            account: address.account().map(Into::into),
            chat: address.chat().into(),
            thread: address.thread().map(Into::into),
            text: text.map_or("", Text::as_str).into(),
            file,
            details: Details {
                plain: text.and_then(|text| text.is_markup().then(|| text.plain().into())),
                reply_to: piece.reply_to().map(Into::into),
                buttons: buttons.collect(),
                resends,
            },
        })
    }

    pub(super) fn address(&self) -> Address {
        let chat = Address::new(&self.channel, &self.chat);
        let chat = self.account.iter().fold(chat, Address::with_account);
        self.thread.iter().fold(chat, Address::with_thread)
    }

    /// The form in which an inbox keeps it, and lists it as a dead letter. What an inbound message
    /// has no field for goes in its quote.
    pub(super) fn into_entry(self, id: &str, failure: &Failure) -> Inbound {
        let address = self.address();
        let rest = format::encode(&(self.details, failure));
        let entry = Inbound::new(address, "bot", self.text)
            .with_id(id)
            // Or else a reply that starts with `/stop` would be read as that command.
            .with_intent(Intent::Chat)
            .with_quote(Quote::new(None, String::from_utf8_lossy(&rest)));
        match self.file {
            Some(file) => entry.with_attachment(file.into()),
            None => entry,
        }
    }
}

/// An inbox's entry, read back.
pub(super) struct Failed {
    pub(super) piece: Outbound,
    pub(super) failure: Failure,
    /// How often it has been sent again.
    pub(super) resends: usize,
}

impl Failed {
    pub(super) fn read(entry: &Inbound) -> Result<Self, Error> {
        let rest = entry.quotes().first().map_or("", |quote| &quote.text);
        let (details, failure): (Details, _) =
            format::decode(WHAT, rest.as_bytes()).map_err(Error::new)?;
        let text = match details.plain {
            Some(plain) => Text::markup(entry.text(), plain),
            None => Text::new(entry.text()),
        };
        let button = |(label, payload): (String, Arc<str>)| Button::new(label, payload);
        let buttons = Vec::from_iter(details.buttons.into_iter().map(button));
        let action = match entry.attachments().first() {
            Some(file) => Action::Attachment(file.clone()),
            None if buttons.is_empty() => Action::Text(text),
            None => Action::Buttons { text, buttons },
        };
        let mut piece = Outbound::new(entry.address().clone(), action);
        if let Some(quoted) = details.reply_to {
            piece = piece.with_reply_to(quoted);
        }
        Ok(Self {
            piece,
            failure,
            resends: details.resends,
        })
    }
}
