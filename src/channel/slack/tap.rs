//! Turns a `block_actions` payload into a tap.
//!
//! Slack waits three seconds and never sends a tap again. So one that the bot has not taken by then is
//! acknowledged all the same, and offered on from memory.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use serde_json::Value;
use tokio::{sync::Semaphore, time::timeout};

use super::{
    Slack,
    api::{items, string},
    event::{is_direct, time_of},
    mrkdwn,
};
use crate::{
    channel::{
        Health, Intake,
        backlog::{self, Problems},
        buttons::describe_tap,
    },
    message::{CommandStyle, Error, Inbound, InboundKind, Overloaded},
};

/// Leaves a second for the network.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_OFFER: Duration = Duration::from_secs(300);

/// The taps that a webhook is offering to the bot.
pub(super) struct Offers(Arc<Semaphore>);

impl Offers {
    pub(super) fn new() -> Self {
        Self(Arc::new(Semaphore::new(backlog::CAPACITY)))
    }

    /// Returns once the bot has taken the tap, or Slack can wait no longer. It fails for a tap that will
    /// never be taken, so that Slack tells the sender.
    pub(super) async fn add(
        &self,
        slack: &Slack,
        intake: &Intake,
        payload: Value,
    ) -> Result<(), Error> {
        let full = |_| Error::new(Overloaded::new("the backlog of taps", backlog::CAPACITY));
        let slot = self.0.clone().try_acquire_owned().map_err(full)?;
        let (slack, intake) = (slack.clone(), intake.clone());
        let task = tokio::spawn(async move {
            let (_slot, problems) = (slot, Problems::new(Health::default()));
            let is_refused = AtomicBool::new(false);
            let offer = backlog::offer(&problems, || async {
                let taken = dispatch(&slack, &intake, &payload).await;
                if taken.is_err() && intake.is_draining() {
                    is_refused.store(true, Relaxed);
                    return Ok(());
                }
                taken
            });
            if timeout(LONGEST_OFFER, offer).await.is_err() || is_refused.load(Relaxed) {
                tracing::warn!("giving up a Slack tap that the bot has not taken");
                return Err(Error::new("the bot is shutting down"));
            }
            Ok(())
        });
        match timeout(LONGEST_WAIT, task).await {
            Ok(Ok(taken)) => taken,
            _ => Ok(()),
        }
    }
}

/// Hands a payload to the bot, if it is of a button under a message.
pub(super) async fn dispatch(slack: &Slack, intake: &Intake, payload: &Value) -> Result<(), Error> {
    let (container, message) = (&payload["container"], &payload["message"]);
    let action = items(payload, "actions").first().unwrap_or(&Value::Null);
    let is_tap = payload["type"] == "block_actions" && action["type"] == "button";
    let (true, Some(channel), Some(user), Some(value)) = (
        is_tap,
        string(&payload["channel"], "id").or(string(container, "channel_id")),
        string(&payload["user"], "id"),
        string(action, "value").or(string(action, "action_id")),
    ) else {
        tracing::debug!("ignoring a Slack interaction that is no tap under a message");
        return Ok(());
    };
    let bot = slack.api.bot().await.map_err(Error::new)?;
    let mut address = bot.address(channel);
    let own_ts = string(message, "ts").or(string(container, "message_ts"));
    let thread = string(message, "thread_ts").or(string(container, "thread_ts"));
    // A message that has since got replies names itself, though it was sent to no thread.
    if let Some(thread) = thread.filter(|thread| Some(*thread) != own_ts) {
        address = address.with_thread(thread);
    }
    let text = match string(&action["text"], "text") {
        Some(label) => mrkdwn::unescape(label),
        None => describe_tap([Some(value.to_owned())]),
    };
    let time = string(action, "action_ts");
    let ids = [string(payload, "trigger_id"), time].into_iter().flatten();
    let mut inbound = Inbound::new(address, user, text)
        .with_kind(InboundKind::Tap(value.into()))
        .with_event_id(Vec::from_iter(ids).join("-"))
        .with_bot_name(bot.name.clone())
        .with_command_style(CommandStyle::AfterMention)
        .with_group(!is_direct(channel))
        .with_mention(true);
    if let Some(time) = time.and_then(time_of) {
        inbound = inbound.with_sent_at(time);
    }
    if let Some(url) = string(payload, "response_url") {
        slack.response_urls.keep(&slack.api, &inbound, url.into());
    }
    intake.accept(inbound).await
}
