use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Telegram,
    api::{Api, ApiError},
    mentions,
};
use crate::{
    channel::{
        PlatformSink,
        api::{Multipart, UPLOAD_TIMEOUT, media_type, unsupported},
    },
    message::{Action, Attachment, MediaKind, MediaSource, Outbound, Receipt, SendError, Text},
};

impl Telegram {
    /// Sends texts, edits, typing, reactions, files, stickers and polls.
    ///
    /// By default a text gets no [link preview](Self::with_link_previews), and its
    /// [mentions](Self::with_mentions) notify nobody.
    pub fn sink(&self) -> PlatformSink {
        let supports = |action: &Action| !matches!(action, Action::Batch(_));
        PlatformSink::from_fn(supports, Arc::new(self.clone()), send)
    }
}

async fn send(telegram: Arc<Telegram>, piece: Outbound) -> Result<Receipt, SendError> {
    let mut call = Call::of(&piece, &telegram)?;
    let mut result = call.make(&telegram.api).await;
    if let Err(refusal) = &result
        && let Some(supergroup) = refusal.detail.migrate_to_chat_id
    {
        tracing::info!(chat = %piece.address(), supergroup, "the group has become a supergroup");
        call.body["chat_id"] = supergroup.into();
        result = call.make(&telegram.api).await;
    }
    match result {
        Ok(sent) => Ok(sent["message_id"]
            .as_i64()
            .map(|id| Receipt::new(id.to_string()))
            .unwrap_or_default()),
        Err(refusal)
            if refusal
                .detail
                .description
                .contains("message is not modified") =>
        {
            Ok(Receipt::default())
        }
        Err(refusal) => Err(refusal.error),
    }
}

struct Call<'a> {
    method: &'static str,
    body: Value,
    /// The field, the file and its bytes.
    upload: Option<(&'static str, &'a Attachment, &'a [u8])>,
}

impl<'a> Call<'a> {
    fn of(piece: &'a Outbound, telegram: &Telegram) -> Result<Self, SendError> {
        let text_fields = |text| text_fields(text, piece.address().chat(), telegram);
        let mut upload = None;
        let (method, mut body) = match piece.action() {
            Action::Text(text) => ("sendMessage", text_fields(text)),
            Action::Edit { message_id, text } => {
                let mut body = text_fields(text);
                body["message_id"] = id(message_id);
                ("editMessageText", body)
            }
            Action::Typing => ("sendChatAction", json!({ "action": "typing" })),
            Action::Reaction { message_id, emoji } => {
                let reaction = json!([{ "type": "emoji", "emoji": emoji }]);
                (
                    "setMessageReaction",
                    json!({ "message_id": id(message_id), "reaction": reaction }),
                )
            }
            Action::Poll(poll) => {
                let options: Vec<_> = poll
                    .options
                    .iter()
                    .map(|text| json!({ "text": text }))
                    .collect();
                (
                    "sendPoll",
                    json!({ "question": poll.question, "options": options }),
                )
            }
            Action::Attachment(file) => {
                let (method, field) = method_for(file.kind());
                match file.source() {
                    MediaSource::Url(reference) | MediaSource::Platform(reference) => {
                        (method, json!({ field: reference }))
                    }
                    MediaSource::Bytes(data) => {
                        upload = Some((field, file, &data[..]));
                        (method, json!({}))
                    }
                }
            }
            Action::Batch(_) => return Err(unsupported("Telegram takes one text to a request")),
        };
        body["chat_id"] = id(piece.address().chat());
        if method.starts_with("send") {
            if let Some(topic) = piece.address().thread() {
                body["message_thread_id"] = id(topic);
            }
            if let Some(quoted) = piece
                .reply_to()
                .filter(|_| *piece.action() != Action::Typing)
            {
                body["reply_parameters"] =
                    json!({ "message_id": id(quoted), "allow_sending_without_reply": true });
            }
        }
        Ok(Self {
            method,
            body,
            upload,
        })
    }

    async fn make(&self, api: &Api) -> Result<Value, ApiError> {
        let Some((field, file, data)) = self.upload else {
            return api.call(self.method, &self.body).await;
        };
        let mut form = Multipart::default();
        for (name, value) in self.body.as_object().into_iter().flatten() {
            form.text(
                name,
                &value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned),
            );
        }
        form.file(field, file.name().unwrap_or(field), media_type(file), data);
        let (content_type, body) = form.finish();
        api.post(self.method, &content_type, body, UPLOAD_TIMEOUT)
            .await
    }
}

fn text_fields(text: &Text, chat: &str, telegram: &Telegram) -> Value {
    let is_direct = chat.parse::<u64>().is_ok();
    let mut fields = if is_direct || telegram.mentions {
        json!({ "text": text.as_str() })
    } else {
        let own_name = telegram.identity.known_username().map(|name| &**name);
        json!({ "text": mentions::disarm(text, own_name) })
    };
    if !telegram.link_previews {
        fields["link_preview_options"] = json!({ "is_disabled": true });
    }
    if text.is_markup() {
        fields["parse_mode"] = "HTML".into();
    }
    fields
}

fn method_for(kind: MediaKind) -> (&'static str, &'static str) {
    match kind {
        MediaKind::Image => ("sendPhoto", "photo"),
        MediaKind::Sticker => ("sendSticker", "sticker"),
        MediaKind::Audio => ("sendAudio", "audio"),
        MediaKind::Video => ("sendVideo", "video"),
        MediaKind::File => ("sendDocument", "document"),
    }
}

/// Ids are numbers, but a public chat may also be named `@channel`.
fn id(text: &str) -> Value {
    text.parse::<i64>().map_or_else(|_| text.into(), Into::into)
}
