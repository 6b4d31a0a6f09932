use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::{self, Either};
use tower::Service;
use tracing::Instrument;

use super::{DeliverLayer, LOG, typing::Typing};
use crate::{
    message::{
        Address, BoxError, Content, Delivery, Error, FinishReason, Inbound, Outbound, Outcome,
        Panicked, Receipts, Reply, SendError, SendErrorKind,
    },
    turn::{Ending, ManagedTurn, Record, while_leased},
    util::{boxed_future, call_ready, catch_panic, inner_accessors},
};

/// Most commands are answered at once, and need no typing sign.
const TYPING_DELAY_FOR_COMMANDS: Duration = Duration::from_secs(1);

/// The service of [`DeliverLayer`].
#[derive(Clone, Debug)]
pub struct Deliver<S, K> {
    pub(super) inner: S,
    pub(super) layer: DeliverLayer<K>,
}

boxed_future! {
    /// The future of [`Deliver`].
    ResponseFuture => Result<Outcome, Error>
}

impl<S, K> Deliver<S, K> {
    inner_accessors!();
}

impl<S, K> Service<Inbound> for Deliver<S, K>
where
    S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>,
    K: Service<Delivery, Response = Receipts, Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
{
    type Response = Outcome;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::new)
    }

    fn call(&mut self, message: Inbound) -> ResponseFuture {
        if message.turn().is_stopped() {
            return ResponseFuture::new(async { Ok(Outcome::Cancelled) });
        }
        if !message.is_message() {
            let call = self.inner.call(message);
            return ResponseFuture::new(async {
                call.await
                    .map(|_unread| Outcome::Silent)
                    .map_err(Error::new)
            });
        }
        let span =
            tracing::info_span!(target: LOG, "turn", chat = %message.address(), id = message.id());
        let typing_delay = if message.is_talk() {
            Duration::ZERO
        } else {
            TYPING_DELAY_FOR_COMMANDS
        };
        let run = Run {
            layer: self.layer.clone(),
            address: message.address().clone(),
            turn: message.turn().manage(),
        };
        let mut delivery = Delivery::answering(&message, Reply::empty());
        let mut settled = None;
        if let Some(journal) = message.turn().journal() {
            (delivery, settled) = journal.read(|record| take_up(record, delivery));
        }
        let reply = match settled {
            Some(reply) => Either::Left(future::ready(reply)),
            None => {
                let call = AssertUnwindSafe(|| self.inner.call(message));
                let call = span.in_scope(|| catch_unwind(call));
                let call = call.map_err(|payload| Error::new(Panicked::new(payload)));
                Either::Right(async { call?.await.map_err(Error::new) })
            }
        };
        ResponseFuture::new(run.complete(reply, delivery, typing_delay).instrument(span))
    }
}

/// Starts from where earlier runs of a stored message left off. Gives the reply too, if the inner
/// service has no part in this run.
fn take_up(record: &Record, mut delivery: Delivery) -> (Delivery, Option<Result<Reply, Error>>) {
    if let Some(id) = delivery.id().filter(|_| record.replays > 0) {
        let id = format!("{id}/{}", record.replays);
        delivery = delivery.with_id(id);
    }
    if let Some(transcript) = &record.transcript {
        delivery.turn().record_delivered(&transcript.delivered);
    }
    let reply = match (&record.failure, &record.transcript) {
        (Some(failure), _) => Some(Err(Error::new(failure.as_str()))),
        // A session is called all the same, to record the turn. It asks no model.
        (None, Some(transcript)) if !transcript.for_history => Some(Ok(Reply::empty())),
        (None, _) => None,
    };
    (delivery, reply)
}

/// One turn, from the inner call to the last notice.
struct Run<K> {
    layer: DeliverLayer<K>,
    address: Address,
    turn: ManagedTurn,
}

