//! Answers a slash command or a tap where the bot may not post.

use std::time::Duration;

use http::Request;
use serde_json::Value;

use super::api::Api;
use crate::{
    channel::{Recent, rest::is_under},
    message::{Inbound, Outbound, SendError, SendErrorKind},
};

const HOST: &str = "https://hooks.slack.com";
const LIFETIME: Duration = Duration::from_secs(1_800);
const LONGEST_URL: usize = 1_024;

/// The `response_url` of each recent command or tap, by its channel and its id. Whoever has one can
/// post with it, so it is never stored or logged.
#[derive(Clone)]
pub(super) struct ResponseUrls(Recent<(String, String), String>);

impl ResponseUrls {
    pub(super) fn new() -> Self {
        Self(Recent::new(LIFETIME))
    }

    pub(super) fn keep(&self, api: &Api, command: &Inbound, url: String) {
        let is_slacks = is_under(&url, HOST) || is_under(&url, &api.rest.base_url);
        if !is_slacks || url.len() > LONGEST_URL {
            tracing::warn!("ignoring a response_url that is not Slack's");
        } else if let Some(id) = command.event_id() {
            let key = (command.address().chat().to_owned(), id.to_owned());
            self.0.set(key, Some(url));
        }
    }

    /// That of the command which `piece` answers.
    pub(super) fn of(&self, piece: &Outbound) -> Option<String> {
        let id = piece.delivery_id().split('/').next()?;
        self.0
            .get((piece.address().chat().to_owned(), id.to_owned()))
    }
}

/// Sends the `body` of a post so that only the command's sender sees it: the others there have not
/// invited the bot.
pub(super) async fn answer(api: &Api, url: &str, mut body: Value) -> Result<(), SendError> {
    body["response_type"] = "ephemeral".into();
    // A tap's URL would otherwise overwrite the message with the buttons.
    body["replace_original"] = false.into();
    let key = url.rsplit('/').find(|part| !part.is_empty()).unwrap_or(url);
    let rest = api.rest.clone().with_credential_in_path(key);
    // The URL is its own credential, so the token stays out.
    let answer = rest.send_json(Request::post(url), &body).await?;
    let words = answer.bytes.trim_ascii();
    if answer.status.is_success() && (words == b"ok" || answer.body["ok"] == true) {
        return Ok(());
    }
    let code = answer.body["error"].as_str().map_or(words, str::as_bytes);
    let status = answer.status.as_u16();
    let is_spent = matches!(code, b"used_url" | b"expired_url") || matches!(status, 404 | 410);
    let (kind, reason) = match is_spent {
        true => (
            Some(SendErrorKind::ChatGone),
            "it is used up, or has expired",
        ),
        false if status == 400 => (Some(SendErrorKind::Rejected), "it refuses the text"),
        false => (None, "it did not take the text"),
    };
    let message =
        format!("the bot is not in the channel, and Slack's response_url gave {status}: {reason}");
    Err(answer.error(kind, message).with_bot_wide(false))
}
