use std::{
    convert::identity,
    mem,
    task::{Context, Poll},
};

use tokio::time::Instant;
use tower::Service;

use super::{
    LOG, QueueLayer, QueueMode,
    lines::{Entry, Lines, Listing},
    stoppable::Stoppable,
};
use crate::{
    message::{BoxError, Error, FromOutcome, Inbound, Intent, Overloaded},
    turn::StoppedSomething,
    util::{Batch, BatchFuture, Millis, boxed_future, call_ready, inner_accessors, lock},
};

/// The service of [`QueueLayer`].
#[derive(Clone, Debug)]
pub struct Queue<S> {
    pub(super) inner: S,
    pub(super) layer: QueueLayer,
}

boxed_future! {
    /// The future of [`Queue`].
    ResponseFuture<T> => Result<T, Error>
}

impl<S> Queue<S> {
    inner_accessors!();
}

impl<S> Queue<S>
where
    S: Service<
            Inbound,
            Response: FromOutcome + Send + 'static,
            Error: Into<BoxError>,
            Future: Send + 'static,
        > + Clone
        + Send
        + 'static,
{
    fn admit(&self, mut message: Inbound, intent: Intent) -> ResponseFuture<S::Response> {
        let limits = self.layer.limits;
        let is_plain = intent == Intent::Chat && message.directives().is_empty();
        let lines = &mut *lock(&self.layer.lines);
        if let Some(line) = lines.by_chat.get_mut(message.address()) {
            if intent == Intent::Reset {
                tracing::debug!(target: LOG, chat = %message.address(), "stopped the running turn for a reset");
                line.stop_for(&message);
                line.stop_running();
            }
            if line.waiting() >= limits.max_depth && intent != Intent::Reset {
                let report = !mem::replace(&mut line.overflow_reported, true);
                return self.overflow(
                    &message,
                    Overloaded::new("the chat's queue", limits.max_depth),
                    report,
                );
            }
            let interrupts = limits.mode == QueueMode::Interrupt;
            if interrupts && message.is_talk() {
                line.interrupt_for(&message);
            }
            if is_plain
                && limits.mode != QueueMode::Followup
                && let Some(entry) = line.collecting_for(&message, interrupts)
            {
                let (turn, chat) = (message.turn().clone(), message.address().clone());
                match entry.batch.join(message, Stoppable(self.inner.clone())) {
                    Ok(future) => {
                        entry.turns.push(turn);
                        tracing::debug!(
                            target: LOG,
                            %chat,
                            messages = entry.turns.len(),
                            "collected into the next turn"
                        );
                        return ResponseFuture::new(future);
                    }
                    Err(returned) => message = returned,
                }
            }
        }
        if lines.turns >= limits.max_turns {
            return self.overflow(
                &message,
                Overloaded::new("the queue of all chats", limits.max_turns),
                true,
            );
        }
        ResponseFuture::new(self.start_turn(lines, message, is_plain))
    }

    fn start_turn(
        &self,
        lines: &mut Lines,
        message: Inbound,
        is_plain: bool,
    ) -> BatchFuture<Inbound, S::Response> {
        let (chat, number) = (message.address().clone(), lines.next_number);
        lines.next_number += 1;
        lines.turns += 1;

        let mut ticket = lines.order.take(chat.clone());
        let listing = Listing {
            lines: self.layer.lines.clone(),
            chat: chat.clone(),
            number,
        };
        let waiting_since = (!ticket.is_first()).then(|| {
            let ahead = lines
                .by_chat
                .get(&chat)
                .map_or(0, |line| line.entries.len());
            tracing::debug!(target: LOG, %chat, ahead, "held behind the running turn");
            Instant::now()
        });
        let gate = async move {
            ticket.wait().await;
            tracing::debug!(
                target: LOG,
                chat = %listing.chat,
                waited = waiting_since.map(|since| display(Millis(since.elapsed()))),
                "began its turn"
            );
            (listing, ticket)
        };
        let (sender, session) = (
            message.sender().shared_id(),
            message.session().map(Into::into),
        );
        let (turns, is_talk) = (vec![message.turn().clone()], message.is_talk());
        let (batch, future) = Batch::start(
            message,
            Stoppable(self.inner.clone()),
            gate,
            Inbound::merge,
            |message| Some(message),
            identity,
        );
        lines.by_chat.entry(chat).or_default().entries.push(Entry {
            number,
            sender,
            session,
            is_plain,
            is_talk,
            batch,
            turns,
        });
        future
    }

    fn overflow(
        &self,
        message: &Inbound,
        full: Overloaded,
        report: bool,
    ) -> ResponseFuture<S::Response> {
        let chat = message.address().clone();
        // An inbox brings the message again, so there is nothing to tell the chat.
        if message.turn().journal().is_some() {
            tracing::debug!(target: LOG, %chat, "left a message in its inbox: {full}");
            return ResponseFuture::new(async { Err(Error::new(full)) });
        }
        tracing::warn!(target: LOG, %chat, "turned a message away: {full}");
        let notice = self.layer.overflow_notice.clone().filter(|_| report);
        ResponseFuture::new(async move {
            if let Some(notify) = notice {
                notify(chat).await;
            }
            Err(Error::new(full))
        })
    }
}

impl<S> Service<Inbound> for Queue<S>
where
    S: Service<
            Inbound,
            Response: FromOutcome + Send + 'static,
            Error: Into<BoxError>,
            Future: Send + 'static,
        > + Clone
        + Send
        + 'static,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, message: Inbound) -> Self::Future {
        let intent = message.intent();
        if !intent.overtakes() {
            return self.admit(message, intent);
        }
        let stop = || {
            lock(&self.layer.lines)
                .by_chat
                .get(message.address())
                .is_some_and(|line| line.stop_for(&message))
        };
        if intent == Intent::Stop && stop() {
            tracing::debug!(target: LOG, chat = %message.address(), "stopped the sender's turns");
            message.turn().insert(StoppedSomething);
        }
        tracing::debug!(target: LOG, chat = %message.address(), "passed ahead of the line");
        let mut inner = self.inner.clone();
        ResponseFuture::new(async move { call_ready(&mut inner, message).await })
    }
}
