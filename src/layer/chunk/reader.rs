use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, StreamExt};
use tokio::time::{Sleep, sleep};

use super::{Streaming, event_router::EventRouter, outbox::Outbox, plan::Plan};
use crate::{
    message::{Error, Event, FinishReason, Reply},
    turn::{Journal, PlannedPiece, Step, Stopped, Turn, UnsentParts},
};

/// A stream that is always ready must not starve the send beside it, or the runtime.
const EVENTS_PER_POLL: usize = 4_096;

/// A note waits this long for more text before it is sent by itself.
const NOTE_DELAY: Duration = Duration::from_secs(1);

/// Feeds a reply to an [`EventRouter`] whenever the sender waits for anything.
pub(super) struct Reader {
    reply: Option<Reply>,
    turn: Turn,
    stopped: Stopped,
    read_ahead: usize,
    /// Under a journal, a full outbox is refilled only once half of it is sent. A store writes a
    /// batch of pieces at less cost than each by itself.
    awaits_room: bool,
    router: EventRouter,
    pub(super) plan: Plan,
    error: Option<Error>,
    /// The chat may have seen some of the current part, which a restart cannot take back.
    is_part_shown: bool,
    /// There are events to read that this poll had no budget for.
    catching_up: bool,
    /// Runs while a note is held, and starts over when text comes.
    note_timer: Option<Pin<Box<Sleep>>>,
    was_cut_off: bool,
    /// Only a reply is journaled. A complete text is a notice, or comes from another service.
    pub(super) journal: Option<Arc<dyn Journal>>,
    /// From the first send or the first end of a part, until the reply is complete, the journal gets
    /// each change of the plan.
    is_journaling: bool,
    /// Whether a part is sent when it ends, so that a tool can wait for that.
    sends_parts: bool,
    unsent_parts: Option<UnsentParts>,
}

