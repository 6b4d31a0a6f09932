use std::{
    convert::identity,
    mem,
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use tokio::time::Instant;
use tower::Service;

use super::{
    LOG, QueueConfig, QueueMode,
    chats::{Chats, QueuedTurn, QueuedTurnGuard},
    stoppable::stoppable,
};
use crate::{
    message::{
        Address, BoxError, Error, FromOutcome, Inbound, Intent, Lines, NotReady, Overloaded,
    },
    turn::StoppedSomething,
    util::{
        Batch, BatchFuture, BatchService, Millis, boxed_future, debug_fields, inner_accessors,
        lock, ready,
    },
};

/// The service of [`QueueLayer`](super::QueueLayer).
#[derive(Clone, Debug)]
pub struct Queue<S> {
    pub(super) inner: S,
    pub(super) shared: Shared,
}

#[derive(Clone, Default)]
pub(super) struct Shared {
    pub(super) config: QueueConfig,
    pub(super) chats: Arc<Mutex<Chats>>,
    pub(super) overflow_notice: Option<Arc<Notify>>,
}

type Notify = dyn Fn(Address, Lines) -> BoxFuture<'static, ()> + Send + Sync;

debug_fields!(Shared, config);

boxed_future! {
    /// The future of [`Queue`].
    ResponseFuture<T> => Result<T, Error>
}

impl<S> Queue<S> {
    inner_accessors!();
}

impl Shared {
    fn admit<S>(
        &self,
        inner: &S,
        mut message: Inbound,
        intent: Intent,
    ) -> ResponseFuture<S::Response>
    where
        S: BatchService<Inbound> + Clone,
    {
        let config = self.config;
        let is_plain = intent == Intent::Chat && message.directives().is_empty();
        let chats = &mut *lock(&self.chats);
        if let Some(queue) = chats.by_chat.get_mut(message.address()) {
            if intent == Intent::Reset {
                tracing::debug!(target: LOG, chat = %message.address(), "stopped the running turn for a reset");
                queue.stop_for(&message);
                queue.stop_running();
            }
            if queue.waiting_like(&message) >= config.max_depth && intent != Intent::Reset {
                let report =
                    !message.is_send() && !mem::replace(&mut queue.overflow_reported, true);
                let full = Overloaded::new("the chat's queue", config.max_depth);
                return self.overflow(&message, full, report);
            }
            let interrupts = config.mode == QueueMode::Interrupt;
            // A second tap must not cut off the call that the first one approved.
            if interrupts && message.is_message() && message.is_talk() {
                queue.interrupt_for(&message);
            }
            if is_plain
                && config.mode != QueueMode::Followup
                && let Some(entry) = queue.collecting_for(&message, interrupts)
            {
                let (turn, chat) = (message.turn().clone(), message.address().clone());
                match entry
                    .batch
                    .join(message, stoppable(inner.clone(), turn.clone()))
                {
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
        if chats.turns >= config.max_turns {
            let full = Overloaded::new("the queue of all chats", config.max_turns);
            return self.overflow(&message, full, !message.is_send());
        }
        message.turn().acknowledge();
        ResponseFuture::new(self.start_turn(inner, chats, message, is_plain))
    }

    fn start_turn<S: BatchService<Inbound> + Clone>(
        &self,
        inner: &S,
        chats: &mut Chats,
        message: Inbound,
        is_plain: bool,
    ) -> BatchFuture<Inbound, S::Response> {
        let (chat, number) = (message.address().clone(), chats.next_number);
        chats.next_number += 1;
        chats.turns += 1;

        let mut ticket = chats.order.take(chat.clone());
        let guard = QueuedTurnGuard {
            chats: self.chats.clone(),
            chat: chat.clone(),
            number,
        };
        let waiting_since = (!ticket.is_first()).then(|| {
            let ahead = chats
                .by_chat
                .get(&chat)
                .map_or(0, |queue| queue.entries.len());
            tracing::debug!(target: LOG, %chat, ahead, "held behind the running turn");
            Instant::now()
        });
        let gate = async move {
            ticket.wait().await;
            tracing::debug!(
                target: LOG,
                chat = %guard.chat,
                waited = waiting_since.map(|since| display(Millis(since.elapsed()))),
                "began its turn"
            );
            (guard, ticket)
        };
        let (sender, session) = (
            message.sender().shared_id(),
            message.session().map(Into::into),
        );
        let (turns, is_talk) = (vec![message.turn().clone()], message.is_talk());
        let (is_send, can_be_stopped) = (message.is_send(), message.can_be_stopped());
        let inner = stoppable(inner.clone(), message.turn().clone());
        let (batch, future) = Batch::start(
            message,
            inner,
            gate,
            Inbound::merge,
            |it| Some(it),
            identity,
        );
        chats
            .by_chat
            .entry(chat)
            .or_default()
            .entries
            .push(QueuedTurn {
                number,
                sender,
                session,
                is_plain,
                is_talk,
                is_send,
                can_be_stopped,
                batch,
                turns,
            });
        future
    }

    fn overflow<T>(&self, message: &Inbound, full: Overloaded, report: bool) -> ResponseFuture<T> {
        let chat = message.address().clone();
        // An inbox brings the message again, so there is nothing to tell the chat.
        if message.turn().journal().is_some() {
            tracing::debug!(target: LOG, %chat, "left a message in its inbox: {full}");
            return ResponseFuture::new(async { Err(Error::new(full)) });
        }
        tracing::warn!(target: LOG, %chat, "turned a message away: {full}");
        let notice = self.overflow_notice.clone().filter(|_| report);
        let lines = message.turn().lines();
        ResponseFuture::new(async move {
            if let Some(notify) = notice {
                notify(chat, lines).await;
            }
            Err(Error::new(full))
        })
    }
}

impl<S> Service<Inbound> for Queue<S>
where
    S: Service<Inbound, Response: FromOutcome + Send, Error: Into<BoxError>, Future: Send>
        + Clone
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
        // A send is acknowledged only once it has a place, so that its caller learns of a refusal.
        if !message.is_send() {
            message.turn().acknowledge();
        }
        let intent = message.intent();
        if !intent.overtakes() {
            return self.shared.admit(&self.inner, message, intent);
        }
        let stop = || {
            lock(&self.shared.chats)
                .by_chat
                .get(message.address())
                .is_some_and(|queue| queue.stop_for(&message))
        };
        if intent == Intent::Stop && stop() {
            tracing::debug!(target: LOG, chat = %message.address(), "stopped the sender's turns");
            message.turn().insert(StoppedSomething);
        }
        tracing::debug!(target: LOG, chat = %message.address(), "passed ahead of the line");
        let mut inner = self.inner.clone();
        ResponseFuture::new(async move {
            ready(&mut inner).await.map_err(NotReady::wrap)?;
            inner.call(message).await.map_err(Error::new)
        })
    }
}
