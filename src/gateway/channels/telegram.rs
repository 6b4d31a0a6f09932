use std::{future::pending, sync::Arc};

use futures::{TryFutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};

use super::{
    Http, Platform, Receiver,
    webhook_only::{WebhookPlatform, check_credentials, until_it_passes},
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
    message::{BoxSink, SendError},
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

    fn bot_id(&self, http: &Http) -> Option<String> {
        let telegram = Telegram::new(http.clone(), self.bot_token.expose()).ok()?;
        telegram.address("").account().map(Into::into)
    }
}

#[derive(Clone)]
struct Connected {
    telegram: Telegram,
    config: TelegramConfig,
}

impl Connected {
    async fn serve_webhook(self, commands: &Commands) {
        let health = self.telegram.health();
        if let Some(url) = &self.config.webhook_url {
            // Nothing arrives without it, however good the token is.
            let down = |error: &SendError| health.set_down(error.to_string());
            let register = || self.telegram.set_webhook(&url.0).inspect_err(down);
            until_it_passes(register, &health).await;
        }
        self.set_menu(commands, &health).await;
        check_credentials(self.telegram, health).await;
    }

    async fn poll(self, intake: Intake, commands: &Commands) {
        const CONNECTING: &str = "connecting to Telegram";
        let health = self.telegram.health();
        health.set_down(CONNECTING);
        let set_menu = async {
            // The poller reports its own health, but a quiet bot's first poll takes half a minute.
            let bot = self.set_menu(commands, &Health::default()).await;
            if health.problem().as_deref() == Some(CONNECTING) {
                health.set_up();
            }
            tracing::info!(bot, "connected");
            pending().await
        };
        tokio::select! {
            error = self.telegram.listen(intake) => {
                tracing::error!(%error, "Telegram refuses the bot's token, so polling has stopped");
            }
            () = set_menu => {}
        }
    }

    /// Waits until Telegram says who the bot is, and gives that.
    async fn set_menu(&self, commands: &Commands, health: &Health) -> String {
        let bot = until_it_passes(|| self.telegram.identify(), health).await;
        let for_everyone = commands
            .iter()
            .filter(|command| command.is_enabled() && !command.is_owners_only());
        let menu: Vec<_> = for_everyone
            .map(|command| (command.name(), command.help()))
            .collect();
        if let Err(error) = self.telegram.set_commands(menu).await {
            tracing::warn!(%error, "could not set Telegram's command menu");
        }
        bot
    }
}

impl WebhookPlatform for Telegram {
    fn endpoint(&self, intake: Intake) -> Webhook {
        self.webhook(intake)
    }

    async fn identify(&self) -> Result<String, SendError> {
        Telegram::identify(self).await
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
            match this.config.webhook_secret {
                Some(_) => this.serve_webhook(&commands).await,
                None => this.poll(intake, &commands).await,
            }
        })
    }

    fn probe(&self) -> BoxFuture<'_, Result<String, Error>> {
        Box::pin(self.telegram.identify().map_err(Error::new))
    }

    fn health(&self) -> Health {
        self.telegram.health()
    }
}
