use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::{ForeignWebhook, Telegram, api::Refusal, update::dispatch};
use crate::{
    channel::{Intake, api::LONGEST_NAMED_WAIT},
    message::{Error, SendError, SendErrorKind},
    retry::Backoff,
};

/// How long Telegram may hold a poll open, and how much longer its answer is waited for.
const HOLD: Duration = Duration::from_secs(30);
const GRACE: Duration = Duration::from_secs(15);

/// Keeps a server that answers empty polls at once from being asked in a tight loop.
const SHORTEST_EMPTY_POLL: Duration = Duration::from_millis(250);

pub(super) async fn run(telegram: Telegram, intake: Intake) -> SendError {
    let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30)).with_jitter(0.1);
    let mut poller = Poller {
        telegram,
        intake,
        offset: None,
    };
    let mut failures = 0_u32;
    loop {
        let (error, named_wait) = match poller.poll_once().await {
            Ok(()) => {
                failures = 0;
                poller.telegram.health.set_up();
                continue;
            }
            Err(Setback::Intake(error)) => (error, None),
            Err(Setback::Final(error)) => {
                poller.telegram.health.set_down(error.to_string());
                return error;
            }
            Err(Setback::Telegram(error)) => {
                let wait = error.retry_after();
                (Error::new(error), wait)
            }
        };
        failures = failures.saturating_add(1);
        let wait = backoff
            .delay(failures, fastrand::f64())
            .max(named_wait.unwrap_or_default().min(LONGEST_NAMED_WAIT));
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

enum Setback {
    Telegram(SendError),
    Intake(Error),
    /// Polling again would not help.
    Final(SendError),
}

impl From<Refusal> for Setback {
    fn from(Refusal { error, .. }: Refusal) -> Self {
        match error.kind() {
            SendErrorKind::BadCredentials => Self::Final(error),
            _ => Self::Telegram(error),
        }
    }
}

impl Poller {
    async fn poll_once(&mut self) -> Result<(), Setback> {
        let (started, offset_before) = (Instant::now(), self.offset);
        let updates = self.fetch().await?;
        for update in updates.as_array().into_iter().flatten() {
            dispatch(&self.telegram, &self.intake, update)
                .await
                .map_err(Setback::Intake)?;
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

    async fn fetch(&self) -> Result<Value, Setback> {
        let api = &self.telegram.api;
        let mut body =
            json!({ "timeout": HOLD.as_secs(), "allowed_updates": self.telegram.wanted_updates() });
        if let Some(offset) = self.offset {
            body["offset"] = offset.into();
        }
        match api
            .post(
                "getUpdates",
                "application/json",
                body.to_string().into(),
                HOLD + GRACE,
            )
            .await
        {
            Err(refusal) if refusal.description.contains("webhook is active") => {
                if !self.telegram.replaces_webhook {
                    return Err(Setback::Final(ForeignWebhook::default().into()));
                }
                tracing::warn!("removing this bot's Telegram webhook, since it is now polled");
                api.call("deleteWebhook", &json!({})).await?;
                Ok(Value::Null)
            }
            answer => Ok(answer?),
        }
    }
}
