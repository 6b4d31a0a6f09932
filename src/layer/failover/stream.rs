//! Passes a reply on, and starts it over elsewhere if it breaks while all of it can be taken back.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, Stream, StreamExt, future::BoxFuture};

use super::{
    LOG,
    run::{Answer, Verdict, cancelled},
};
use crate::{
    message::{Error, Event, LlmService, Reply, Restarts},
    turn::{Stopped, Turn},
};

pub(super) fn watch<S: LlmService>(answer: Answer<S>) -> Reply {
    let turn = answer.run.turn().clone();
    Reply::restartable(|restarts| Watched {
        restarts,
        is_final: false,
        has_begun: false,
        stopped: turn.stopped(),
        turn,
        phase: Phase::Streaming(Box::new(answer)),
        is_introduced: false,
        held: None,
    })
}

struct Watched<S> {
    turn: Turn,
    stopped: Stopped,
    phase: Phase<S>,
    restarts: Restarts,
    /// Whether the reader has a part of the answer that it will not forget.
    is_final: bool,
    /// Whether the reader has any of this attempt's answer.
    has_begun: bool,
    /// Whether this attempt's `Event::Model` has gone out.
    is_introduced: bool,
    /// The event that waits while one is made up for an inner service that sends none.
    held: Option<Event>,
}

enum Phase<S> {
    Streaming(Box<Answer<S>>),
    Restarting(BoxFuture<'static, Result<Answer<S>, Error>>),
    Over,
}

impl<S: LlmService> Watched<S> {
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Event, Error>>> {
        if let Some(event) = self.held.take() {
            return Poll::Ready(Some(Ok(event)));
        }
        if let Phase::Restarting(answering) = &mut self.phase {
            let answer = ready!(answering.poll_unpin(cx));
            self.phase = Phase::Streaming(Box::new(answer?));
            (self.is_introduced, self.has_begun) = (false, false);
        }
        let Phase::Streaming(answer) = &mut self.phase else {
            return Poll::Ready(None);
        };
        // Another Failover may be below.
        self.restarts.extend_to(&mut answer.reply);
        let inner = match ready!(answer.reply.poll_next_unpin(cx)) {
            Some(Ok(Event::Model(inner))) => Some(inner),
            Some(Ok(event)) if !self.is_introduced => {
                self.held = Some(event);
                None
            }
            Some(Err(error)) => match self.broke(error) {
                Some(item) => return Poll::Ready(Some(item)),
                None => return self.poll_event(cx),
            },
            next => return Poll::Ready(next),
        };
        self.is_introduced = true;
        Poll::Ready(Some(Ok(Event::Model(
            answer.run.answerer(&answer.pick, inner),
        ))))
    }

    /// Gives what the reader must be told, if anything.
    fn broke(&mut self, error: Error) -> Option<Result<Event, Error>> {
        let Phase::Streaming(answer) = mem::replace(&mut self.phase, Phase::Over) else {
            return None;
        };
        let Answer { mut run, pick, .. } = *answer;
        let is_announced = self.restarts.are_accepted();
        let can_be_forgotten = is_announced || !self.has_begun;
        let may_restart = can_be_forgotten && !self.is_final && !self.turn.is_visible();
        match run.failed(pick, error) {
            // With nowhere to go, the part that has arrived is better than nothing.
            Verdict::MoveOn(_) if !run.has_next() => Some(Err(run.exhausted())),
            Verdict::MoveOn(_) if may_restart => {
                tracing::debug!(target: LOG, "starting the reply over");
                self.phase = Phase::Restarting(run.answer().boxed());
                is_announced.then_some(Ok(Event::Restart))
            }
            Verdict::MoveOn(error) | Verdict::Final(error) => Some(Err(error)),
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

impl<S: LlmService> Stream for Watched<S> {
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
