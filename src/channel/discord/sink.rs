use std::sync::Arc;

use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{
    Discord,
    api::{Api, ApiError, is_id},
};
use crate::{
    channel::{
        PlatformSink,
        api::{UPLOAD_TIMEOUT, media_type, multipart, rejected, unsupported},
    },
    message::{
        Action, Attachment, MediaKind, MediaSource, Outbound, Poll, Receipt, SendError, Text,
    },
};

const POLL_HOURS: u32 = 24;
/// The message flag that turns link previews off.
const SUPPRESS_EMBEDS: u32 = 1 << 2;
/// The code for a reply in a channel whose history the bot may not read.
const CANNOT_QUOTE: u64 = 160_002;

impl Discord {
    /// Sends texts, edits, typing, reactions, files, stickers and polls.
    ///
    /// No mention in a message notifies anybody, and by default a text gets no
    /// [link preview](Self::with_link_previews). Each post carries a nonce made from its
    /// [idempotency key](Outbound::idempotency_key), so Discord posts a prompt repeat only once.
    pub fn sink(&self) -> PlatformSink {
        let supports = |action: &Action| !matches!(action, Action::Batch(_));
        PlatformSink::from_fn(supports, Arc::new(self.clone()), send)
    }
}

async fn send(discord: Arc<Discord>, piece: Outbound) -> Result<Receipt, SendError> {
    let mut call = Call::of(&piece, discord.link_previews)?;
    let sent = match call.make(&discord.api).await {
        Err(refusal) if refusal.detail == Some(CANNOT_QUOTE) && call.remove_quote() => {
            call.make(&discord.api).await
        }
        result => result,
    }?;
    Ok(sent["id"].as_str().map(Receipt::new).unwrap_or_default())
}

struct Call<'a> {
    method: Method,
    path: String,
    body: Option<Value>,
    upload: Option<(&'a Attachment, &'a [u8])>,
}

impl<'a> Call<'a> {
    fn of(piece: &'a Outbound, link_previews: bool) -> Result<Self, SendError> {
        let address = piece.address();
        let channel = id("channel", address.thread().unwrap_or(address.chat()))?;
        let call = |method, path: &str, body| Self {
            method,
            path: format!("/channels/{channel}/{path}"),
            body,
            upload: None,
        };
        let post = |fields| call(Method::POST, "messages", Some(new_message(piece, fields)));
        let text_fields = |text: &Text| match link_previews {
            true => json!({ "content": text.as_str() }),
            false => json!({ "content": text.as_str(), "flags": SUPPRESS_EMBEDS }),
        };
        Ok(match piece.action() {
            Action::Text(text) => post(text_fields(text)),
            Action::Poll(poll) => post(poll_fields(poll)),
            Action::Attachment(file) => match file.source() {
                MediaSource::Bytes(data) => Self {
                    upload: Some((file, data)),
                    ..post(
                        json!({ "attachments": [{ "id": "0", "filename": file.name_or_default() }] }),
                    )
                },
                MediaSource::Platform(sticker) if file.kind() == MediaKind::Sticker => {
                    post(json!({ "sticker_ids": [id("sticker", sticker)?] }))
                }
                MediaSource::Url(url) | MediaSource::Platform(url) => match file.kind() {
                    MediaKind::Image | MediaKind::Sticker => {
                        post(json!({ "embeds": [{ "image": { "url": url } }] }))
                    }
                    _ => post(json!({ "content": url })),
                },
            },
            Action::Edit { message_id, text } => {
                let path = format!("messages/{}", id("message", message_id)?);
                let mut body = text_fields(text);
                body["allowed_mentions"] = nobody();
                call(Method::PATCH, &path, Some(body))
            }
            Action::Typing => call(Method::POST, "typing", None),
            Action::Reaction { message_id, emoji } => {
                let message = id("message", message_id)?;
                let emoji = utf8_percent_encode(emoji, NON_ALPHANUMERIC);
                let path = format!("messages/{message}/reactions/{emoji}/@me");
                call(Method::PUT, &path, None)
            }
            Action::Batch(_) => return Err(unsupported("Discord takes one text to a request")),
        })
    }

    /// Returns whether the message had a quote.
    fn remove_quote(&mut self) -> bool {
        let fields = self.body.as_mut().and_then(Value::as_object_mut);
        fields.is_some_and(|fields| fields.remove("message_reference").is_some())
    }

    async fn make(&self, api: &Api) -> Result<Value, ApiError> {
        let method = self.method.clone();
        let (Some((file, data)), Some(fields)) = (self.upload, &self.body) else {
            return api.call(method, &self.path, self.body.as_ref()).await;
        };
        let (fields, name) = (
            [("payload_json", fields.to_string())],
            file.name_or_default(),
        );
        let (content_type, body) = multipart(&fields, "files[0]", &name, media_type(file), data);
        let body = Some((content_type.as_str(), body));
        api.request(method, &self.path, body, UPLOAD_TIMEOUT).await
    }
}

fn new_message(piece: &Outbound, mut fields: Value) -> Value {
    fields["allowed_mentions"] = nobody();
    // A nonce has room for 25 characters.
    fields["nonce"] = format!("{:024x}", piece.idempotency_key().as_u128() >> 32).into();
    fields["enforce_nonce"] = true.into();
    if let Some(quoted) = piece.reply_to().filter(|quoted| is_id(quoted)) {
        fields["message_reference"] = json!({ "message_id": quoted, "fail_if_not_exists": false });
    }
    fields
}

fn nobody() -> Value {
    json!({ "parse": [] })
}

fn poll_fields(poll: &Poll) -> Value {
    let answer = |text| json!({ "poll_media": { "text": text } });
    let answers: Vec<_> = poll.options.iter().map(answer).collect();
    let question = json!({ "text": poll.question });
    json!({ "poll": { "question": question, "answers": answers, "duration": POLL_HOURS } })
}

/// Ids become part of a path, where anything but digits could name another resource.
fn id<'a>(of: &str, text: &'a str) -> Result<&'a str, SendError> {
    let malformed = || rejected(format!("the id of a Discord {of} must be a number"));
    is_id(text).then_some(text).ok_or_else(malformed)
}
