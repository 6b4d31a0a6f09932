//! Shows typing as the status of a thread, and clears it when the turn ends.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::json;
use tokio::{
    sync::Mutex as AsyncMutex,
    time::{Instant, sleep, timeout},
};

use super::api::Api;
use crate::{
    channel::{api::unsupported, lines::SLACK_TYPING},
    message::{Address, Outbound, SendError, SendErrorKind},
    util::{RunToEnd, lock},
};

/// How long the older method goes first, once it has worked where the newer was refused.
const FALLBACK_LIFETIME: Duration = Duration::from_secs(3_600);

/// A session's status stays by itself, but a command's turn beside this one may have cleared it.
const SESSION_RENEWAL: Duration = Duration::from_secs(20);

/// How long the chat's next turn waits for the clearing, which then goes on without it.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const TRIES_TO_CLEAR: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// Only for an app that is an agent. Its status never clears itself.
    Session,
    /// Deprecated. Its status goes with the bot's next post, or after two minutes.
    Assistant,
}

/// Since when the app has needed the older method. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Statuses(Arc<Mutex<Option<Instant>>>);

/// How a status was last set, and when. There is no time if the outcome is unknown.
type LastSet = Option<(Method, Option<Instant>)>;

/// The status of one turn. It is locked while a request is on its way, so that the clearing cannot
/// overtake one.
#[derive(Clone, Default)]
struct Shown(Arc<AsyncMutex<LastSet>>);

impl Statuses {
    pub(super) async fn show(&self, api: &Api, piece: &Outbound) -> Result<(), SendError> {
        let (address, turn) = (piece.address().clone(), piece.turn());
        if address.thread().is_none() {
            return Err(unsupported("Slack shows typing only in a thread"));
        }
        let text = turn.say(&SLACK_TYPING, &[]);
        if !turn.is_managed() {
            // Nothing will say when the work is over, so the status has to expire.
            return set(api, &address, Method::Assistant, Some(&text)).await;
        }
        let (shown, is_first) = turn.update(|threads: &mut HashMap<Address, Shown>| {
            let is_first = !threads.contains_key(&address);
            (
                threads.entry(address.clone()).or_default().clone(),
                is_first,
            )
        });
        if is_first {
            let clearing = shown.clone().clear(api.clone(), address.clone());
            turn.on_end(async |_| {
                let _ = timeout(LONGEST_WAIT, RunToEnd::new(clearing)).await;
            });
        }
        let mut shown = shown.0.lock_owned().await;
        let (statuses, api) = (self.clone(), api.clone());
        let (done, result) = tokio::sync::oneshot::channel();
        // Deliver drops this call when the turn ends, but the request may still arrive.
        RunToEnd::new(async move {
            let _ = done.send(statuses.renew(&api, &address, &text, &mut shown).await);
        })
        .await;
        result.await.unwrap_or(Ok(()))
    }

    async fn renew(
        &self,
        api: &Api,
        address: &Address,
        text: &str,
        shown: &mut LastSet,
    ) -> Result<(), SendError> {
        use Method::{Assistant, Session};
        let prefers_older = lock(&self.0).is_some_and(|since| since.elapsed() < FALLBACK_LIFETIME);
        let methods: &[Method] = match *shown {
            Some((Session, Some(at))) if at.elapsed() < SESSION_RENEWAL => return Ok(()),
            Some((Session, Some(_))) => &[Session],
            Some((Assistant, Some(_))) => &[Assistant],
            _ if prefers_older => &[Assistant, Session],
            _ => &[Session, Assistant],
        };
        let mut result = Ok(());
        for &method in methods {
            let is_fallback = result.is_err();
            result = set(api, address, method, Some(text)).await;
            match &result {
                Ok(()) => {
                    *shown = Some((method, Some(Instant::now())));
                    if is_fallback {
                        *lock(&self.0) = (method == Assistant).then(Instant::now);
                    }
                }
                Err(error) if error.kind() == SendErrorKind::Unsupported => continue,
                Err(error) if error.is_outcome_unknown() => *shown = shown.or(Some((method, None))),
                Err(_) => {}
            }
            break;
        }
        result
    }
}

impl Shown {
    async fn clear(self, api: Api, address: Address) {
        let Some((method, _)) = self.0.lock().await.take() else {
            return;
        };
        for tries in 1..=TRIES_TO_CLEAR {
            let Err(error) = set(&api, &address, method, None).await else {
                return;
            };
            let pause = error.retry_after().unwrap_or(Duration::from_secs(1));
            if error.is_permanent() || tries == TRIES_TO_CLEAR || pause > LONGEST_PAUSE {
                return tracing::warn!(%error, "could not clear the status of a Slack thread");
            }
            sleep(pause).await;
        }
    }
}

/// `None` clears the status. A session shows Slack's own words in place of `text`.
async fn set(
    api: &Api,
    address: &Address,
    method: Method,
    text: Option<&str>,
) -> Result<(), SendError> {
    let (name, status) = match (method, text) {
        (Method::Session, Some(_)) => ("agents.sessions.setStatus", "processing"),
        (Method::Session, None) => ("agents.sessions.setStatus", "active"),
        (Method::Assistant, text) => ("assistant.threads.setStatus", text.unwrap_or_default()),
    };
    let (channel, thread) = (address.chat(), address.thread());
    let body = json!({ "channel_id": channel, "thread_ts": thread, "status": status });
    match api.call(name, &body).await {
        Ok(_) => Ok(()),
        // Not every app or thread may have a status, and asking again would not change that.
        Err(refusal)
            if refusal.error.kind() == SendErrorKind::Rejected
                || refusal.detail == "unknown_method" =>
        {
            Err(unsupported(&refusal.error.to_string()))
        }
        Err(failure) => Err(failure.error),
    }
}
