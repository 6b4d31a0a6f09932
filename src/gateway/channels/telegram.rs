use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::{
    Http, Platform, Receiver,
    webhook_only::{WebhookPlatform, check_credentials},
};
use crate::{
    Error, PerRequestRetryLayer,
    channel::{Health, Intake, Webhook, telegram::Telegram},
    command::Commands,
    gateway::{
        ConfigError,
        config::{ChannelConfig, Secret, Url},
        stack::Ends,
    },
    message::{BoxSink, SendError, SendErrorKind},
    retry::Backoff,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TelegramConfig {
    bot_token: Secret,
    /// Without it, the bot polls.
    webhook_secret: Option<Secret>,
    /// Registered with Telegram at start-up.
    webhook_url: Option<Url>,
    #[serde(default)]
    answer_edits: bool,
}

impl Platform for TelegramConfig {
    fn connect(
        &self,
        common: &ChannelConfig,
        http: &Http,
    ) -> Result<(Ends, Box<dyn Receiver>), ConfigError> {
        let mut telegram =
            Telegram::new(http.clone(), self.bot_token.expose()).map_err(ConfigError::new)?;
        if let Some(url) = &common.base_url {
            telegram = telegram.with_base_url(&url.0).map_err(ConfigError::new)?;
        }
        match &self.webhook_secret {
            Some(secret) => {
                telegram = telegram
                    .with_webhook_secret(secret.expose())
                    .map_err(ConfigError::new)?
            }
            None if self.webhook_url.is_some() => {
                return Err(ConfigError::at(
                    "webhook_secret",
                    "this key is required with `webhook_url`",
                ));
            }
            None => {}
        }
        let telegram = telegram.with_answer_edits(self.answer_edits);
        let ends = Ends {
            format: telegram.format(),
            sink: BoxSink::new(telegram.sink()),
            retry: PerRequestRetryLayer::telegram(),
            rate_limit: telegram.rate_limit(),
            downloader: Some(telegram.downloader()),
            emoji: true,
            typing: true,
        };
        Ok((
            ends,
            Box::new(Connected {
                telegram,
                config: self.clone(),
            }),
        ))
    }

    fn bot_id(&self) -> Option<String> {
        Some(self.bot_token.expose().split_once(':')?.0.to_owned())
    }
}

#[derive(Clone)]
struct Connected {
    telegram: Telegram,
    config: TelegramConfig,
}

impl Connected {
    /// Repeats the set-up calls until they pass, or fail for good.
    async fn set_up(&self, commands: &Commands) {
        let backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(300));
        let (health, by_webhook) = (self.telegram.health(), self.config.webhook_secret.is_some());
        for attempt in 1..u32::MAX {
            let Err(error) = self.register().await else {
                if by_webhook {
                    health.set_up();
                }
                break;
            };
            tracing::warn!(%error, "could not set up the Telegram bot");
            // A poller reports its own health.
            if by_webhook
                && (self.config.webhook_url.is_some()
                    || error.kind() == SendErrorKind::BadCredentials)
            {
                health.set_down(error.to_string());
            }
            if error.is_permanent() {
                break;
            }
            tokio::time::sleep(
                backoff
                    .delay(attempt, 0.5)
                    .max(error.retry_after().unwrap_or_default()),
            )
            .await;
        }
        let for_everyone = commands
            .iter()
            .filter(|command| command.is_enabled() && !command.is_owners_only());
        let menu: Vec<_> = for_everyone
            .map(|command| (command.name(), command.help()))
            .collect();
        if let Err(error) = self.telegram.set_commands(menu).await {
            tracing::warn!(%error, "could not set Telegram's command menu");
        }
    }

    async fn register(&self) -> Result<(), SendError> {
        if let Some(url) = &self.config.webhook_url {
            self.telegram.set_webhook(&url.0).await?;
        }
        let username = self.telegram.username().await?;
        tracing::info!(%username, "connected to Telegram");
        Ok(())
    }
}

impl WebhookPlatform for Telegram {
    fn endpoint(&self, intake: Intake) -> Webhook {
        self.webhook(intake)
    }

    fn identify(&self) -> impl Future<Output = Result<String, SendError>> + Send {
        self.identify()
    }
}

impl Receiver for Connected {
    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        self.config
            .webhook_secret
            .is_some()
            .then(|| self.telegram.endpoint(intake))
    }

    fn run(&self, intake: Intake, commands: Arc<Commands>) -> BoxFuture<'static, ()> {
        let this = self.clone();
        Box::pin(async move {
            let poll = async {
                if this.config.webhook_secret.is_none() {
                    let error = this.telegram.listen(intake).await;
                    tracing::error!(%error, "Telegram refuses the bot's token, so polling has stopped");
                }
            };
            tokio::join!(this.set_up(&commands), poll);
            // A good token must not hide a webhook that could not be registered.
            let registered = this.config.webhook_url.is_none() || this.health().problem().is_none();
            if this.config.webhook_secret.is_some() && registered {
                check_credentials(this.telegram.clone(), this.health()).await;
            }
        })
    }

    fn probe(&self) -> BoxFuture<'_, Result<String, Error>> {
        Box::pin(async { self.telegram.identify().await.map_err(Error::new) })
    }

    fn health(&self) -> Health {
        self.telegram.health()
    }
}
