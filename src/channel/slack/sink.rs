use std::sync::Arc;

use serde_json::{Value, json};

use super::{Slack, buttons, mrkdwn, response_url, upload};
use crate::{
    channel::{
        PlatformSink,
        api::{rejected, unrecognised, unsupported},
    },
    message::{Action, Address, MediaSource, Outbound, Receipt, SendError},
};

impl Slack {
    /// The address that the receiver gives to the chat with these ids.
    pub(super) async fn address_of(
        &self,
        chat: &str,
        thread: Option<&str>,
    ) -> Result<Address, SendError> {
        // Slack would take a name or a user's id too, but its messages come under the channel's.
        let is_id = chat
            .bytes()
            .all(|it| it.is_ascii_uppercase() || it.is_ascii_digit());
        if !is_id || !chat.starts_with(['C', 'D', 'G']) {
            return Err(rejected(
                "a Slack chat is named by its channel's id, which starts with C, D or G, and not by a name or a user's id",
            ));
        }
        let is_time = |ts: &str| ts.bytes().all(|it| it.is_ascii_digit() || it == b'.');
        if !thread.is_none_or(is_time) {
            return Err(rejected(
                "a Slack thread is named by its first message's `ts`, such as 1712345678.000100",
            ));
        }
        let address = self.api.bot().await?.address(chat);
        Ok(match thread {
            Some(thread) => address.with_thread(thread),
            None => address,
        })
    }

    /// Sends texts, buttons, edits, reactions and files, in the thread of their address.
    ///
    /// No mention in a text notifies anybody, and by default it gets no
    /// [link preview](Self::with_link_previews). Typing is shown as a thread's status, so it is
    /// [`Unsupported`](crate::message::SendErrorKind::Unsupported) outside a thread. It is cleared when the
    /// request's turn ends. Slack has no quotes, so [`Outbound::reply_to`] is not used.
    pub fn sink(&self) -> PlatformSink {
        let supports = |action: &Action| match action {
            Action::Attachment(file) => !matches!(file.source(), MediaSource::Platform(_)),
            Action::Batch(_) | Action::Poll(_) => false,
            _ => true,
        };
        PlatformSink::from_fn(supports, Arc::new(self.clone()), send)
    }
}

async fn send(slack: Arc<Slack>, piece: Outbound) -> Result<Receipt, SendError> {
    let answer = perform(&slack, &piece).await?;
    Ok(answer["ts"].as_str().map(Receipt::new).unwrap_or_default())
}

async fn perform(slack: &Slack, piece: &Outbound) -> Result<Value, SendError> {
    let (api, address, channel) = (&slack.api, piece.address(), piece.address().chat());
    match piece.action() {
        Action::Text(text) | Action::Buttons { text, .. } => {
            post(slack, piece, text.as_str(), slack.link_previews).await
        }
        Action::Edit { message_id, text } => {
            let text = mrkdwn::without_mentions(text.as_str());
            // Unlike a post, an edit is by default read as if a person had typed it. It unfurls
            // nothing, and has no field for that.
            let body =
                json!({ "channel": channel, "ts": message_id, "text": text, "parse": "none" });
            Ok(api.call("chat.update", &body).await?)
        }
        Action::Typing => {
            slack.statuses.show(api, piece).await?;
            Ok(Value::Null)
        }
        Action::Reaction { message_id, emoji } => {
            let name = emoji_name(emoji)?;
            let body = json!({ "channel": channel, "timestamp": message_id, "name": name });
            match api.call("reactions.add", &body).await {
                Err(refusal) if refusal.detail == "already_reacted" => Ok(Value::Null),
                result => Ok(result?),
            }
        }
        Action::Attachment(file) => match file.source() {
            MediaSource::Bytes(data) => {
                upload::share(api, address, file, data).await?;
                Ok(Value::Null)
            }
            // Slack links a bare URL, and shows a preview of it.
            MediaSource::Url(url) => post(slack, piece, &mrkdwn::escape(url), true).await,
            MediaSource::Platform(_) => Err(unsupported("Slack cannot post a file by its id")),
        },
        Action::Poll(_) => Err(unsupported("Slack has no polls")),
        Action::Batch(_) => Err(unsupported("Slack takes one text to a request")),
    }
}

async fn post(
    slack: &Slack,
    piece: &Outbound,
    text: &str,
    unfurl: bool,
) -> Result<Value, SendError> {
    let (api, address) = (&slack.api, piece.address());
    let mut body = json!({
        "channel": address.chat(),
        "text": mrkdwn::without_mentions(text),
        "unfurl_links": unfurl,
        "unfurl_media": unfurl,
    });
    if let Action::Buttons { buttons, .. } = piece.action() {
        body["blocks"] = buttons::blocks(text, buttons)?;
    }
    if let Some(thread) = address.thread() {
        body["thread_ts"] = thread.into();
    }
    let posted = match api.call("chat.postMessage", &body).await {
        Ok(posted) => posted,
        Err(refusal) => {
            let is_no_member = matches!(&*refusal.detail, "not_in_channel" | "channel_not_found");
            let url = slack.response_urls.of(piece).filter(|_| is_no_member);
            response_url::answer(api, &url.ok_or(refusal)?, body).await?;
            return Ok(Value::Null);
        }
    };
    match posted["ts"].is_string() {
        true => Ok(posted),
        false => Err(unrecognised("Slack's answer names no message")),
    }
}

/// Slack takes an emoji's name, and not the character. A name, bare or in colons, passes through.
fn emoji_name(emoji: &str) -> Result<&str, SendError> {
    if emoji.is_ascii() {
        return Ok(emoji.trim_matches(':'));
    }
    let toneless = emojis::get(emoji).map(|emoji| {
        emoji
            .with_skin_tone(emojis::SkinTone::Default)
            .unwrap_or(emoji)
    });
    // The table has GitHub's names, which are Slack's too for most.
    match toneless.and_then(emojis::Emoji::shortcode) {
        Some("thinking") => Ok("thinking_face"),
        Some("robot") => Ok("robot_face"),
        Some("hugs") => Ok("hugging_face"),
        Some("roll_eyes") => Ok("face_with_rolling_eyes"),
        Some("rofl") => Ok("rolling_on_the_floor_laughing"),
        Some(name) => Ok(name),
        None => Err(rejected(
            "the emoji has no known name; give Slack's, such as `:eyes:`",
        )),
    }
}
