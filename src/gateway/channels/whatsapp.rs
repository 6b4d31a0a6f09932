use serde::{Deserialize, Serialize};

use super::{
    Http, Platform, Receiver,
    webhook_only::{WebhookOnly, WebhookPlatform},
};
use crate::{
    PerRequestRetryLayer,
    channel::{Intake, InvalidSetting, Webhook, resend::ResendLayer, whatsapp::WhatsApp},
    gateway::{
        ConfigError,
        config::{ChannelConfig, Secret},
        parts::ChannelParts,
    },
    message::{BoxSink, SendError},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct WhatsAppConfig {
    access_token: Secret,
    app_secret: Secret,
    verify_token: Secret,
    phone_number_id: String,
    api_version: Option<String>,
    /// A key of `[reply]`, which every channel's table inherits.
    #[serde(default, skip_serializing)]
    link_previews: bool,
    #[serde(skip)]
    resend: ResendLayer,
}

impl WhatsAppConfig {
    fn build(&self, common: &ChannelConfig, http: &Http) -> Result<WhatsApp, InvalidSetting> {
        let mut whatsapp = WhatsApp::new(
            http.clone(),
            &self.phone_number_id,
            self.access_token.expose(),
        )?
        .with_resend(self.resend.clone())
        .with_link_previews(self.link_previews)
        .with_app_secret(self.app_secret.expose())?
        .with_verify_token(self.verify_token.expose())?;
        if let Some(url) = &common.base_url {
            whatsapp = whatsapp.with_base_url(&url.0)?;
        }
        if let Some(version) = &self.api_version {
            whatsapp = whatsapp.with_api_version(version)?;
        }
        Ok(whatsapp)
    }
}

impl Platform for WhatsAppConfig {
    fn connect(
        &self,
        common: &ChannelConfig,
        http: &Http,
    ) -> Result<(ChannelParts, Box<dyn Receiver>), ConfigError> {
        let whatsapp = self.build(common, http).map_err(ConfigError::new)?;
        let parts = ChannelParts {
            format: whatsapp.format(),
            sink: BoxSink::new(whatsapp.sink()),
            retry: PerRequestRetryLayer::default(),
            rate_limit: whatsapp.rate_limit(),
            downloader: Some(whatsapp.downloader()),
            emoji: true,
            typing: true,
        };
        Ok((parts, WebhookOnly::boxed(whatsapp)))
    }

    fn with_resend(&self, resend: ResendLayer) -> Option<Box<dyn Platform>> {
        Some(Box::new(Self {
            resend,
            ..self.clone()
        }))
    }

    fn bot_id(&self, _: &Http) -> Option<String> {
        Some(self.phone_number_id.trim().to_owned())
    }
}

impl WebhookPlatform for WhatsApp {
    fn endpoint(&self, intake: Intake) -> Webhook {
        self.webhook(intake)
    }

    fn failed_receipts(&self) -> Option<u64> {
        Some(WhatsApp::failed_receipts(self))
    }

    async fn identify(&self) -> Result<String, SendError> {
        WhatsApp::identify(self).await
    }
}
