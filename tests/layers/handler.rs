//! A stand-in for all that is below an admitting layer.

use std::{
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tokio::time::{Instant, sleep};
use tower::Service;
use tower_reply::{Error, Inbound, Outcome};

use crate::support::ms;

/// Records each message, takes its time over talk, and fails or panics on one that says so.
#[derive(Clone, Debug)]
pub struct Handler {
    started: Instant,
    duration: Duration,
    seen: Arc<Mutex<Vec<(u128, Inbound)>>>,
}

impl Handler {
    pub fn taking(milliseconds: u64) -> Self {
        Self {
            started: Instant::now(),
            duration: ms(milliseconds),
            seen: Arc::default(),
        }
    }

    /// The millisecond and the text of every message.
    pub fn timeline(&self) -> Vec<String> {
        let seen = self.seen.lock().unwrap();
        seen.iter()
            .map(|(at, message)| format!("{at} {}", message.text()))
            .collect()
    }

    pub fn take(&self) -> Vec<Inbound> {
        self.seen
            .lock()
            .unwrap()
            .drain(..)
            .map(|(_, message)| message)
            .collect()
    }
}

impl Service<Inbound> for Handler {
    type Response = Outcome;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Outcome, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        let text = message.text().to_owned();
        let duration = if text.starts_with('/') {
            Duration::ZERO
        } else {
            self.duration
        };
        let at = self.started.elapsed().as_millis();
        self.seen.lock().unwrap().push((at, message));
        async move {
            if !duration.is_zero() {
                sleep(duration).await;
            }
            assert!(!text.contains("panic"), "scripted panic");
            match text.contains("fail") {
                true => Err(Error::new("scripted failure")),
                false => Ok(Outcome::Answered),
            }
        }
        .boxed()
    }
}
