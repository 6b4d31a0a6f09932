use std::{
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{FutureExt, StreamExt};

use super::{event_router::EventRouter, plan::Plan};
use crate::{
    message::{Error, Event, FinishReason, Reply},
    turn::{Journal, Stopped, Turn},
};

/// A stream that is always ready must not starve the send beside it, or the runtime.
const EVENTS_PER_POLL: usize = 4_096;

/// Feeds a reply to a [`EventRouter`] whenever the sender waits for anything.
pub(super) struct Reader {
    reply: Option<Reply>,
    turn: Turn,
    stopped: Stopped,
    read_ahead: usize,
    router: EventRouter,
    error: Option<Error>,
    /// The chat may have seen some of the current part, which a restart cannot take back.
    is_part_shown: bool,
    /// There are events to read that this poll had no budget for.
    catching_up: bool,
    /// Only a reply is recorded: a complete text is a notice, or some service's own.
    pub(super) journal: Option<Arc<Journal>>,
    was_cut_off: bool,
}

impl Reader {
    pub(super) fn new(
        mut reply: Option<Reply>,
        router: EventRouter,
        turn: Turn,
        read_ahead: usize,
    ) -> Self {
        reply.iter_mut().for_each(Reply::accept_restarts);
        let stopped = turn.stopped();
        Self {
            journal: reply.as_ref().and_then(|_| turn.journal()),
            was_cut_off: false,
            reply,
            turn,
            stopped,
            read_ahead,
            router,
            error: None,
            is_part_shown: false,
            catching_up: false,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.reply.is_none()
    }

    pub(super) fn plan(&self) -> &Plan {
        &self.router.plan
    }

    pub(super) fn plan_mut(&mut self) -> &mut Plan {
        &mut self.router.plan
    }

    /// Records that the chat is about to see what is planned next.
    pub(super) fn mark_visible(&mut self) {
        self.turn.mark_visible();
        if !self.plan().next_is_of_ended_part() {
            self.is_part_shown = true;
            self.reply.iter_mut().for_each(Reply::refuse_restarts);
        }
    }

    /// How the reply ended.
    pub(super) fn ending(&mut self) -> Result<Option<FinishReason>, Error> {
        self.error.take().map_or(Ok(self.router.finish_reason), Err)
    }

    pub(super) fn is_full(&self) -> bool {
        self.router.plan.queued_bytes() >= self.read_ahead
    }

    /// Reads while `work` runs.
    pub(super) async fn alongside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            self.read(cx);
            work.as_mut().poll(cx)
        })
        .await
    }

    /// Reads until `poll` has an answer, or the turn is stopped.
    pub(super) async fn until<T>(
        &mut self,
        mut poll: impl FnMut(&Self, &mut Context<'_>) -> Poll<T>,
    ) -> Option<T> {
        poll_fn(|cx| {
            self.read(cx);
            if self.turn.is_stopped() {
                Poll::Ready(None)
            } else {
                poll(self, cx).map(Some)
            }
        })
        .await
    }

    /// Takes what the model has written already, or with `wait` all that it writes, and stops
    /// there. Says whether that was all.
    pub(super) async fn cut_off(&mut self, wait: bool) -> bool {
        const LONGEST_REST: usize = 1 << 20;
        self.read_ahead = self.read_ahead.max(LONGEST_REST);
        self.until(|reader, _| {
            if reader.catching_up || (wait && !reader.has_ended() && !reader.is_full()) {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        })
        .await;
        if self.reply.take().is_some() {
            self.was_cut_off = true;
            // The answer may have been still to come.
            let _is_empty = self.router.finish();
            self.record();
        }
        self.is_complete()
    }

    fn is_complete(&self) -> bool {
        self.has_ended() && !self.was_cut_off && self.error.is_none() && !self.turn.is_stopped()
    }

    /// Tells the journal what waits to be sent.
    pub(super) fn record(&self) {
        if let Some(journal) = &self.journal {
            journal.update(|transcript| {
                transcript.waiting.clone_from(self.plan().queued());
                transcript.complete = self.is_complete();
                let reason = self.router.finish_reason;
                transcript.at_token_limit = reason == Some(FinishReason::Length);
                transcript.ended_early = reason.is_some_and(|reason| !reason.is_whole());
            });
        }
    }

    fn read(&mut self, cx: &mut Context<'_>) {
        let before = (self.plan().queued().len(), self.has_ended());
        self.read_events(cx);
        if before != (self.plan().queued().len(), self.has_ended()) {
            self.record();
        }
    }

    fn read_events(&mut self, cx: &mut Context<'_>) {
        self.catching_up = false;
        if self.stopped.poll_unpin(cx).is_ready() {
            self.reply = None;
        }
        for _ in 0..EVENTS_PER_POLL {
            let is_full = self.is_full();
            let Some(reply) = self.reply.as_mut().filter(|_| !is_full) else {
                return;
            };
            match reply.poll_next_unpin(cx) {
                Poll::Pending => return,
                // It was held up on its way here. Going on would show a second beginning.
                Poll::Ready(Some(Ok(Event::Restart))) if self.is_part_shown => {
                    self.break_off(Error::new(
                        "the reply started over after the chat had seen it",
                    ));
                }
                Poll::Ready(Some(Ok(event))) => {
                    if matches!(event, Event::EndOfPart) {
                        self.is_part_shown = false;
                        reply.accept_restarts();
                    }
                    self.router.feed(event);
                    if self.router.plan.is_shortened() {
                        self.end();
                    }
                }
                Poll::Ready(Some(Err(error))) => self.break_off(error),
                Poll::Ready(None) => self.end(),
            }
        }
        self.catching_up = true;
        cx.waker().wake_by_ref();
    }

    fn end(&mut self) {
        self.reply = None;
        if let Err(empty) = self.router.finish() {
            self.break_off(Error::new(empty));
        }
    }

    fn break_off(&mut self, error: Error) {
        self.reply = None;
        self.error = Some(error);
        if self.turn.is_visible() {
            let _is_empty = self.router.finish();
        } else {
            // Sending nothing keeps the message safe to redeliver.
            self.router.plan.forget_ended_parts();
            self.router.restart();
        }
    }
}
