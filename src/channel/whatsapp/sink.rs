use std::sync::Arc;

use http::{Method, header};
use serde_json::{Value, json};
use tower::{Layer, service_fn};

use super::{
    WhatsApp, buttons, error,
    people::{is_group, is_phone_number, is_user_id},
};
use crate::{
    channel::{
        PlatformSink,
        api::{UPLOAD_TIMEOUT, media_type, multipart, rejected, unrecognised, unsupported},
        inbound::describe,
        resend::Resend,
        rest::RestResponse,
    },
    message::{
        Action, Address, Attachment, Error, MediaKind, MediaSource, Outbound, Receipt, SendError,
        SendErrorKind, Sender,
    },
};

impl WhatsApp {
    /// The address that the receiver gives to the chat with these ids.
    pub(super) async fn address_of(
        &self,
        chat: &str,
        thread: Option<&str>,
    ) -> Result<Address, SendError> {
        let (_, person) = self.look_up(chat, thread).await?;
        Ok(self.address(person.id()))
    }

    /// An address for each of the person's ids, the given one last. Until Meta gave the two together,
    /// each had a chat of its own.
    pub(super) async fn addresses_of(&self, given: &Address) -> Result<Vec<Address>, SendError> {
        let (id, person) = self.look_up(given.chat(), given.thread()).await?;
        let ids = [person.id()].into_iter().chain(person.other_id());
        let ids = ids.filter(|it| *it != id).chain([&*id]);
        Ok(ids.map(|id| self.address(id)).collect())
    }

    /// The id as Meta writes it, and its person, who may go by their other id.
    async fn look_up(
        &self,
        chat: &str,
        thread: Option<&str>,
    ) -> Result<(String, Sender), SendError> {
        if thread.is_some() {
            return Err(rejected("WhatsApp has no threads"));
        }
        let mut id = chat.to_owned();
        if is_phone_number(chat) {
            id.retain(|it| it.is_ascii_digit());
            // Meta would put the business's own country code before it.
            if id.is_empty() || id.starts_with('0') {
                return Err(rejected("a WhatsApp number starts with its country code"));
            }
        }
        let person = self.people.find(&id).await.map_err(|error| {
            SendError::new(SendErrorKind::Connect, "could not look the person up")
                .with_source(error)
        })?;
        Ok((id, person))
    }

    /// Sends texts, buttons, typing, reactions, files and stickers.
    ///
    /// More than three buttons are a list. A group can have neither, and gets the labels as text.
    ///
    /// Typing names an inbound message, and marks it read: the one that the request
    /// [quotes](Outbound::with_reply_to), or else the chat's latest at this [`WhatsApp`]'s webhook.
    /// Without either, it sends nothing.
    pub fn sink(&self) -> PlatformSink {
        let supports = |action: &Action| {
            !matches!(
                action,
                Action::Batch(_) | Action::Edit { .. } | Action::Poll(_)
            )
        };
        PlatformSink::new(supports, self.resending_sink())
    }

    pub(super) fn resending_sink(&self) -> Resend {
        let shared = Arc::new(self.clone());
        self.resend.layer(service_fn(move |piece: Outbound| {
            let whatsapp = shared.clone();
            async move { whatsapp.deliver(&piece).await }
        }))
    }

    async fn deliver(&self, piece: &Outbound) -> Result<Receipt, SendError> {
        let sent = match piece.action() {
            Action::Typing => return self.perform(piece).await.map(|_| Receipt::default()),
            _ => self
                .throttle
                .watch(piece.address().chat(), self.perform(piece)),
        };
        let sent = sent.await?;
        let id = sent["messages"][0]["id"].as_str();
        let id = id.ok_or_else(|| unrecognised("WhatsApp's answer names no message"))?;
        if let Err(error) = self.remember(piece, id).await {
            let error = format_args!("{error:#}");
            tracing::warn!(error, "the ids of a WhatsApp user could not be stored");
        }
        Ok(Receipt::new(id))
    }

    /// Keeps a message for quotes, and its recipient's ids.
    async fn remember(&self, piece: &Outbound, id: &str) -> Result<(), Error> {
        let recipient = self.people.recall(piece.address().chat()).await?;
        let chat = self.address(recipient.id());
        match piece.action() {
            Action::Text(text) | Action::Buttons { text, .. } => {
                self.quotes.sent(&chat, id, text.as_str(), &[]).await
            }
            Action::Attachment(file) => {
                let url = match file.source() {
                    MediaSource::Url(url) => Some(url.clone()),
                    _ => None,
                };
                let what = format!("Attached {}", file.kind());
                let text = describe(&what, [file.name().map(str::to_owned), url]);
                let is_with_meta = matches!(file.source(), MediaSource::Platform(_));
                let files = Vec::from_iter(is_with_meta.then(|| file.clone()));
                self.quotes.sent(&chat, id, &text, &files).await;
            }
            _ => {}
        }
        self.people.keep(&recipient).await
    }

