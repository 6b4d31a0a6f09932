use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::sleep;

use super::Reconnect;
use crate::{
    message::{SendError, SendErrorKind},
    util::{Backoff, lock},
};

const CHECK_INTERVAL: Duration = Duration::from_secs(300);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(3_600);

/// Whether a receiver is connected to its platform. Clones are the same gauge.
#[derive(Clone, Debug, Default)]
pub struct Health(Arc<Mutex<Option<String>>>);

impl Health {
    /// Why the receiver is down, or `None` while it is up.
    pub fn problem(&self) -> Option<String> {
        lock(&self.0).clone()
    }

    /// Records that the receiver works.
    pub fn set_up(&self) {
        *lock(&self.0) = None;
    }

    /// Records why it does not.
    pub fn set_down(&self, problem: impl Into<String>) {
        *lock(&self.0) = Some(problem.into());
    }

    /// Repeats a call to the platform until it succeeds. The gauge is down from a refusal of the
    /// credentials until then.
    pub async fn retry<T, F>(&self, call: impl Fn() -> F) -> T
    where
        F: Future<Output = Result<T, SendError>>,
    {
        let mut reconnect = Reconnect::new(Backoff::new(Duration::from_secs(2), LONGEST_BACKOFF));
        loop {
            let error = match call().await {
                Ok(answer) => {
                    self.set_up();
                    return answer;
                }
                Err(error) => error,
            };
            let wait = match error.kind() {
                SendErrorKind::Rejected => CHECK_INTERVAL,
                _ => reconnect.after_failure(error.retry_after()),
            };
            let wait = wait.min(LONGEST_WAIT);
            let mut step = "";
            if error.kind() == SendErrorKind::BadCredentials {
                step = "; copy its token from the platform again, and restart with it";
                self.set_down(error.to_string());
            }
            tracing::warn!(%error, ?wait, "a call to the platform failed, and will be repeated{step}");
            sleep(wait).await;
        }
    }

    /// Asks who the bot is, now and every five minutes, and is down while the credentials are
    /// refused. It never ends, since a token can expire, and a permission can be granted, without a
    /// restart.
    pub async fn watch_credentials<F>(&self, identify: impl Fn() -> F) -> Infallible
    where
        F: Future<Output = Result<String, SendError>>,
    {
        let bot = self.retry(&identify).await;
        tracing::info!(bot, "connected");
        loop {
            sleep(CHECK_INTERVAL).await;
            self.retry(&identify).await;
        }
    }
}
