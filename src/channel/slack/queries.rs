//! The calls that read from Slack during a turn. The turn goes on without their answers.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::api::Api;
use crate::{channel::Recent, message::SendErrorKind};

/// Shorter than any caller's deadline, or a Slack that hangs would never be paused.
const TIMEOUT: Duration = Duration::from_millis(2_500);

/// How long a call is left alone after it was refused, so that a new scope needs no restart.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(600);
const PAUSE_AFTER_OUTAGE: Duration = Duration::from_secs(30);
const DAY: Duration = Duration::from_secs(86_400);

/// Makes those calls, and does not repeat one that is bound to fail.
pub(super) struct Queries {
    pub(super) api: Api,
    /// Until when a method is not called: about one thing, or with `None` at all.
    paused: Recent<(&'static str, Option<String>), Instant>,
    /// Slack's refusals for want of a scope, each of which names it.
    logged: Recent<String, ()>,
}

impl Queries {
    pub(super) fn new(api: Api) -> Self {
        Self {
            api,
            paused: Recent::new(PAUSE_AFTER_REFUSAL),
            logged: Recent::new(DAY),
        }
    }

    /// `None` if it fails, or has failed lately. The first field says what is asked about.
    pub(super) async fn ask(&self, method: &'static str, fields: &[(&str, &str)]) -> Option<Value> {
        let subject = fields.first().map(|(_, id)| (*id).to_owned());
        let is_paused = |subject| self.paused.get((method, subject)) > Some(Instant::now());
        if is_paused(None) || is_paused(subject.clone()) {
            return None;
        }
        let (subject, pause) = match timeout(TIMEOUT, self.api.call_with_form(method, fields)).await
        {
            Ok(Ok(answer)) => return Some(answer),
            Ok(Err(refusal)) if refusal.detail == "missing_scope" => {
                let error = refusal.error.to_string();
                if self
                    .logged
                    .update(error.clone(), |seen| seen.replace(()))
                    .is_none()
                {
                    tracing::warn!(
                        error,
                        "the Slack app lacks a scope, so the model reads less"
                    );
                }
                // Each type of conversation has a scope of its own.
                let subject = subject.filter(|_| method.starts_with("conversations."));
                (subject, PAUSE_AFTER_REFUSAL)
            }
            Ok(Err(refusal)) if refusal.error.is_permanent() => {
                tracing::debug!(error = %refusal.error, "Slack refused a lookup");
                // That is no verdict on the channel's other threads.
                if refusal.detail == "thread_not_found" {
                    return None;
                }
                (subject, PAUSE_AFTER_REFUSAL)
            }
            Ok(Err(failure)) => {
                let error = failure.error;
                tracing::warn!(%error, "a lookup on Slack failed, so the model reads less");
                let asked = error
                    .retry_after()
                    .filter(|_| error.kind() == SendErrorKind::RateLimited);
                (None, asked.unwrap_or(PAUSE_AFTER_OUTAGE))
            }
            Err(_) => {
                tracing::warn!(
                    method,
                    "a lookup on Slack timed out, so the model reads less"
                );
                (None, PAUSE_AFTER_OUTAGE)
            }
        };
        let until = Instant::now() + pause.min(PAUSE_AFTER_REFUSAL);
        self.paused.set((method, subject), Some(until));
        None
    }
}
