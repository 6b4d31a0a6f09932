use std::sync::Arc;

use futures::{TryFutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};

use super::{
    BotIdLookup, Http, Platform, Receiver,
    webhook_only::{WebhookOnly, WebhookPlatform},
};
use crate::{
    Error, PerRequestRetryLayer,
    channel::{Health, Intake, InvalidSetting, Webhook, slack::Slack},
    command::Commands,
    gateway::{
        ConfigError,
        config::{ChannelConfig, Secret},
        parts::ChannelParts,
    },
    message::{BoxSink, SendError},
};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SlackConfig {
    bot_token: Secret,
    /// For events over HTTP.
    signing_secret: Option<Secret>,
    /// For Socket Mode.
    app_token: Option<Secret>,
    slash_command: Option<String>,
    reply_in_thread: Option<bool>,
    #[serde(default)]
    answer_edits: bool,
    /// A key of `[reply]`, which every channel's table inherits.
    #[serde(default, skip_serializing)]
    link_previews: bool,
}

impl SlackConfig {
    fn build(&self, common: &ChannelConfig, http: &Http) -> Result<Slack, InvalidSetting> {
        let mut slack = Slack::new(http.clone(), self.bot_token.expose())?
            .with_answer_edits(self.answer_edits)
            .with_link_previews(self.link_previews)
            .with_reply_in_thread(self.reply_in_thread.unwrap_or(true));
        if let Some(url) = &common.base_url {
            slack = slack.with_base_url(&url.0)?;
        }
        if let Some(secret) = &self.signing_secret {
            slack = slack.with_signing_secret(secret.expose())?;
        }
        if let Some(token) = &self.app_token {
            slack = slack.with_app_token(token.expose())?;
        }
        if let Some(name) = &self.slash_command {
            slack = slack.with_slash_command(name);
        }
        Ok(slack)
    }
}

impl Platform for SlackConfig {
    fn connect(
        &self,
        common: &ChannelConfig,
        http: &Http,
    ) -> Result<(ChannelParts, Box<dyn Receiver>), ConfigError> {
        let slack = self.build(common, http).map_err(ConfigError::new)?;
        let parts = ChannelParts {
            format: slack.format(),
            sink: BoxSink::new(slack.sink()),
            retry: PerRequestRetryLayer::default(),
            rate_limit: slack.rate_limit(),
            downloader: Some(slack.downloader()),
            emoji: true,
            typing: true,
        };
        match (&self.app_token, self.signing_secret.is_some()) {
            (Some(_), has_webhook) => Ok((parts, Box::new(SocketMode { slack, has_webhook }))),
            (None, true) => Ok((parts, WebhookOnly::boxed(slack))),
            (None, false) => Err(ConfigError::at(
                "signing_secret",
                "this key is required, or `app_token` for Socket Mode",
            )),
        }
    }

    fn bot_id_lookup(&self, common: &ChannelConfig, http: &Http) -> Option<BotIdLookup> {
        let slack = self.build(common, http).ok()?;
        Some(Box::new(move || {
            let slack = slack.clone();
            Box::pin(async move { Ok(slack.address("").await?.account().map(Into::into)) })
        }))
    }
}

impl WebhookPlatform for Slack {
    fn endpoint(&self, intake: Intake) -> Webhook {
        self.webhook(intake)
    }

    async fn identify(&self) -> Result<String, SendError> {
        Slack::identify(self).await
    }
}

struct SocketMode {
    slack: Slack,
    /// With both, a bot loses nothing while its app is switched from one to the other.
    has_webhook: bool,
}

impl Receiver for SocketMode {
    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        self.has_webhook.then(|| self.slack.webhook(intake))
    }

    fn run(&self, intake: Intake, _: Arc<Commands>) -> BoxFuture<'static, ()> {
        let listening = self.slack.listen(intake);
        Box::pin(async {
            let error = listening.await;
            tracing::error!(%error, "Slack refuses a token, so Socket Mode has stopped");
        })
    }

    fn probe(&self) -> BoxFuture<'_, Result<String, Error>> {
        Box::pin(self.slack.identify().map_err(Error::new))
    }

    fn health(&self) -> Health {
        self.slack.health()
    }
}
