use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};

use super::{
    Line, api,
    buttons::templates,
    routes::{ReplyToken, Route},
};
use crate::{
    channel::{
        PlatformSink,
        api::{rejected, unsupported},
        inbound::describe,
    },
    message::{
        Action, Address, Attachment, MediaKind, MediaSource, Outbound, Receipt, SendError,
        SendErrorKind,
    },
};

/// Outlasts the gap between two typing signs. The bot's next message ends it.
const LOADING_SECONDS: u32 = 10;

impl Line {
    /// The address that the receiver gives to the chat with these ids.
    pub(super) async fn address_of(
        &self,
        chat: &str,
        thread: Option<&str>,
    ) -> Result<Address, SendError> {
        if thread.is_some() {
            return Err(rejected("LINE has no threads"));
        }
        if !chat.starts_with(['U', 'C', 'R']) {
            return Err(rejected(
                "a LINE chat is named by the id of a user, a group or a room, which starts with U, C or R",
            ));
        }
        if self.bot_id.get().is_none() {
            self.identify().await?;
        }
        Ok(self.address(chat))
    }

    /// Sends texts, buttons, images, stickers and, in a direct chat, the loading indicator.
    ///
    /// An image must be at an `https` URL; any other file at a URL is sent as a link. A sticker is
    /// [`MediaSource::Platform`] with `"<package id>/<sticker id>"`.
    pub fn sink(&self) -> PlatformSink {
        let supports = |action: &Action| {
            matches!(action, Action::Typing | Action::Buttons { .. })
                || messages_of(action, false).is_ok()
        };
        PlatformSink::from_fn(supports, Arc::new(self.clone()), Self::send)
    }

    async fn send(self: Arc<Self>, piece: Outbound) -> Result<Receipt, SendError> {
        let chat = piece.address().chat();
        match piece.action() {
            Action::Typing => self.show_loading(chat).await,
            action => {
                self.post(&piece, messages_of(action, is_group(chat))?)
                    .await
            }
        }
    }

    async fn show_loading(&self, chat: &str) -> Result<Receipt, SendError> {
        if is_group(chat) {
            return Err(unsupported("LINE shows no loading indicator in a group"));
        }
        let head = self.api.request(Method::POST, "/v2/bot/chat/loading/start");
        let body = json!({ "chatId": chat, "loadingSeconds": LOADING_SECONDS });
        let answer = self.api.send_json(head, &body).await?;
        // The indicator has a rate of its own, so its 429 holds back no message.
        api::outcome(&self.api, answer).map_err(|error| error.with_bot_wide(false))?;
        Ok(Receipt::default())
    }

    async fn post(&self, piece: &Outbound, messages: Vec<Value>) -> Result<Receipt, SendError> {
        let sent = match self.quoting(piece, &messages) {
            Some(quoting) => match self.deliver(piece, &quoting).await {
                Err(error) if is_about_quote(&error) => self.deliver(piece, &messages).await,
                result => result,
            },
            None => self.deliver(piece, &messages).await,
        }?;
        self.routes.settle(piece);

        let sent = sent["sentMessages"].as_array().into_iter().flatten();
        let ids = Vec::from_iter(sent.filter_map(|message| message["id"].as_str()));
        let chat = match piece.address().account() {
            Some(_) => piece.address().clone(),
            None => self.address(piece.address().chat()),
        };
        for (id, message) in ids.iter().zip(&messages) {
            self.quotes.sent(&chat, id, &words_of(message), &[]).await;
        }
        Ok(ids.first().copied().map(Receipt::new).unwrap_or_default())
    }

    /// `messages` with the first one quoting what `piece` replies to, if it can.
    fn quoting(&self, piece: &Outbound, messages: &[Value]) -> Option<Vec<Value>> {
        let token = self.quote_tokens.get(piece.reply_to()?.to_owned())?;
        let mut messages = messages.to_vec();
        let first = messages
            .first_mut()
            .filter(|first| first["type"] != "image")?;
        first["quoteToken"] = token.into();
        Some(messages)
    }

