use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Line;
use crate::{
    channel::{BuildContext, ChannelConfig},
    config::{InvalidValue, Secret},
    message::BoxError,
};

/// The keys of `[channels.line]`, which build a [`Line`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LineConfig {
    access_token: Secret,
    channel_secret: Secret,
    reply_window_ms: Option<u64>,
    store_quotes: Option<bool>,
}

impl ChannelConfig for LineConfig {
    type Channel = Line;
    const NAME: &str = "line";
    const HAS_THREADS: bool = false;
    const VARIABLES: &[(&str, &str)] = &[
        ("access_token", "LINE_ACCESS_TOKEN"),
        ("access_token", "LINE_CHANNEL_ACCESS_TOKEN"),
        ("channel_secret", "LINE_CHANNEL_SECRET"),
    ];
    const HINTS: &[(&str, &str)] = &[
        (
            "access_token",
            "the LINE Developers console, under Messaging API",
        ),
        ("channel_secret", "the same console, under Basic settings"),
    ];
    const WEBHOOK_KEYS: &[&str] = &["channel_secret"];

    fn build(&self, context: &BuildContext) -> Result<Line, BoxError> {
        let mut line = Line::new(context.http.clone(), self.access_token.expose())?
            .with_store_quotes(self.store_quotes.unwrap_or_default())
            .with_channel_secret(self.channel_secret.expose())?;
        if let Some(url) = &context.base_url {
            line = line.with_base_url(&url.0)?;
        }
        if let Some(millis) = self.reply_window_ms {
            line = line.with_reply_window(Duration::from_millis(millis));
        }
        Ok(line)
    }

    fn chat_id(id: &str) -> Result<String, &'static str> {
        match id.starts_with(['U', 'C', 'R']) && id.bytes().all(|it| it.is_ascii_alphanumeric()) {
            true => Ok(id.to_owned()),
            false => Err("LINE's id of a chat is U, C or R and 32 hexadecimal digits"),
        }
    }

    fn id_warning(id: &str) -> Option<&'static str> {
        let is_hex = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        match id
            .split_at_checked(1)
            .filter(|(_, rest)| rest.len() == 32 && rest.bytes().all(is_hex))
        {
            Some(("U", _)) => None,
            Some(("C" | "R", _)) => {
                Some("this is a group's id, which matches only a sender whom LINE does not name")
            }
            _ => Some(
                "LINE's user id is U and 32 hexadecimal digits, so a name or a LINE ID matches nobody",
            ),
        }
    }

    fn warnings(&self) -> Vec<InvalidValue> {
        let is_swapped =
            self.access_token.expose().len() == 32 && self.channel_secret.expose().len() > 64;
        let problem = "it seems to be swapped with `access_token`; the secret is the shorter one";
        Vec::from_iter(is_swapped.then(|| InvalidValue::new("channel_secret", problem)))
    }
}
