use std::{convert::Infallible, future::pending, pin::pin, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Telegram, api::ApiError, buttons::acknowledge, registration::foreign_webhook, update::dispatch,
};
use crate::{
    channel::{Intake, ListenFuture, Reconnect, inbound::items},
    message::{Error, SendError, SendErrorKind},
    retry::Backoff,
};

/// How long Telegram may hold a poll open, and how much longer its answer is waited for.
const HOLD: Duration = Duration::from_secs(30);
const GRACE: Duration = Duration::from_secs(15);

/// Keeps a server that answers empty polls at once from being asked in a tight loop.
const SHORTEST_EMPTY_POLL: Duration = Duration::from_millis(250);

/// How often new taps are looked for while an earlier update waits for the bot.
const PEEK_INTERVAL: Duration = Duration::from_secs(3);

const WEBHOOK_IS_ACTIVE: &str = "webhook is active";

impl Telegram {
    /// Feeds `bot` by long polling, until the future is dropped.
    ///
    /// It resolves if the token is refused, or a webhook that it
    /// [may not remove](Self::with_replace_webhook) is registered, before any poll has worked. From
    /// any other failure, and from those two later on, it backs off and recovers.
    pub fn listen(&self, bot: impl Into<Intake>) -> ListenFuture {
        Box::pin(run(self.clone(), bot.into(), false))
    }
}

/// If it `is_supervised`, any refusal ends it, so that a replica with other settings can take over.
pub(super) async fn run(telegram: Telegram, intake: Intake, is_supervised: bool) -> SendError {
    let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30)).with_jitter(0.1);
    let mut reconnect = Reconnect::new(backoff);
    // Sending it acknowledges every earlier update.
    let mut offset = None;
    let mut ends_if_refused = true;
    loop {
        let started = Instant::now();
        let fetched = fetch(&telegram, offset, HOLD).await;
        let is_reachable = fetched.is_ok();
        let mut peeking = pin!(acknowledge_later_taps(&telegram, offset));
        let (retry_after, error) = match fetched {
            Ok(updates) => {
                ends_if_refused = is_supervised;
                acknowledge(&telegram.api, &telegram.acknowledgements, items(&updates));
                let fed = tokio::select! {
                    biased;
                    fed = feed(&telegram, &intake, &updates, &mut offset) => fed,
                    never = &mut peeking => match never {},
                };
                match fed {
                    Ok(has_advanced) => {
                        if !has_advanced {
                            sleep_until(started + SHORTEST_EMPTY_POLL).await;
                        }
                        reconnect.reset();
                        telegram.health.set_up();
                        continue;
                    }
                    Err(error) => (None, error),
                }
            }
            Err(failure) => {
                let has_webhook = failure.detail.says(WEBHOOK_IS_ACTIVE);
                let error = match has_webhook {
                    true => foreign_webhook(None),
                    false => failure.error,
                };
                let is_refused = has_webhook || error.kind() == SendErrorKind::BadCredentials;
                if is_refused && ends_if_refused {
                    telegram.health.set_down(error.to_string());
                    return error;
                }
                (error.retry_after(), Error::new(error))
            }
        };
        let wait = reconnect.after_failure(retry_after);
        telegram.health.set_down(error.to_string());
        let error = format!("{error:#}");
        tracing::warn!(error, ?wait, "polling Telegram failed");
        tokio::select! {
            biased;
            () = sleep(wait) => {}
            never = peeking, if is_reachable => match never {},
        }
    }
}

/// Keeps taps from waiting behind an update that the bot is slow to take. Asking again with the same
/// `offset` acknowledges no update.
async fn acknowledge_later_taps(telegram: &Telegram, offset: Option<i64>) -> Infallible {
    loop {
        sleep(PEEK_INTERVAL).await;
        // The next poll reports the failure.
        let Ok(updates) = fetch(telegram, offset, Duration::ZERO).await else {
            return pending().await;
        };
        acknowledge(&telegram.api, &telegram.acknowledgements, items(&updates));
    }
}

async fn fetch(
    telegram: &Telegram,
    offset: Option<i64>,
    hold: Duration,
) -> Result<Value, ApiError> {
    let (api, wanted) = (&telegram.api, telegram.wanted_updates());
    let mut body = json!({ "timeout": hold.as_secs(), "allowed_updates": wanted });
    if let Some(offset) = offset {
        body["offset"] = offset.into();
    }
    match api.call_within("getUpdates", &body, hold + GRACE).await {
        Err(refusal) if refusal.detail.says(WEBHOOK_IS_ACTIVE) && telegram.replaces_webhook => {
            tracing::warn!("removing this bot's Telegram webhook, since it is now polled");
            api.call("deleteWebhook", &json!({})).await?;
            Ok(Value::Null)
        }
        answer => answer,
    }
}

/// Moves `offset` past each update that the bot takes, and returns whether it has moved.
async fn feed(
    telegram: &Telegram,
    intake: &Intake,
    updates: &Value,
    offset: &mut Option<i64>,
) -> Result<bool, Error> {
    let Some(updates) = updates.as_array().filter(|updates| !updates.is_empty()) else {
        // It has been acknowledged; kept, it would hide updates whose ids have started over.
        *offset = None;
        return Ok(false);
    };
    let before = *offset;
    for update in updates {
        dispatch(telegram, intake, update).await?;
        // The latest id and not the highest: ids start over after a week of silence.
        if let Some(id) = update["update_id"].as_i64() {
            *offset = Some(id.saturating_add(1));
        }
    }
    Ok(*offset != before)
}
