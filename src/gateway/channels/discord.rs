use std::sync::Arc;

use futures::{TryFutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};

use super::{Http, Platform, Receiver};
use crate::{
    Error, PerRequestRetryLayer,
    channel::{Health, Intake, Webhook, discord::Discord},
    command::Commands,
    gateway::{
        ConfigError,
        config::{ChannelConfig, Secret},
        parts::ChannelParts,
    },
    message::BoxSink,
};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct DiscordConfig {
    bot_token: Secret,
    /// By default, only if the bot is to answer without a mention.
    message_content: Option<bool>,
    #[serde(default)]
    answer_edits: bool,
    /// A key of `[reply]`, which every channel's table inherits.
    #[serde(default, skip_serializing)]
    link_previews: bool,
}

impl Platform for DiscordConfig {
    fn connect(
        &self,
        common: &ChannelConfig,
        http: &Http,
    ) -> Result<(ChannelParts, Box<dyn Receiver>), ConfigError> {
        let mut discord = Discord::new(http.clone(), self.bot_token.expose())
            .map_err(ConfigError::new)?
            .with_answer_edits(self.answer_edits)
            .with_link_previews(self.link_previews)
            .with_message_content(
                self.message_content
                    .unwrap_or(!common.mention.require_mention),
            );
        if let Some(url) = &common.base_url {
            discord = discord.with_base_url(&url.0).map_err(ConfigError::new)?;
        }
        let parts = ChannelParts {
            format: discord.format(),
            sink: BoxSink::new(discord.sink()),
            retry: PerRequestRetryLayer::discord(),
            rate_limit: discord.rate_limit(),
            downloader: Some(discord.downloader()),
            emoji: true,
            typing: true,
        };
        Ok((parts, Box::new(discord)))
    }

    fn bot_id(&self, http: &Http) -> Option<String> {
        let discord = Discord::new(http.clone(), self.bot_token.expose()).ok()?;
        discord.address("").account().map(Into::into)
    }

    fn ignores_repeats(&self) -> bool {
        true
    }
}

impl Receiver for Discord {
    fn webhook(&self, _: Intake) -> Option<Webhook> {
        None
    }

    fn run(&self, intake: Intake, _: Arc<Commands>) -> BoxFuture<'static, ()> {
        let listening = self.listen(intake);
        Box::pin(async {
            let error = listening.await;
            tracing::error!(%error, "the Discord channel has stopped");
        })
    }

    fn probe(&self) -> BoxFuture<'_, Result<String, Error>> {
        Box::pin(self.identify().map_err(Error::new))
    }

    fn health(&self) -> Health {
        Discord::health(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_token_names_the_same_inbox() {
        let http = Http::new(axum::Router::<()>::new());
        for token in ["OTk.a.b", " OTk.a.b ", "Bot OTk.c.d"] {
            let config: DiscordConfig = toml::from_str(&format!("bot_token = '{token}'")).unwrap();
            assert_eq!(config.bot_id(&http).as_deref(), Some("99"), "{token}");
        }
    }
}