    async fn perform(&self, piece: &Outbound) -> Result<Value, SendError> {
        let chat = piece.address().chat();
        let (recipient_type, field) = recipient_of(chat);
        let text_of = |body: &str| match self.link_previews {
            true => json!({ "body": body, "preview_url": true }),
            false => json!({ "body": body }),
        };
        let (kind, content) = match piece.action() {
            Action::Text(text) => ("text", text_of(text.as_str())),
            Action::Buttons { text, buttons } if is_group(chat) => {
                ("text", text_of(&buttons::as_text(text.as_str(), buttons)?))
            }
            Action::Buttons { text, buttons } => (
                "interactive",
                buttons::interactive(text.as_str(), buttons, piece.turn())?,
            ),
            Action::Reaction { message_id, emoji } => (
                "reaction",
                json!({ "message_id": message_id, "emoji": emoji }),
            ),
            Action::Attachment(file) => (type_of(file.kind()), self.media(file).await?),
            Action::Typing => return self.show_typing(piece).await,
            Action::Batch(_) => return Err(unsupported("WhatsApp takes one text to a request")),
            Action::Edit { .. } | Action::Poll(_) => {
                return Err(unsupported("WhatsApp's Cloud API has no edits or polls"));
            }
        };
        let body = json!({
            "messaging_product": "whatsapp",
            "recipient_type": recipient_type,
            field: chat,
            "type": kind,
            kind: content,
        });
        if let Some(quoted) = piece.reply_to().filter(|_| kind != "reaction") {
            let mut quoting = body.clone();
            quoting["context"] = json!({ "message_id": quoted });
            let answer = self.send(&quoting).await?;
            if !error::is_bad_parameter(&answer) {
                return error::outcome(&self.api, answer);
            }
        }
        error::outcome(&self.api, self.send(&body).await?)
    }

    async fn send(&self, body: &Value) -> Result<RestResponse, SendError> {
        let head = self.api.request(Method::POST, &self.path("/messages"));
        self.api.send_json(head, body).await
    }

    async fn show_typing(&self, piece: &Outbound) -> Result<Value, SendError> {
        let latest = || self.latest_messages.get(piece.address().chat().to_owned());
        let Some(message_id) = piece.reply_to().map(str::to_owned).or_else(latest) else {
            return Ok(Value::Null);
        };
        let body = json!({
            "messaging_product": "whatsapp",
            "status": "read",
            "message_id": message_id,
            "typing_indicator": { "type": "text" },
        });
        error::outcome(&self.api, self.send(&body).await?)
    }

    async fn media(&self, file: &Attachment) -> Result<Value, SendError> {
        let mut media = match file.source() {
            MediaSource::Url(url) => json!({ "link": url }),
            MediaSource::Platform(id) => json!({ "id": id }),
            MediaSource::Bytes(data) => {
                // However an upload ends, it shows nothing in the chat.
                let id = self.upload(file, data).await;
                json!({ "id": id.map_err(|error| error.with_outcome_unknown(false))? })
            }
        };
        if let (MediaKind::File, Some(name)) = (file.kind(), file.name()) {
            media["filename"] = name.into();
        }
        Ok(media)
    }

    async fn upload(&self, file: &Attachment, data: &[u8]) -> Result<String, SendError> {
        let media_type = media_type(file);
        let fields = [("messaging_product", "whatsapp"), ("type", media_type)];
        let name = file.name().unwrap_or("file");
        let (content_type, body) = multipart(&fields, "file", name, media_type, data);
        let request = self
            .api
            .request(Method::POST, &self.path("/media"))
            .header(header::CONTENT_TYPE, content_type)
            .body(body);
        let stored = error::outcome(&self.api, self.api.send(request, UPLOAD_TIMEOUT).await?)?;
        let no_id = || unrecognised("WhatsApp gave no id for an upload");
        stored["id"].as_str().map(str::to_owned).ok_or_else(no_id)
    }
}

/// The recipient's type, and the field that names it.
fn recipient_of(chat: &str) -> (&'static str, &'static str) {
    match chat {
        _ if is_group(chat) => ("group", "to"),
        _ if is_user_id(chat) => ("individual", "recipient"),
        _ => ("individual", "to"),
    }
}

fn type_of(kind: MediaKind) -> &'static str {
    match kind {
        MediaKind::Image => "image",
        MediaKind::Audio => "audio",
        MediaKind::Video => "video",
        MediaKind::Sticker => "sticker",
        MediaKind::File => "document",
    }
}
