use std::{iter, num::NonZeroUsize};

use serde::{Deserialize, Serialize};

use super::{
    Http, Platform, Receiver,
    webhook_only::{WebhookOnly, WebhookPlatform},
};
use crate::{
    PerRequestRetryLayer,
    channel::{Intake, InvalidSetting, Webhook, resend::ResendLayer, sms::Sms},
    chunker::{ChunkOptions, Chunker},
    gateway::{
        ConfigError,
        config::{ChannelConfig, Secret, Url},
        parts::ChannelParts,
    },
    markup::Format,
    message::{BoxSink, SendError},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SmsConfig {
    account_sid: String,
    auth_token: Secret,
    public_url: Url,
    max_segments: Option<NonZeroUsize>,
    max_messages: Option<usize>,
    shortened_notice: Option<String>,
    receipts: Option<bool>,
    #[serde(skip)]
    resend: ResendLayer,
}

impl SmsConfig {
    fn build(&self, common: &ChannelConfig, http: &Http) -> Result<Sms, InvalidSetting> {
        let mut sms = Sms::new(http.clone(), &self.account_sid, self.auth_token.expose())?
            .with_public_url(&self.public_url.0)?
            .with_resend(self.resend.clone())
            .with_receipts(self.receipts.unwrap_or(true));
        if let Some(url) = &common.base_url {
            sms = sms.with_base_url(&url.0)?;
        }
        if let Some(segments) = self.max_segments {
            sms = sms.with_max_segments(segments.get());
        }
        Ok(sms)
    }

    fn cap(&self, format: Format) -> Result<Format, ConfigError> {
        let format = match self.max_messages {
            Some(0 | 1) => {
                return Err(ConfigError::at(
                    "max_messages",
                    "must be at least 2, since the notice of a shortened reply takes one",
                ));
            }
            Some(messages) => format.with_max_messages(messages),
            None => format,
        };
        match self.shortened_notice.as_deref() {
            Some(notice) if !fits_in_one_message(notice, &format) => Err(ConfigError::at(
                "shortened_notice",
                "must fit in one message",
            )),
            Some(notice) => Ok(format.with_shortened_notice(notice)),
            None => Ok(format),
        }
    }
}

fn fits_in_one_message(text: &str, format: &Format) -> bool {
    Chunker::whole(format.clone(), &ChunkOptions::default()).is_ok_and(|mut chunker| {
        chunker.push(text);
        chunker.finish();
        iter::from_fn(|| chunker.next_piece()).nth(1).is_none()
    })
}

impl Platform for SmsConfig {
    fn connect(
        &self,
        common: &ChannelConfig,
        http: &Http,
    ) -> Result<(ChannelParts, Box<dyn Receiver>), ConfigError> {
        let sms = self.build(common, http).map_err(ConfigError::new)?;
        let parts = ChannelParts {
            format: self.cap(sms.format())?,
            sink: BoxSink::new(sms.sink()),
            retry: PerRequestRetryLayer::default(),
            rate_limit: sms.rate_limit(),
            downloader: Some(sms.downloader()),
            emoji: false,
            typing: false,
        };
        Ok((parts, WebhookOnly::boxed(sms)))
    }

    fn with_resend(&self, resend: ResendLayer) -> Option<Box<dyn Platform>> {
        Some(Box::new(Self {
            resend,
            ..self.clone()
        }))
    }

    fn bot_id(&self, _: &Http) -> Option<String> {
        Some(self.account_sid.trim().to_owned())
    }
}

impl WebhookPlatform for Sms {
    fn endpoint(&self, intake: Intake) -> Webhook {
        self.webhook(intake)
    }

    fn failed_receipts(&self) -> Option<u64> {
        Some(Sms::failed_receipts(self))
    }

    async fn identify(&self) -> Result<String, SendError> {
        Sms::identify(self).await
    }
}
