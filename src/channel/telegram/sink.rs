use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Telegram,
    api::{Api, ApiError},
    buttons::keyboard,
    mentions,
};
use crate::{
    channel::{
        PlatformSink,
        api::{UPLOAD_TIMEOUT, media_type, multipart, rejected, unsupported},
    },
    message::{Action, Address, MediaKind, MediaSource, Outbound, Receipt, SendError, Text},
};

/// Starts the thread of a topic in a channel's direct messages, which a send names by another field
/// than a forum's.
pub(super) const DIRECT_TOPIC: &str = "direct-";

impl Telegram {
    /// The address that the receiver gives to the chat with these ids.
    pub(super) async fn address_of(
        &self,
        chat: &str,
        thread: Option<&str>,
    ) -> Result<Address, SendError> {
        const GENERAL_TOPIC: u64 = 1;
        let no_chat = |_| rejected("a Telegram chat is named by its number, which `/whoami` shows");
        let address = self.address(chat.parse::<i64>().map_err(no_chat)?);
        let Some(thread) = thread else {
            return Ok(address);
        };
        let direct = thread.strip_prefix(DIRECT_TOPIC);
        match (direct.unwrap_or(thread).parse::<u64>(), direct) {
            (Ok(topic), Some(_)) => Ok(address.with_thread(format!("{DIRECT_TOPIC}{topic}"))),
            // Its messages name no topic, and a send must not.
            (Ok(GENERAL_TOPIC), None) => Ok(address),
            (Ok(topic), None) => Ok(address.with_thread(topic.to_string())),
            (Err(_), _) => Err(rejected("a Telegram topic is named by its number")),
        }
    }

    /// Sends texts, buttons, edits, typing, reactions, files, stickers and polls.
    ///
    /// By default a text gets no [link preview](Self::with_link_previews), and its
    /// [mentions](Self::with_mentions) notify nobody.
    pub fn sink(&self) -> PlatformSink {
        let supports = |action: &Action| !matches!(action, Action::Batch(_));
        PlatformSink::from_fn(supports, Arc::new(self.clone()), send)
    }
}

async fn send(telegram: Arc<Telegram>, piece: Outbound) -> Result<Receipt, SendError> {
    let (method, mut body) = request_for(&piece, &telegram)?;
    if matches!(piece.action(), Action::Buttons { .. }) {
        telegram.ask_for_taps().await;
    }
    let mut result = call(&telegram.api, method, &body, piece.action()).await;
    if let Err(refusal) = &result
        && let Some(supergroup) = refusal.detail.migrate_to_chat_id
    {
        tracing::info!(chat = %piece.address(), supergroup, "the group has become a supergroup");
        body["chat_id"] = supergroup.into();
        result = call(&telegram.api, method, &body, piece.action()).await;
    }
    let id = match result {
        Err(refusal) if refusal.detail.says("message is not modified") => None,
        result => result?["message_id"].as_i64(),
    };
    Ok(id
        .map(|id| Receipt::new(id.to_string()))
        .unwrap_or_default())
}

/// The method and its fields, without the bytes of an upload.
fn request_for(piece: &Outbound, telegram: &Telegram) -> Result<(&'static str, Value), SendError> {
    let text_fields = |text| text_fields(text, piece.address().chat(), telegram);
    let thread = piece.address().thread();
    let direct_topic = thread.and_then(|thread| thread.strip_prefix(DIRECT_TOPIC));
    let (method, mut body) = match piece.action() {
        Action::Typing | Action::Poll(_) if direct_topic.is_some() => {
            return Err(unsupported(
                "a channel's direct messages have no typing or polls",
            ));
        }
        Action::Text(text) => ("sendMessage", text_fields(text)),
        Action::Buttons { text, buttons } => {
            let mut body = text_fields(text);
            body["reply_markup"] = keyboard(buttons)?;
            ("sendMessage", body)
        }
        Action::Edit { message_id, text } => {
            let mut body = text_fields(text);
            body["message_id"] = id(message_id);
            ("editMessageText", body)
        }
        Action::Typing => ("sendChatAction", json!({ "action": "typing" })),
        Action::Reaction { message_id, emoji } => {
            // Telegram's list of reactions has no variation selectors.
            let emoji = emoji.replace('\u{fe0f}', "");
            let reaction = json!([{ "type": "emoji", "emoji": emoji }]);
            let body = json!({ "message_id": id(message_id), "reaction": reaction });
            ("setMessageReaction", body)
        }
        Action::Poll(poll) => {
            let option = |text| json!({ "text": text });
            let options: Vec<_> = poll.options.iter().map(option).collect();
            let body = json!({ "question": poll.question, "options": options });
            ("sendPoll", body)
        }
        Action::Attachment(file) => {
            let (method, field) = method_for(file.kind());
            match file.source() {
                MediaSource::Url(reference) | MediaSource::Platform(reference) => {
                    (method, json!({ field: reference }))
                }
                MediaSource::Bytes(_) => (method, json!({})),
            }
        }
        Action::Batch(_) => return Err(unsupported("Telegram takes one text to a request")),
    };
    body["chat_id"] = id(piece.address().chat());
    if method.starts_with("send") {
        if let Some(topic) = direct_topic {
            body["direct_messages_topic_id"] = id(topic);
        } else if let Some(topic) = thread {
            body["message_thread_id"] = id(topic);
        }
        if let Some(quoted) = piece.reply_to().filter(|_| method != "sendChatAction") {
            body["reply_parameters"] =
                json!({ "message_id": id(quoted), "allow_sending_without_reply": true });
        }
    }
    Ok((method, body))
}

/// Sends `body` as JSON, or as a form if `action` has bytes to upload.
async fn call(api: &Api, method: &str, body: &Value, action: &Action) -> Result<Value, ApiError> {
    if let Action::Attachment(file) = action
        && let MediaSource::Bytes(data) = file.source()
    {
        let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let fields = body.as_object().into_iter().flatten();
        let fields: Vec<_> = fields.map(|(name, value)| (&**name, text(value))).collect();
        let (_, field) = method_for(file.kind());
        let name = file.name().unwrap_or(field);
        let (content_type, body) = multipart(&fields, field, name, media_type(file), data);
        return api.post(method, &content_type, body, UPLOAD_TIMEOUT).await;
    }
    api.call(method, body).await
}

fn text_fields(text: &Text, chat: &str, telegram: &Telegram) -> Value {
    let is_direct = chat.parse::<u64>().is_ok();
    let mut fields = if is_direct || telegram.mentions {
        json!({ "text": text.as_str() })
    } else {
        let own_name = telegram.api.username.get().map(|name| &**name);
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
