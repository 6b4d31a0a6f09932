use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::Instant;
use tower::Service;

use crate::{
    message::{Action, BoxError, Error, Outbound, PieceKind, Receipt, Text},
    util::{boxed_future, lock},
};

/// A [`ChannelSink`](crate::ChannelSink) that records what it is sent and when, and fails on cue.
/// Clones share the record.
///
/// ```
/// use std::time::Duration;
/// use tower_reply::{message::SendError, testing::RecordingSink};
///
/// let sink = RecordingSink::new().with_failure(2, SendError::rate_limited(Duration::from_secs(33)));
/// ```
#[derive(Clone, Debug)]
pub struct RecordingSink(Arc<Mutex<Log>>);

#[derive(Debug)]
struct Log {
    started: Instant,
    latency: Duration,
    failures: HashMap<usize, Error>,
    attempts: Vec<Record>,
    typing: Vec<Duration>,
}

/// One request that a [`RecordingSink`] was given.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// The request.
    pub outbound: Outbound,
    /// When it came, counted from the making of the sink.
    pub at: Duration,
    /// The sink's answer. A message's id is the number of its request.
    pub result: Result<Receipt, Error>,
}

boxed_future! {
    /// The future of [`RecordingSink`].
    SinkFuture => Result<Receipt, Error>
}

impl RecordingSink {
    /// A sink that takes everything at once.
    pub fn new() -> Self {
        let log = Log {
            started: Instant::now(),
            latency: Duration::ZERO,
            failures: HashMap::new(),
            attempts: Vec::new(),
            typing: Vec::new(),
        };
        Self(Arc::new(Mutex::new(log)))
    }

    /// Fails request number `request`, counted from 1 and with typing left out.
    #[must_use]
    pub fn with_failure(self, request: usize, error: impl Into<BoxError>) -> Self {
        lock(&self.0).failures.insert(request, Error::new(error));
        self
    }

    /// Makes each request take this long.
    #[must_use]
    pub fn with_latency(self, latency: Duration) -> Self {
        lock(&self.0).latency = latency;
        self
    }

    /// Every request but typing, failed ones included.
    pub fn attempts(&self) -> Vec<Record> {
        lock(&self.0).attempts.clone()
    }

    /// The requests that succeeded, without typing.
    pub fn sent(&self) -> Vec<Record> {
        self.attempts()
            .into_iter()
            .filter(|record| record.result.is_ok())
            .collect()
    }

    /// The text messages as the chat shows them now, with edits applied.
    pub fn texts(&self) -> Vec<String> {
        let mut shown: Vec<(Receipt, Text)> = Vec::new();
        for record in self.attempts() {
            let Ok(receipt) = record.result else { continue };
            match record.outbound.action().clone() {
                Action::Text(text) | Action::Buttons { text, .. } => shown.push((receipt, text)),
                Action::Batch(texts) => {
                    shown.extend(texts.into_iter().map(|text| (receipt.clone(), text)))
                }
                Action::Edit { message_id, text } => {
                    if let Some(message) = shown
                        .iter_mut()
                        .find(|(id, _)| id.message_id() == Some(&message_id))
                    {
                        message.1 = text;
                    }
                }
                _ => {}
            }
        }
        shown
            .into_iter()
            .map(|(_, text)| text.as_str().to_owned())
            .collect()
    }

    /// When each typing sign came, counted from the making of the sink.
    pub fn typing(&self) -> Vec<Duration> {
        lock(&self.0).typing.clone()
    }
}

impl Default for RecordingSink {
    fn default() -> Self {
        Self::new()
    }
}

impl Service<Outbound> for RecordingSink {
    type Response = Receipt;
    type Error = Error;
    type Future = SinkFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, outbound: Outbound) -> SinkFuture {
        let mut log = lock(&self.0);
        let (at, latency) = (log.started.elapsed(), log.latency);
        let mut result = Ok(Receipt::default());
        if outbound.kind() == PieceKind::Status {
            log.typing.push(at);
        } else {
            let number = log.attempts.len() + 1;
            result = log
                .failures
                .remove(&number)
                .map_or_else(|| Ok(Receipt::new(number.to_string())), Err);
            log.attempts.push(Record {
                outbound,
                at,
                result: result.clone(),
            });
        }
        SinkFuture::new(async move {
            if !latency.is_zero() {
                tokio::time::sleep(latency).await;
            }
            result
        })
    }
}
