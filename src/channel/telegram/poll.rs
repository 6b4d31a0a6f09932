use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::{ForeignWebhook, Telegram, api::ApiError, update::dispatch};
use crate::{
    channel::{Intake, ListenFuture, Reconnect},
    message::{Error, SendError, SendErrorKind},
    retry::Backoff,
};

/// How long Telegram may hold a poll open, and how much longer its answer is waited for.
const HOLD: Duration = Duration::from_secs(30);
const GRACE: Duration = Duration::from_secs(15);

/// Keeps a server that answers empty polls at once from being asked in a tight loop.
const SHORTEST_EMPTY_POLL: Duration = Duration::from_millis(250);

impl Telegram {
    /// Feeds `bot` by long polling, until the future is dropped.
    ///
    /// It backs off and recovers from any failure but two, with which it resolves: a refused token,
    /// and a registered webhook that it [may not remove](Self::with_replace_webhook).
    pub fn listen(&self, bot: impl Into<Intake>) -> ListenFuture {
        Box::pin(run(self.clone(), bot.into()))
    }
}

async fn run(telegram: Telegram, intake: Intake) -> SendError {
    let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30)).with_jitter(0.1);
    let mut poller = Poller {
        telegram,
        intake,
        offset: None,
    };
    let mut reconnect = Reconnect::new(backoff);
    loop {
        let (error, retry_after) = match poller.poll_once().await {
            Ok(()) => {
                reconnect.reset();
                poller.telegram.health.set_up();
                continue;
            }
            Err(PollError::Intake(error)) => (error, None),
            Err(PollError::Permanent(error)) => {
                poller.telegram.health.set_down(error.to_string());
                return error;
            }
            Err(PollError::Telegram(error)) => {
                let wait = error.retry_after();
                (Error::new(error), wait)
            }
        };
        let wait = reconnect.after_failure(retry_after);
        tracing::warn!(
            error = format_args!("{error:#}"),
            ?wait,
            "polling Telegram failed"
        );
        poller.telegram.health.set_down(error.to_string());
        sleep(wait).await;
    }
}

struct Poller {
    telegram: Telegram,
    intake: Intake,
    /// Sending it acknowledges every earlier update.
    offset: Option<i64>,
}

enum PollError {
    Telegram(SendError),
    Intake(Error),
    /// Polling again would not help.
    Permanent(SendError),
}

impl From<ApiError> for PollError {
    fn from(ApiError { error, .. }: ApiError) -> Self {
        match error.kind() {
            SendErrorKind::BadCredentials => Self::Permanent(error),
            _ => Self::Telegram(error),
        }
    }
}

impl Poller {
    async fn poll_once(&mut self) -> Result<(), PollError> {
        let (started, offset_before) = (Instant::now(), self.offset);
        let updates = self.fetch().await?;
        for update in updates.as_array().into_iter().flatten() {
            dispatch(&self.telegram, &self.intake, update)
                .await
                .map_err(PollError::Intake)?;
            // The latest id and not the highest: ids start over after a week of silence.
            self.offset = update["update_id"]
                .as_i64()
                .map(|id| id.saturating_add(1))
                .or(self.offset);
        }
        if self.offset == offset_before {
            // It has been acknowledged; kept, it would hide updates whose ids have started over.
            self.offset = self.offset.filter(|_| {
                updates
                    .as_array()
                    .is_some_and(|updates| !updates.is_empty())
            });
            sleep_until(started + SHORTEST_EMPTY_POLL).await;
        }
        Ok(())
    }

    async fn fetch(&self) -> Result<Value, PollError> {
        let api = &self.telegram.api;
        let mut body =
            json!({ "timeout": HOLD.as_secs(), "allowed_updates": self.telegram.wanted_updates() });
        if let Some(offset) = self.offset {
            body["offset"] = offset.into();
        }
        match api.call_within("getUpdates", &body, HOLD + GRACE).await {
            Err(refusal) if refusal.detail.description.contains("webhook is active") => {
                if !self.telegram.replaces_webhook {
                    return Err(PollError::Permanent(ForeignWebhook::default().into()));
                }
                tracing::warn!("removing this bot's Telegram webhook, since it is now polled");
                api.call("deleteWebhook", &json!({})).await?;
                Ok(Value::Null)
            }
            answer => Ok(answer?),
        }
    }
}
