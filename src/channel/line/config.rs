use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Line;
use crate::{
    channel::{BuildContext, ChannelConfig},
    config::Secret,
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
    const VARIABLES: &[(&str, &str)] = &[
        ("access_token", "LINE_ACCESS_TOKEN"),
        ("access_token", "LINE_CHANNEL_ACCESS_TOKEN"),
        ("channel_secret", "LINE_CHANNEL_SECRET"),
    ];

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
}
