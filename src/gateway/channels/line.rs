use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    BotIdLookup, Http, Platform, Receiver,
    webhook_only::{WebhookOnly, WebhookPlatform},
};
use crate::{
    PerRequestRetryLayer,
    channel::{Intake, InvalidSetting, Webhook, line::Line},
    gateway::{
        ConfigError,
        config::{ChannelConfig, Secret},
        parts::ChannelParts,
    },
    message::{BoxSink, SendError},
};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct LineConfig {
    access_token: Secret,
    channel_secret: Secret,
    reply_window_ms: Option<u64>,
}

impl LineConfig {
    fn build(&self, common: &ChannelConfig, http: &Http) -> Result<Line, InvalidSetting> {
        let mut line = Line::new(http.clone(), self.access_token.expose())?
            .with_channel_secret(self.channel_secret.expose())?;
        if let Some(url) = &common.base_url {
            line = line.with_base_url(&url.0)?;
        }
        if let Some(millis) = self.reply_window_ms {
            line = line.with_reply_window(Duration::from_millis(millis));
        }
        Ok(line)
    }
}

impl Platform for LineConfig {
    fn connect(
        &self,
        common: &ChannelConfig,
        http: &Http,
    ) -> Result<(ChannelParts, Box<dyn Receiver>), ConfigError> {
        let line = self.build(common, http).map_err(ConfigError::new)?;
        let parts = ChannelParts {
            format: line.format(),
            sink: BoxSink::new(line.sink()),
            retry: PerRequestRetryLayer::default(),
            rate_limit: line.rate_limit(),
            downloader: Some(line.downloader()),
            emoji: true,
            typing: true,
        };
        Ok((parts, WebhookOnly::boxed(line)))
    }

    fn bot_id_lookup(&self, common: &ChannelConfig, http: &Http) -> Option<BotIdLookup> {
        let line = self.build(common, http).ok()?;
        Some(Box::new(move || {
            let line = line.clone();
            Box::pin(async move {
                line.identify().await?;
                Ok(line.address("").account().map(Into::into))
            })
        }))
    }
}

impl WebhookPlatform for Line {
    fn endpoint(&self, intake: Intake) -> Webhook {
        self.webhook(intake)
    }

    async fn identify(&self) -> Result<String, SendError> {
        Line::identify(self).await
    }
}
