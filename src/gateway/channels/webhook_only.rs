//! The receiving side of a platform that only posts to a webhook.

use std::{sync::Arc, time::Duration};

use futures::{TryFutureExt, future::BoxFuture};
use tokio::time::sleep;

use super::Receiver;
use crate::{
    Error,
    channel::{Health, Intake, Webhook},
    command::Commands,
    message::{SendError, SendErrorKind},
    retry::Backoff,
};

const CHECK_INTERVAL: Duration = Duration::from_secs(300);
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);

pub(super) trait WebhookPlatform: Clone + Send + Sync + 'static {
    fn endpoint(&self, intake: Intake) -> Webhook;

    /// Asks the platform who the bot is.
    fn identify(&self) -> impl Future<Output = Result<String, SendError>> + Send;

    fn failed_receipts(&self) -> Option<u64> {
        None
    }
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

    fn failed_receipts(&self) -> Option<u64> {
        self.platform.failed_receipts()
    }
}

/// Never ends, since a token can expire, and a permission can be granted, without a restart.
pub(super) async fn check_credentials(platform: impl WebhookPlatform, health: Health) {
    let check = || until_it_passes(|| platform.identify(), &health);
    let bot = check().await;
    tracing::info!(bot, "connected");
    loop {
        sleep(CHECK_INTERVAL).await;
        check().await;
    }
}

/// Repeats a call to the platform. `health` is down from a refusal of the credentials until then.
pub(super) async fn until_it_passes<T, F>(call: impl Fn() -> F, health: &Health) -> T
where
    F: Future<Output = Result<T, SendError>>,
{
    let backoff = Backoff::new(Duration::from_secs(2), CHECK_INTERVAL);
    let mut failures = 0_u32;
    loop {
        let error = match call().await {
            Ok(answer) => {
                health.set_up();
                return answer;
            }
            Err(error) => error,
        };
        failures = failures.saturating_add(1);
        let named = error.retry_after().unwrap_or_default().min(LONGEST_WAIT);
        let wait = match error.kind() {
            SendErrorKind::Rejected => CHECK_INTERVAL,
            _ => backoff.delay(failures, 0.5).max(named),
        };
        tracing::warn!(%error, ?wait, "a call to the platform failed, and will be repeated");
        if error.kind() == SendErrorKind::BadCredentials {
            health.set_down(error.to_string());
        }
        sleep(wait).await;
    }
}
