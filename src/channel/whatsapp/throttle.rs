//! Makes the wait grow fourfold while Meta keeps throttling, as it asks.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    channel::Recent,
    message::{SendError, SendErrorKind},
};

const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// The latest wait of each chat, and under `None` of the whole bot. Clones share them.
#[derive(Clone)]
pub(super) struct Throttle(Recent<Option<String>, Wait>);

#[derive(Clone, Copy)]
struct Wait {
    since: Instant,
    length: Duration,
}

impl Throttle {
    pub(super) fn new() -> Self {
        Self(Recent::new(2 * LONGEST_WAIT))
    }

    /// Awaits a send to `chat`, and lengthens the wait that its error names.
    pub(super) async fn watch<T>(
        &self,
        chat: &str,
        send: impl Future<Output = Result<T, SendError>>,
    ) -> Result<T, SendError> {
        let started = Instant::now();
        // A request that began before a wait was over says nothing of whether that was long enough.
        let was_over = |wait: &Wait| started.saturating_duration_since(wait.since) >= wait.length;
        match send.await {
            Ok(sent) => {
                for key in [None, Some(chat.to_owned())] {
                    self.0.update(key, |wait| wait.take_if(|it| was_over(it)));
                }
                Ok(sent)
            }
            Err(error) if error.kind() == SendErrorKind::RateLimited => {
                let least = error.retry_after().unwrap_or_default();
                let key = (!error.is_bot_wide()).then(|| chat.to_owned());
                let length = self.0.update(key, |wait| {
                    let length = match *wait {
                        Some(last) if !was_over(&last) => return last.length,
                        Some(last) => last.length * 4,
                        None => least,
                    };
                    let (since, length) = (Instant::now(), length.max(least).min(LONGEST_WAIT));
                    wait.insert(Wait { since, length }).length
                });
                Err(error.with_retry_after(length.max(least)))
            }
            Err(error) => Err(error),
        }
    }
}