    async fn deliver(&self, piece: &Outbound, messages: &[Value]) -> Result<Value, SendError> {
        if let Route::Reply { token, unanswered } = self.routes.choose(piece)
            && let Some(sent) = self.reply(piece, messages, token, unanswered).await?
        {
            return Ok(sent);
        }
        self.routes.keep(piece, Route::Push);
        let head = self
            .api
            .request(Method::POST, "/v2/bot/message/push")
            .header("x-line-retry-key", piece.idempotency_key().to_string());
        let body = json!({ "to": piece.address().chat(), "messages": messages });
        let answer = self.api.send_json(head, &body).await?;
        if api::is_repeat(&answer) {
            return Ok(answer.body);
        }
        if api::is_out_of_pushes(&answer)
            && let Some(token) = self.routes.take_late_token(piece.address().chat())
            && let Some(sent) = self.reply(piece, messages, token, false).await?
        {
            return Ok(sent);
        }
        api::sent(&self.api, answer)
    }

    /// `None` if the token is no good, and the messages still have to be sent.
    async fn reply(
        &self,
        piece: &Outbound,
        messages: &[Value],
        token: ReplyToken,
        was_unanswered: bool,
    ) -> Result<Option<Value>, SendError> {
        let keep = |unanswered| {
            let token = token.clone();
            self.routes.keep(piece, Route::Reply { token, unanswered });
        };
        // Before the request, since this future may be dropped while it waits.
        keep(true);
        let head = self.api.request(Method::POST, "/v2/bot/message/reply");
        let body = json!({ "replyToken": token.value, "messages": messages });
        let result = self.api.send_json(head, &body).await;
        keep(was_unanswered || result.as_ref().is_err_and(SendError::is_outcome_unknown));

        let answer = result?;
        if !api::refuses_reply_token(&answer) {
            return api::sent(&self.api, answer).map(Some);
        }
        // The token is fresh and nobody else has it, so the attempt without an answer used it.
        let has_arrived = was_unanswered && !token.is_redelivered;
        tracing::debug!(has_arrived, "LINE refused a reply token");
        Ok(has_arrived.then_some(Value::Null))
    }
}

fn is_about_quote(error: &SendError) -> bool {
    error.kind() == SendErrorKind::Rejected && error.to_string().to_lowercase().contains("quote")
}

/// A user's id starts with `U`, a group's with `C` and a room's with `R`.
fn is_group(chat: &str) -> bool {
    chat.starts_with(['C', 'R'])
}

fn messages_of(action: &Action, is_group: bool) -> Result<Vec<Value>, SendError> {
    match action {
        Action::Text(text) => Ok(vec![text_message(text.plain())]),
        Action::Batch(texts) => Ok(texts
            .iter()
            .map(|text| text_message(text.plain()))
            .collect()),
        Action::Attachment(file) => Ok(vec![file_message(file)?]),
        Action::Buttons { text, buttons } => {
            let mut messages = vec![text_message(text.plain())];
            messages.extend(templates(text.plain(), buttons, is_group)?);
            Ok(messages)
        }
        Action::Edit { .. } | Action::Typing | Action::Reaction { .. } | Action::Poll(_) => {
            Err(unsupported("LINE has no edits, reactions or polls"))
        }
    }
}

/// What a quote of a message that the bot sent shows.
fn words_of(message: &Value) -> String {
    match ["text", "altText", "originalContentUrl"].map(|key| message[key].as_str()) {
        [Some(text), ..] | [_, Some(text), _] => text.to_owned(),
        [.., Some(url)] => describe("Image", [Some(url.to_owned())]),
        _ => describe("Sticker", []),
    }
}

/// Unlike `textV2`, this type reads nothing in its text as a mention.
fn text_message(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn file_message(file: &Attachment) -> Result<Value, SendError> {
    match (file.kind(), file.source()) {
        (MediaKind::Image, MediaSource::Url(url)) if url.starts_with("https://") => {
            Ok(json!({ "type": "image", "originalContentUrl": url, "previewImageUrl": url }))
        }
        (_, MediaSource::Url(url)) => Ok(text_message(url)),
        (MediaKind::Sticker, MediaSource::Platform(ids)) => {
            let (package, sticker) = ids
                .split_once('/')
                .ok_or_else(|| unsupported("a LINE sticker is `<package id>/<sticker id>`"))?;
            Ok(json!({ "type": "sticker", "packageId": package, "stickerId": sticker }))
        }
        _ => Err(unsupported("LINE takes a file only by its public URL")),
    }
}
