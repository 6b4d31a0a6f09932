//! Passes a reply on, and restarts it on another target if it breaks before the chat has seen any.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, Stream, StreamExt, future::BoxFuture};

use super::{
    LOG,
    prompt::{ActiveReply, cancelled},
    search::Decision,
};
use crate::{
    message::{Error, Event, LlmService, Reply, Restarts},
    turn::{Stopped, Turn},
};

pub(super) fn with_restarts<S: LlmService>(answer: ActiveReply<S>) -> Reply {
    let turn = answer.run.caller.prompt.turn().clone();
    Reply::restartable(|restarts| FailoverStream {
        restarts,
        is_final: false,
        has_begun: false,
        stopped: turn.stopped(),
        turn,
        active: Some(answer),
        restarting: None,
        sent_model: false,
        held: None,
    })
}

struct FailoverStream<S> {
    turn: Turn,
    stopped: Stopped,
    /// `None` during a restart, and after an error.
    active: Option<ActiveReply<S>>,
    restarting: Option<BoxFuture<'static, Result<ActiveReply<S>, Error>>>,
    restarts: Restarts,
    /// Whether the reader has a part of the answer that it will not forget.
    is_final: bool,
    /// Whether the reader has any of this attempt's answer.
    has_begun: bool,
    /// Whether this attempt's `Event::Model` has gone out.
    sent_model: bool,
    /// Held back while an `Event::Model` goes out for an inner service that sends none.
    held: Option<Event>,
}

// No field is ever pinned.
impl<S> Unpin for FailoverStream<S> {}

impl<S: LlmService> FailoverStream<S> {
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Event, Error>>> {
        if let Some(event) = self.held.take() {
            return Poll::Ready(Some(Ok(event)));
        }
        if let Some(restarting) = &mut self.restarting {
            let answer = ready!(restarting.poll_unpin(cx));
            self.restarting = None;
            self.active = Some(answer?);
            (self.sent_model, self.has_begun) = (false, false);
        }
        let Some(answer) = &mut self.active else {
            return Poll::Ready(None);
        };
        // Another Failover may be below.
        self.restarts.extend_to(&mut answer.reply);
        let inner = match ready!(answer.reply.poll_next_unpin(cx)) {
            Some(Ok(Event::Model(inner))) => Some(inner),
            Some(Ok(event)) if !self.sent_model => {
                self.held = Some(event);
                None
            }
            Some(Err(error)) => match self.on_error(error) {
                Some(item) => return Poll::Ready(Some(item)),
                None => return self.poll_event(cx),
            },
            next => return Poll::Ready(next),
        };
        self.sent_model = true;
        Poll::Ready(Some(Ok(Event::Model(
            answer.run.search.answerer(&answer.pick, inner),
        ))))
    }

    /// Starts over if it can. Returns the item to pass to the reader, if any.
    fn on_error(&mut self, error: Error) -> Option<Result<Event, Error>> {
        let ActiveReply { mut run, pick, .. } = self.active.take()?;
        let is_announced = self.restarts.are_accepted();
        let can_be_forgotten = is_announced || !self.has_begun;
        let may_restart = can_be_forgotten && !self.is_final && !self.turn.is_visible();
        match run.search.failed(pick, run.caller.assess(error)) {
            // With no target left, the reader keeps the part that has arrived.
            Decision::TryNext(_) if !run.search.has_next() => Some(Err(run.search.exhausted())),
            Decision::TryNext(_) if may_restart => {
                tracing::debug!(target: LOG, "starting the reply over");
                self.restarting = Some(run.start().boxed());
                is_announced.then_some(Ok(Event::Restart))
            }
            Decision::TryNext(error) | Decision::Final(error) => Some(Err(error)),
        }
    }
}

/// Whether a second answer after this event would read as more of the first.
fn is_part_of_answer(event: &Event) -> bool {
    match event {
        Event::Text(text) => !text.is_empty(),
        Event::Model(_) | Event::Reasoning(_) | Event::Note(_) | Event::Usage(_) => false,
        _ => true,
    }
}

impl<S: LlmService> Stream for FailoverStream<S> {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if !self.turn.is_stopped() {
            if let Poll::Ready(next) = self.poll_event(cx) {
                match &next {
                    Some(Ok(Event::Restart)) => self.has_begun = false,
                    Some(Ok(Event::EndOfPart)) => self.is_final = true,
                    Some(Ok(event)) if is_part_of_answer(event) => {
                        self.has_begun = true;
                        self.is_final |= !self.restarts.are_accepted();
                    }
                    _ => {}
                }
                return Poll::Ready(next);
            }
            ready!(self.stopped.poll_unpin(cx));
        }
        // The `Reply` around this stream drops it at the first error.
        Poll::Ready(Some(Err(cancelled())))
    }
}