impl Reader {
    pub(super) fn new(mut reply: Option<Reply>, plan: Plan, turn: Turn, read_ahead: usize) -> Self {
        reply.iter_mut().for_each(Reply::accept_restarts);
        let journal = reply.as_ref().and_then(|_| turn.journal());
        Self {
            is_journaling: journal.is_some() && turn.is_continued(),
            journal,
            sends_parts: plan.streaming != Streaming::Off,
            unsent_parts: None,
            note_timer: None,
            was_cut_off: false,
            reply,
            stopped: turn.stopped(),
            router: EventRouter::new(&plan.settings, &turn),
            turn,
            read_ahead,
            awaits_room: false,
            plan,
            error: None,
            is_part_shown: false,
            catching_up: false,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.reply.is_none()
    }

    /// The request that is sent next.
    pub(super) fn front(&self) -> Option<&PlannedPiece> {
        self.plan.outbox.queue.front()
    }

    /// Records that the chat is about to see what is planned next.
    pub(super) fn mark_visible(&mut self) {
        self.turn.mark_visible();
        if !self.plan.outbox.has_ended_part() {
            self.is_part_shown = true;
            self.reply.iter_mut().for_each(Reply::refuse_restarts);
        }
    }

    /// Lets the tools go on that wait for the ended parts, if those are sent. No request may be in
    /// flight.
    pub(super) fn report_sent_parts(&mut self) {
        self.unsent_parts
            .take_if(|_| !self.plan.outbox.has_ended_part());
    }

    /// How the reply ended.
    pub(super) fn ending(&mut self) -> Result<Option<FinishReason>, Error> {
        self.error.take().map_or(Ok(self.router.finish_reason), Err)
    }

    pub(super) fn is_full(&self) -> bool {
        let bytes = self.plan.outbox.bytes;
        bytes >= self.read_ahead || (self.awaits_room && bytes > self.read_ahead / 2)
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
        mut poll: impl FnMut(&mut Self, &mut Context<'_>) -> Poll<T>,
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

    /// Reads the events that are ready, or with `wait` the rest of the reply, and then drops the
    /// stream. Says whether the reply is complete.
    pub(super) async fn cut_off(&mut self, wait: bool) -> bool {
        const LONGEST_REST: usize = 1 << 20;
        self.read_ahead = self.read_ahead.max(LONGEST_REST);
        (self.sends_parts, self.unsent_parts) = (false, None);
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
            // An empty reply is no error here, since the model had not finished.
            let _is_empty = self.router.finish(&mut self.plan);
            self.record();
        }
        self.is_complete()
    }

    fn is_complete(&self) -> bool {
        self.has_ended() && !self.was_cut_off && self.error.is_none() && !self.turn.is_stopped()
    }

    /// Appends a step to the journal, if there is one.
    pub(super) fn append(&self, step: impl FnOnce() -> Step) {
        if let Some(journal) = &self.journal {
            journal.append(step());
        }
    }

    /// Tells the journal that `piece`, which has left the plan, is sent next.
    pub(super) fn record_sending(&mut self, delivery_id: &Arc<str>, piece: &PlannedPiece) {
        if let Some(journal) = &self.journal {
            let outbox = &mut self.plan.outbox;
            journal.append(outbox.sending(delivery_id.clone(), piece.clone()));
            self.is_journaling = !journal.record().reply.is_complete;
            self.record();
        }
    }

    /// Tells the journal what waits to be sent.
    fn record(&mut self) {
        if let Some(journal) = self.journal.as_deref().filter(|_| self.is_journaling) {
            self.plan.outbox.record_changes(journal);
            if self.is_complete() {
                journal.append(Step::Completed(self.router.finish_reason));
                self.is_journaling = false;
            }
        }
    }

    fn read(&mut self, cx: &mut Context<'_>) {
        self.read_events(cx);
        if self.has_ended() || self.plan.notes.held_bytes() == 0 {
            self.note_timer = None;
        } else {
            let timer = || Box::pin(sleep(NOTE_DELAY));
            if self
                .note_timer
                .get_or_insert_with(timer)
                .poll_unpin(cx)
                .is_ready()
            {
                self.plan.release_notes_in_pause();
                self.note_timer = None;
            }
        }
        self.record();
    }

    fn read_events(&mut self, cx: &mut Context<'_>) {
        self.catching_up = false;
        if self.stopped.poll_unpin(cx).is_ready() {
            self.reply = None;
        }
        for _ in 0..EVENTS_PER_POLL {
            let is_full = self.is_full();
            self.awaits_room = is_full && self.journal.is_some();
            let Some(reply) = self.reply.as_mut().filter(|_| !is_full) else {
                return;
            };
            match reply.poll_next_unpin(cx) {
                Poll::Pending => return,
                // The restart was decided before the part was shown. Going on would
                // show a second beginning.
                Poll::Ready(Some(Ok(Event::Restart))) if self.is_part_shown => {
                    self.break_off(Error::new(
                        "the reply started over after the chat had seen it",
                    ));
                }
                Poll::Ready(Some(Ok(event))) => {
                    let ends_part = matches!(event, Event::EndOfPart);
                    if ends_part {
                        self.is_part_shown = false;
                        reply.accept_restarts();
                    } else if matches!(event, Event::Text(_)) {
                        self.note_timer = None;
                    }
                    self.router.feed(event, &mut self.plan);
                    if self.plan.cap.is_exceeded() {
                        self.end();
                    } else if ends_part {
                        self.end_part();
                    }
                }
                Poll::Ready(Some(Err(error))) => self.break_off(error),
                Poll::Ready(None) => self.end(),
            }
        }
        self.catching_up = true;
        cx.waker().wake_by_ref();
    }

    /// Runs before the next event is read, since that may start a tool.
    fn end_part(&mut self) {
        if self.sends_parts && self.unsent_parts.is_none() {
            self.unsent_parts = Some(UnsentParts::new(&self.turn));
        }
        // A piece that waits at the cap is in no journal, so a later run must cut its part again.
        if self.journal.is_some() && self.plan.cap.has_admitted_all() {
            self.is_journaling = true;
            self.record();
            self.append(|| Step::PartEnded);
        }
    }

    fn end(&mut self) {
        self.reply = None;
        if let Err(empty) = self.router.finish(&mut self.plan) {
            self.break_off(Error::new(empty));
        }
    }

    fn break_off(&mut self, error: Error) {
        self.reply = None;
        let record = self.journal.as_ref().map(|journal| journal.record());
        let asked_again = record.filter(|it| it.needs_reply() && self.turn.will_retry(&error));
        match asked_again.map(|record| record.has_begun()) {
            // The next run writes this part anew, which it can only if the chat sees none of it.
            Some(true) => self.plan.restart(),
            None if self.turn.is_visible() => drop(self.router.finish(&mut self.plan)),
            // Sending nothing keeps the message safe to redeliver.
            _ => self.plan.outbox = Outbox::default(),
        }
        self.error = Some(error);
    }
}
