use std::{convert::Infallible, time::Duration};

use futures::TryFutureExt;
use tokio::time::sleep;

use super::{Telegram, poll};
use crate::{
    channel::{
        Capability, Channel, ChannelFuture, Health, Intake, Menus, ReceiverContext, Webhook,
        macros::forward_to_inherent,
    },
    message::{BoxError, SendError},
    retry::PerRequestRetryLayer,
};

/// The menus are set again for the operator's later edits, and for users who have since written.
const MENU_INTERVAL: Duration = Duration::from_secs(3_600);
const MENU_RETRY: Duration = Duration::from_secs(60);

impl Channel for Telegram {
    forward_to_inherent!(api.rest);

    fn retry(&self) -> PerRequestRetryLayer {
        PerRequestRetryLayer::telegram()
    }

    fn capabilities(&self) -> &[Capability] {
        use Capability::*;
        &[
            Edits, Typing, Reactions, Polls, Buttons, Uploads, Stickers, Emoji,
        ]
    }

    /// Only with a [secret](Telegram::with_webhook_secret). Without one, the bot polls.
    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        self.webhook_secret.is_some().then(|| self.webhook(intake))
    }

    fn run(&self, context: ReceiverContext) -> ChannelFuture<'_, Infallible, BoxError> {
        let mut telegram = self.clone();
        telegram.health = context.health;
        Box::pin(async move {
            match telegram.webhook_secret {
                Some(_) => Ok(telegram.keep_webhook(&context.menus).await),
                None => Err(telegram.poll(context.intake, &context.menus).await.into()),
            }
        })
    }

    fn conflict(&self) -> ChannelFuture<'_, Option<BoxError>> {
        Box::pin(async { Ok(self.conflicting_webhook().await?.map(Into::into)) })
    }

    fn setup_problems(&self) -> ChannelFuture<'_, Vec<String>> {
        Box::pin(self.find_setup_problems())
    }

    fn bot_id(&self) -> Option<String> {
        Some(self.api.bot_id.to_string())
    }
}

impl Telegram {
    async fn keep_webhook(&self, menus: &Menus) -> Infallible {
        if let Some(url) = &self.webhook_url {
            // Nothing arrives without the webhook, however good the token is.
            let down = |error: &SendError| self.health.set_down(error.to_string());
            let register = || self.set_webhook(url).inspect_err(down);
            self.health.retry(register).await;
        }
        let credentials = self.health.watch_credentials(|| self.identify());
        tokio::join!(credentials, self.keep_menus(menus)).0
    }

    async fn poll(&self, intake: Intake, menus: &Menus) -> SendError {
        const CONNECTING: &str = "connecting to Telegram";
        self.health.set_down(CONNECTING);
        let set_menus = async {
            // The poller reports its own health, but a quiet bot's first poll takes half a minute.
            let bot = Health::default().retry(|| self.identify()).await;
            if self.health.problem().as_deref() == Some(CONNECTING) {
                self.health.set_up();
            }
            tracing::info!(bot, "connected");
            self.keep_menus(menus).await
        };
        tokio::select! {
            error = poll::run(self.clone(), intake, true) => error,
            never = set_menus => match never {},
        }
    }

    async fn keep_menus(&self, menus: &Menus) -> Infallible {
        loop {
            let set = match self.conflicting_webhook().await {
                Ok(None) => self.set_menus(menus).await,
                // The menus of a bot that another server runs are that server's.
                other => other.map(drop),
            };
            let mut wait = MENU_INTERVAL;
            if let Err(error) = set {
                tracing::warn!(%error, "could not set Telegram's command menus");
                if !error.is_permanent() {
                    let retry_after = error.retry_after().unwrap_or_default();
                    wait = retry_after.clamp(MENU_RETRY, MENU_INTERVAL);
                }
            }
            sleep(wait).await;
        }
    }
}
