use std::sync::Arc;

use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{
    Discord,
    api::{Api, ApiError},
    buttons::components,
    json::is_id,
};
use crate::{
    channel::{
        PlatformSink,
        api::{UPLOAD_TIMEOUT, media_type, multipart, rejected, unrecognised, unsupported},
    },
    message::{
        Action, Address, Attachment, MediaKind, MediaSource, Outbound, Poll, Receipt, SendError,
        Text,
    },
};

const POLL_HOURS: u32 = 24;
/// The message flag that turns link previews off.
const SUPPRESS_EMBEDS: u32 = 1 << 2;
/// The code for a reply in a channel whose history the bot may not read.
const CANNOT_QUOTE: u64 = 160_002;

impl Discord {
    /// The address that the receiver gives to the chat with these ids.
    pub(super) async fn address_of(
        &self,
        chat: &str,
        thread: Option<&str>,
    ) -> Result<Address, SendError> {
        // A thread is a channel of its own.
        match thread.unwrap_or(chat) {
            channel if is_id(channel) => Ok(self.address(channel)),
            _ => Err(rejected(
                "a Discord chat is named by the number of its channel",
            )),
        }
    }

    /// Sends texts, buttons, edits, typing, reactions, files, stickers and polls.
    ///
    /// No mention in a message notifies anybody, and by default a text gets no
    /// [link preview](Self::with_link_previews). Each post carries a nonce made from its
    /// [idempotency key](Outbound::idempotency_key), so Discord posts a prompt repeat only once.
    ///
    /// The first text of the reply to a [slash command](Self::with_menus) becomes that command's response.
    pub fn sink(&self) -> PlatformSink {
        let supports = |action: &Action| !matches!(action, Action::Batch(_));
        PlatformSink::from_fn(supports, Arc::new(self.clone()), send)
    }
}

async fn send(discord: Arc<Discord>, piece: Outbound) -> Result<Receipt, SendError> {
    let (api, address) = (&discord.api, piece.address());
    let channel = id("channel", address.thread().unwrap_or(address.chat()))?;
    let under_channel = |path: &str| format!("/channels/{channel}/{path}");
    let text_fields = |text: &Text| match discord.link_previews {
        true => json!({ "content": text.as_str() }),
        false => json!({ "content": text.as_str(), "flags": SUPPRESS_EMBEDS }),
    };
    let messages = under_channel("messages");
    let respond = |body| discord.responses.respond(piece.idempotency_key(), body);
    let sent = match piece.action() {
        Action::Text(text) | Action::Buttons { text, .. } => {
            let mut body = text_fields(text);
            if let Action::Buttons { buttons, .. } = piece.action() {
                body["components"] = components(buttons)?;
            }
            match respond(without_mentions(body.clone())).await {
                Some(sent) => sent,
                None => post(api, &messages, &piece, body).await,
            }
        }
        Action::Poll(poll) => post(api, &messages, &piece, poll_fields(poll)).await,
        Action::Attachment(file) => post(api, &messages, &piece, file_fields(file)?).await,
        Action::Edit { message_id, text } => {
            let path = format!("{messages}/{}", id("message", message_id)?);
            let body = without_mentions(text_fields(text));
            match respond(body.clone()).await {
                Some(sent) => sent,
                None => api.call(Method::PATCH, &path, Some(&body)).await,
            }
        }
        Action::Typing => api.call(Method::POST, &under_channel("typing"), None).await,
        Action::Reaction { message_id, emoji } => {
            let message = id("message", message_id)?;
            let emoji = utf8_percent_encode(emoji, NON_ALPHANUMERIC);
            let path = format!("{messages}/{message}/reactions/{emoji}/@me");
            api.call(Method::PUT, &path, None).await
        }
        Action::Batch(_) => return Err(unsupported("Discord takes one text to a request")),
    }?;
    match (sent["id"].as_str(), piece.action()) {
        (Some(id), _) => Ok(Receipt::new(id)),
        (None, Action::Typing) => Ok(Receipt::default()),
        // Its success is a 204.
        (None, Action::Reaction { .. }) if sent.is_null() => Ok(Receipt::default()),
        (None, _) => Err(unrecognised("Discord's answer names no message")),
    }
}

/// Posts a new message, without its quote if the bot may not quote.
async fn post(api: &Api, path: &str, piece: &Outbound, body: Value) -> Result<Value, ApiError> {
    let mut body = without_mentions(body);
    // A nonce has room for 25 characters.
    body["nonce"] = format!("{:024x}", piece.idempotency_key().as_u128() >> 32).into();
    body["enforce_nonce"] = true.into();
    if let Some(quoted) = piece.reply_to().filter(|quoted| is_id(quoted)) {
        let mut quoting = body.clone();
        quoting["message_reference"] = json!({ "message_id": quoted, "fail_if_not_exists": false });
        match submit(api, path, &quoting, piece.action()).await {
            Err(refusal) if refusal.detail == Some(CANNOT_QUOTE) => {}
            result => return result,
        }
    }
    submit(api, path, &body, piece.action()).await
}

/// Sends `body` as JSON, or in a form if `action` has bytes to upload.
async fn submit(api: &Api, path: &str, body: &Value, action: &Action) -> Result<Value, ApiError> {
    if let Action::Attachment(file) = action
        && let MediaSource::Bytes(data) = file.source()
    {
        let (fields, name) = ([("payload_json", body.to_string())], file.name_or_default());
        let (content_type, form) = multipart(&fields, "files[0]", &name, media_type(file), data);
        let form = Some((content_type.as_str(), form));
        return api.request(Method::POST, path, form, UPLOAD_TIMEOUT).await;
    }
    api.call(Method::POST, path, Some(body)).await
}

fn file_fields(file: &Attachment) -> Result<Value, SendError> {
    Ok(match file.source() {
        MediaSource::Bytes(_) => {
            json!({ "attachments": [{ "id": "0", "filename": file.name_or_default() }] })
        }
        MediaSource::Platform(sticker) if file.kind() == MediaKind::Sticker => {
            json!({ "sticker_ids": [id("sticker", sticker)?] })
        }
        MediaSource::Url(url) | MediaSource::Platform(url) => match file.kind() {
            MediaKind::Image | MediaKind::Sticker => {
                json!({ "embeds": [{ "image": { "url": url } }] })
            }
            _ => json!({ "content": url }),
        },
    })
}

fn without_mentions(mut body: Value) -> Value {
    body["allowed_mentions"] = json!({ "parse": [] });
    body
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