impl<K> Run<K>
where
    K: Service<Delivery, Response = Receipts, Error: Into<BoxError>> + Clone,
{
    async fn complete(
        mut self,
        reply: impl Future<Output = Result<Reply, Error>>,
        delivery: Delivery,
        typing_delay: Duration,
    ) -> Result<Outcome, Error> {
        let delivery_id = delivery.id().map(str::to_owned);
        let result = catch_panic(self.answer(reply, delivery, typing_delay)).await;
        let stopped = self.turn.turn().is_stopped();
        let failure = result.as_ref().err().filter(|_| !stopped);
        let journal = self.turn.turn().journal();
        if let Some(journal) = &journal {
            match failure {
                Some(error) if journal.will_retry(error) => {
                    self.turn.end(Ending::Suspended).await;
                    return Err(error.clone());
                }
                Some(error) => journal.give_up(format!("{error:#}")),
                None => {}
            }
            // A turn that the history shows as ended must not be resumed after a crash.
            if failure.is_some() || stopped {
                journal.commit().await?;
            }
        }
        let ending = match failure {
            Some(_) => Ending::Failed,
            None if stopped => Ending::Stopped,
            None => Ending::Finished,
        };
        self.turn.end(ending).await;
        if stopped {
            tracing::debug!(target: LOG, "the turn was stopped");
            return Ok(Outcome::Cancelled);
        }
        if let Ok(receipts) = &result {
            tracing::debug!(target: LOG, pieces = receipts.sent().len(), "the turn is over");
        }
        let notices = self.layer.notices.clone();
        let is_cut_short = |record: &Record| record.transcript.iter().any(|sent| !sent.complete);
        let (notice, outcome) = match result {
            Ok(_) if journal.is_some_and(|journal| journal.read(is_cut_short)) => {
                (&*notices.cut_short, Ok(Outcome::Answered))
            }
            Ok(receipts) if receipts.finish_reason() == Some(FinishReason::Length) => {
                (&*notices.token_limit, Ok(Outcome::Answered))
            }
            Ok(receipts) if receipts.finish_reason().is_some_and(|why| !why.is_whole()) => {
                (&*notices.cut_short, Ok(Outcome::Answered))
            }
            Ok(receipts) if receipts.sent().is_empty() => return Ok(Outcome::Silent),
            Ok(_) => return Ok(Outcome::Answered),
            Err(error) => {
                tracing::error!(target: LOG, error = format_args!("{error:#}"), "the turn failed");
                if rules_out_sending(&error) {
                    return Err(error);
                } else if self.turn.turn().delivered().is_empty() {
                    (&*notices.failed, Err(error))
                } else {
                    (&*notices.cut_short, Err(error))
                }
            }
        };
        if !notice.is_empty() {
            // Boxed, so that every turn's future does not carry room for this rare work.
            Box::pin(self.notify(notice, delivery_id)).await?;
        }
        outcome
    }

    async fn answer(
        &mut self,
        reply: impl Future<Output = Result<Reply, Error>>,
        delivery: Delivery,
        typing_delay: Duration,
    ) -> Result<Receipts, Error> {
        let turn = self.turn.turn();
        let typing = Typing::new(&self.address, turn);
        let typing_sink = self
            .layer
            .typing
            .map(|interval| (self.layer.sink.clone(), interval));
        let work = async {
            let Some(reply) = turn.unless_stopped(reply).await else {
                return Ok(Receipts::default());
            };
            typing.settle().await;
            call_ready(
                &mut self.layer.sink,
                delivery.with_content(Content::Reply(reply?)),
            )
            .await
        };
        let Some((sink, interval)) = typing_sink else {
            return work.await;
        };
        match future::select(
            pin!(typing.keep_on(sink, typing_delay, interval)),
            pin!(work),
        )
        .await
        {
            Either::Left((never, _)) => match never {},
            Either::Right((result, _)) => result,
        }
    }

    /// Sends a notice on a turn of its own, so that it does not make this one visible. It fails only
    /// if an inbox will try again.
    async fn notify(&mut self, notice: &str, delivery_id: Option<String>) -> Result<(), Error> {
        let journal = self.turn.turn().journal();
        let (earlier, skips) = journal.as_ref().map_or((None, false), |journal| {
            journal.read(|record| (record.notice.clone(), record.skips_notice))
        });
        if skips {
            return Ok(());
        }
        let id: Arc<str> = earlier
            .clone()
            .or_else(|| Some(format!("{}/notice", delivery_id?).into()))
            .unwrap_or_else(Outbound::random_delivery_id);
        if let Some(journal) = &journal {
            journal.set_notice(Some(id.clone()));
            journal.commit().await?;
        }
        let delivery = Delivery::markdown(self.address.clone(), notice).with_id(id);
        let call = pin!(catch_panic(call_ready(&mut self.layer.sink, delivery)));
        let Err(error) = while_leased(journal.clone(), call).await else {
            return Ok(());
        };
        if let Some(journal) = journal.filter(|journal| journal.will_retry(&error)) {
            if (error.find::<SendError>()).is_some_and(|error| !error.is_outcome_unknown()) {
                journal.set_notice(earlier);
            }
            return Err(error);
        }
        tracing::warn!(target: LOG, error = format_args!("{error:#}"), "could not send a notice");
        Ok(())
    }
}

/// Whether the platform has asked for silence, or would refuse anything.
fn rules_out_sending(error: &Error) -> bool {
    use SendErrorKind::{BadCredentials, ChatGone, RateLimited};
    error.find::<SendError>().is_some_and(|error| {
        error.retry_after().is_some()
            || matches!(error.kind(), RateLimited | ChatGone | BadCredentials)
    })
}
