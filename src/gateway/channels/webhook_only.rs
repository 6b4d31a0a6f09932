//! The receiving side of a platform that only posts to a webhook.

use std::{sync::Arc, time::Duration};

use futures::{TryFutureExt, future::BoxFuture};

use super::Receiver;
use crate::{
    Error,
    channel::{Health, Intake, Webhook},
    command::Commands,
    message::{SendError, SendErrorKind},
    retry::Backoff,
};

pub(super) trait WebhookPlatform: Clone + Send + Sync + 'static {
    fn endpoint(&self, intake: Intake) -> Webhook;

    /// Asks the platform who the bot is.
    fn identify(&self) -> impl Future<Output = Result<String, SendError>> + Send;
}

/// It holds no connection, so it is down only if the platform refuses its credentials.
pub(super) struct WebhookOnly<P> {
    platform: P,
    health: Health,
}

impl<P: WebhookPlatform> WebhookOnly<P> {
    pub(super) fn boxed(platform: P) -> Box<dyn Receiver> {
        let health = Health::default();
        Box::new(Self { platform, health })
    }
}

impl<P: WebhookPlatform> Receiver for WebhookOnly<P> {
    fn webhook(&self, intake: Intake) -> Option<Webhook> {
        Some(self.platform.endpoint(intake))
    }

    fn run(&self, _: Intake, _: Arc<Commands>) -> BoxFuture<'static, ()> {
        Box::pin(check_credentials(self.platform.clone(), self.health()))
    }

    fn probe(&self) -> BoxFuture<'_, Result<String, Error>> {
        Box::pin(self.platform.identify().map_err(Error::new))
    }

    fn health(&self) -> Health {
        self.health.clone()
    }
}

/// Goes on after a refusal, since a permission can be granted without a restart.
async fn check_credentials(platform: impl WebhookPlatform, health: Health) {
    let backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(300));
    for attempt in 1..u32::MAX {
        let error = match platform.identify().await {
            Ok(bot) => {
                tracing::info!(bot, "connected");
                return health.set_up();
            }
            Err(error) => error,
        };
        tracing::warn!(%error, "could not check the credentials");
        if error.kind() == SendErrorKind::BadCredentials {
            health.set_down(error.to_string());
        } else if error.is_permanent() {
            return;
        }
        let wait = error.retry_after().unwrap_or_default();
        tokio::time::sleep(backoff.delay(attempt, 0.5).max(wait)).await;
    }
}
