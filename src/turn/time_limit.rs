//! Bounds the model's part of a turn.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{FutureExt, Stream, StreamExt};
use tokio::time::{Instant, Sleep, sleep};

use super::{Turn, WaitingTime};
use crate::message::{Delivery, Error, Event, FinishReason, Reply};

/// A reader that is absent for longer after an event is waiting for its platform. A shorter absence
/// counts, or a stream that is always ready would never run out of time.
const LONGEST_READ: Duration = Duration::from_millis(100);

/// The model's part of a turn took longer than its [limit](with_time_limit).
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the model did not finish within {limit:?}")]
pub struct TimeLimitExceeded {
    limit: Duration,
}

/// Gives `delivery` and its reply `limit` in all, as [`DeliverLayer`](crate::DeliverLayer) does.
/// Neither the time [in a queue](WaitingTime) counts, nor that in which the reply is not read.
///
/// At the limit the model's call is dropped, and [`Turn::get`] finds a [`TimeLimitExceeded`]. Before
/// the reply has begun, that is the error too. A reply that has begun ends with
/// [`FinishReason::Other`], so that the chat gets what was written.
pub async fn with_time_limit(
    turn: &Turn,
    limit: Duration,
    delivery: impl Future<Output = Result<Delivery, Error>>,
) -> Result<Delivery, Error> {
    let mut budget = Budget {
        turn: turn.clone(),
        limit,
        used: Duration::ZERO,
        polled_at: Instant::now(),
        was_pending: false,
        timer: None,
    };
    let mut delivery = pin!(delivery);
    let delivery = poll_fn(|cx| budget.poll(cx, |cx| delivery.as_mut().poll(cx)));
    let delivery = delivery.await.map_err(Error::new)??;
    Ok(delivery.map_reply(|reply| {
        reply.wrap(|reply| LimitedReply {
            reply: Some(reply),
            budget,
        })
    }))
}

struct Budget {
    turn: Turn,
    limit: Duration,
    /// With the time in a queue.
    used: Duration,
    polled_at: Instant,
    was_pending: bool,
    /// It may fire early, and is then set again.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Budget {
    fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, TimeLimitExceeded>> {
        let now = Instant::now();
        let gap = now - std::mem::replace(&mut self.polled_at, now);
        self.used += match self.was_pending {
            true => gap,
            false => gap.min(LONGEST_READ),
        };
        if self.used >= self.limit && self.left().is_zero() {
            let exceeded = TimeLimitExceeded { limit: self.limit };
            self.turn.insert(exceeded);
            return Poll::Ready(Err(exceeded));
        }
        let polled = work(cx);
        self.was_pending = polled.is_pending();
        if self.was_pending {
            let mut is_due = |timer: &mut Pin<Box<Sleep>>| timer.poll_unpin(cx).is_ready();
            while self.timer.as_mut().is_none_or(&mut is_due) {
                // A queued turn uses none of what is left, however little that is.
                self.timer = Some(Box::pin(sleep(self.left().max(LONGEST_READ))));
            }
        }
        polled.map(Ok)
    }

    fn left(&self) -> Duration {
        let allowed = self.limit.saturating_add(WaitingTime::of(&self.turn));
        allowed.saturating_sub(self.used)
    }
}

struct LimitedReply {
    /// `None` past the limit.
    reply: Option<Reply>,
    budget: Budget,
}

impl Stream for LimitedReply {
    type Item = Result<Event, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let Some(reply) = &mut this.reply else {
            return Poll::Ready(None);
        };
        let next = ready!(this.budget.poll(cx, |cx| reply.poll_next_unpin(cx)));
        Poll::Ready(next.unwrap_or_else(|_| {
            this.reply = None;
            Some(Ok(Event::Finish(FinishReason::Other)))
        }))
    }
}
