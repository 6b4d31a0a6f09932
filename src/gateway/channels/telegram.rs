use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{TryFutureExt, future::BoxFuture};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{
    Http, Platform, Receiver,
    webhook_only::{WebhookPlatform, check_credentials, until_it_passes},
};
use crate::{
    Error, PerRequestRetryLayer,
    channel::{
        Health, Intake, Webhook,
        telegram::{ForeignWebhook, Menus, Telegram},
    },
    command::Commands,
    config::AccessConfig,
    gateway::{
        ConfigError,
        config::{ChannelConfig, Secret, Url},
        parts::ChannelParts,
    },
    message::{BoxSink, SendError, SendErrorKind, Trust},
};

/// The menus are set again for the operator's later edits, and for users who have since written.
const MENU_INTERVAL: Duration = Duration::from_secs(3_600);
const MENU_RETRY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TelegramConfig {
    bot_token: Secret,
    /// Without it, the bot polls.
    webhook_secret: Option<Secret>,
    /// Registered with Telegram at start-up.
    webhook_url: Option<Url>,
    #[serde(default)]
    answer_edits: bool,
    /// A key of `[reply]`, which every channel's table inherits.
    #[serde(default, skip_serializing)]
    link_previews: bool,
    #[serde(default)]
    mentions: bool,
    #[serde(default)]
    replace_webhook: bool,
}

impl Platform for TelegramConfig {
    fn connect(
        &self,
        common: &ChannelConfig,
        http: &Http,
    ) -> Result<(ChannelParts, Box<dyn Receiver>), ConfigError> {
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
        let telegram = telegram
            .with_answer_edits(self.answer_edits)
            .with_link_previews(self.link_previews)
            .with_mentions(self.mentions)
            .with_replace_webhook(self.replace_webhook);
        let parts = ChannelParts {
            format: telegram.format(),
            sink: BoxSink::new(telegram.sink()),
            retry: PerRequestRetryLayer::telegram(),
            rate_limit: telegram.rate_limit(),
            downloader: Some(telegram.downloader()),
            emoji: true,
            typing: true,
        };
        Ok((
            parts,
            Box::new(Connected {
                telegram,
                config: self.clone(),
                access: common.access.clone(),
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
    access: AccessConfig,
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
        let credentials = check_credentials(self.telegram.clone(), health);
        tokio::join!(credentials, self.keep_menus(commands));
    }

    async fn poll(self, intake: Intake, commands: &Commands) {
        const CONNECTING: &str = "connecting to Telegram";
        let health = self.telegram.health();
        health.set_down(CONNECTING);
        let set_menu = async {
            // The poller reports its own health, but a quiet bot's first poll takes half a minute.
            let bot = until_it_passes(|| self.telegram.identify(), &Health::default()).await;
            if health.problem().as_deref() == Some(CONNECTING) {
                health.set_up();
            }
            tracing::info!(bot, "connected");
            self.keep_menus(commands).await
        };
        tokio::select! {
            error = self.telegram.listen(intake) => {
                tracing::error!(%error, "polling Telegram has stopped");
            }
            never = set_menu => match never {},
        }
    }

    /// The webhook that keeps this channel from receiving, if there is one.
    async fn foreign_webhook(&self) -> Result<Option<ForeignWebhook>, SendError> {
        let own_url = self.config.webhook_url.as_ref().map(|url| &*url.0);
        if own_url.is_none() && self.config.webhook_secret.is_some() {
            // The operator registers ours, at an address that we are not told.
            return Ok(None);
        }
        self.telegram.foreign_webhook(own_url).await
    }

    async fn set_menus(&self, menus: &Menus) -> Result<(), SendError> {
        match self.foreign_webhook().await? {
            // The menus of a bot that another server runs are that server's.
            Some(_) => Ok(()),
            None => self.telegram.set_menus(menus).await,
        }
    }

    async fn keep_menus(&self, commands: &Commands) -> Infallible {
        let menus = self.menus(commands);
        loop {
            if let Err(error) = self.set_menus(&menus).await {
                tracing::warn!(%error, "could not set Telegram's command menus");
                if error.kind() == SendErrorKind::BadCredentials {
                    self.telegram.health().set_down(error.to_string());
                }
                if !error.is_permanent() {
                    let named = error.retry_after().unwrap_or_default();
                    sleep(named.clamp(MENU_RETRY, MENU_INTERVAL)).await;
                    continue;
                }
            }
            sleep(MENU_INTERVAL).await;
        }
    }

    fn menus(&self, commands: &Commands) -> Menus {
        let menu = |trust, is_group| {
            let open = commands.menu(trust, is_group);
            open.map(|command| (command.name(), command.help()))
        };
        let (allowed, owners) = (&self.access.allow_from, &self.access.owners);
        let (least, members) = match allowed.iter().any(|id| id.trim() == "*") {
            true => (Trust::Guest, &allowed[..]),
            false => (Trust::Member, &[][..]),
        };
        let mut menus = Menus::new(menu(least, false)).with_groups(menu(least, true));
        for (ids, trust) in [(members, Trust::Member), (owners, Trust::Owner)] {
            for id in ids.iter().filter_map(|id| id.trim().parse().ok()) {
                menus = menus.with_user(id, menu(trust, false));
            }
        }
        menus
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

    fn conflict(&self) -> BoxFuture<'_, Option<Error>> {
        // An outage must not hold up the start. The receiver leaves such a webhook alone anyway.
        let asking = tokio::time::timeout(Duration::from_secs(5), self.foreign_webhook());
        Box::pin(async { asking.await.ok()?.ok()?.map(Error::new) })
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
        Box::pin(async {
            let bot = self.telegram.identify().await.map_err(Error::new)?;
            match self.foreign_webhook().await.map_err(Error::new)? {
                Some(webhook) => Err(Error::new(webhook)),
                None => Ok(bot),
            }
        })
    }

    fn health(&self) -> Health {
        self.telegram.health()
    }
}
