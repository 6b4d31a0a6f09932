//! Sends a turn's reply, and the notices around it.

use std::{pin::pin, time::Duration};

use futures::future::{self, Either};
use tower::Service;

use super::{LOG, lines, typing::Typing, welcome::LinkWelcome};
use crate::{
    message::{
        Address, BoxError, Delivery, Error, FinishReason, Lines, LlmError, NotReady, Notice,
        Outcome, Receipts, SendError, SendErrorKind,
    },
    turn::{Ending, SentAs, TimeLimitExceeded, Turn, TurnRun, with_delay_notice, with_time_limit},
    util::{call_ready, catch_panic, ready},
};

/// The sink, and what is sent to it beside the reply.
#[derive(Clone, Debug)]
pub(super) struct Output<K> {
    pub(super) sink: K,
    pub(super) typing: Option<Duration>,
    pub(super) time_limit: Duration,
    pub(super) lines: Lines,
}

impl<K> Output<K>
where
    K: Service<Delivery, Response = Receipts, Error: Into<BoxError>> + Clone,
{
    /// One turn, from the inner service's reply to the last notice.
    pub(super) async fn run(
        mut self,
        mut run: TurnRun,
        welcome: Option<Box<LinkWelcome>>,
        delivery: impl Future<Output = Result<Delivery, Error>>,
        address: Address,
        typing_delay: Duration,
    ) -> Result<Outcome, Error> {
        let welcomed = match welcome {
            // Boxed, so that every turn's future does not carry room for this rare work.
            Some(it) => Box::pin(it.send(&mut self.sink, address.clone(), run.turn())).await,
            None => Ok(()),
        };
        let result = if let Err(error) = welcomed {
            drop(delivery);
            Err(error)
        } else {
            // Pinned, so that the futures which wrap them hold a reference and not a second copy.
            let delivery = pin!(with_time_limit(run.turn(), self.time_limit, delivery));
            let send = pin!(self.send(run.turn(), delivery, &address, typing_delay));
            catch_panic(send).await
        };
        let late = run.turn().get::<TimeLimitExceeded>();
        let result = result.map_err(|error| match late {
            // The reply is empty only because it was ended.
            Some(late) if error.find::<LlmError>().is_some() => Error::new(late),
            _ => error,
        });
        if run.end(result.as_ref().err()).await? == Ending::Stopped {
            tracing::debug!(target: LOG, "the turn was stopped");
            return Ok(Outcome::Cancelled);
        }
        let (notice, outcome) = match result {
            Ok(receipts) => {
                tracing::debug!(target: LOG, pieces = receipts.sent().len(), "the turn is over");
                let notice = match receipts.finish_reason() {
                    Some(_) if late.is_some() => &lines::TIME_LIMIT,
                    Some(FinishReason::Length) => &lines::TOKEN_LIMIT,
                    Some(reason) if !reason.is_whole() => &lines::CUT_SHORT,
                    _ if receipts.sent().is_empty() => return Ok(Outcome::Silent),
                    _ => return Ok(Outcome::Answered),
                };
                (notice, Ok(Outcome::Answered))
            }
            Err(error) => {
                tracing::error!(target: LOG, error = format_args!("{error:#}"), "the turn failed");
                if rules_out_sending(&error) {
                    return Err(error);
                } else if error.find::<TimeLimitExceeded>().is_some() {
                    (&lines::TIME_LIMIT, Err(error))
                } else if run.turn().delivered().is_empty() {
                    (&lines::FAILED, Err(error))
                } else {
                    (&lines::CUT_SHORT, Err(error))
                }
            }
        };
        let notice = run.turn().say(notice, &[]);
        if !notice.is_empty() {
            // Boxed, so that every turn's future does not carry room for this rare work.
            Box::pin(run.notify(&mut self.sink, &notice)).await?;
        }
        outcome
    }

    /// The turn of a send. Nobody waits for it, so the chat gets no typing sign and no notice, and
    /// whatever falls short is an error.
    pub(super) async fn send_unasked(
        mut self,
        mut run: TurnRun,
        delivery: impl Future<Output = Result<Delivery, Error>>,
        is_text: bool,
    ) -> Result<Outcome, Error> {
        let turn = run.turn().clone();
        let delivery = pin!(delivery);
        let delivery = pin!(with_time_limit(&turn, self.time_limit, delivery));
        let sent = catch_panic(pin!(async {
            let Some(delivery) = turn.unless_stopped(delivery).await.transpose()? else {
                return Ok(Receipts::default());
            };
            let sink = self.ready_sink(&turn).await?;
            sink.call(delivery).await.map_err(Error::new)
        }))
        .await;
        let first = sent.as_ref().ok().and_then(|it| it.sent().first());
        if let Some(id) = first.and_then(|receipt| receipt.message_id()) {
            turn.insert(SentAs(id.into()));
        }
        let result = match (sent, turn.get::<TimeLimitExceeded>()) {
            (Err(error), _) if error.find::<SendError>().is_some() => Err(error),
            (_, Some(late)) => Err(Error::new(late)),
            (Err(error), None) => Err(error),
            (Ok(receipts), None) => match receipts.finish_reason() {
                Some(FinishReason::Length) => Err(Error::new("the model reached its token limit")),
                Some(reason) if !reason.is_whole() => Err(Error::new("the message was cut short")),
                _ if turn.is_visible() || !receipts.sent().is_empty() => Ok(Outcome::Answered),
                _ if is_text => Err(Error::new("the text has nothing that the chat can show")),
                _ => Ok(Outcome::Silent),
            },
        };
        if run.end(result.as_ref().err()).await? == Ending::Stopped {
            return Ok(Outcome::Cancelled);
        }
        result.inspect_err(|error| {
            tracing::error!(target: LOG, error = format_args!("{error:#}"), "a send failed");
        })
    }

    async fn ready_sink(&mut self, turn: &Turn) -> Result<&mut K, Error> {
        match ready(&mut self.sink).await {
            Ok(()) => Ok(&mut self.sink),
            // An inbox runs the turn again for `NotReady`, which would repeat an effect.
            Err(error) if turn.effects() > 0 => Err(error),
            Err(error) => Err(NotReady::wrap(error)),
        }
    }

    /// Sends the line that a layer above has asked for.
    pub(super) async fn tell(
        mut self,
        address: Address,
        notice: Notice,
        table: Lines,
    ) -> Result<Outcome, Error> {
        let line = match notice {
            Notice::Delayed => &lines::DELAYED,
            Notice::Flooded => &lines::FLOODED,
        };
        let line = table.say(line, &[]);
        if !line.is_empty() {
            let delivery = Delivery::markdown(address, line).with_lines(&table);
            call_ready(&mut self.sink, delivery).await?;
        }
        Ok(Outcome::Silent)
    }

    async fn tell_of_delay(self, address: Address, table: Lines) {
        if let Err(error) = self.tell(address, Notice::Delayed, table).await {
            tracing::warn!(target: LOG, error = format_args!("{error:#}"), "could not send a notice");
        }
    }

    /// Sends the reply, and keeps the typing sign on meanwhile.
    async fn send(
        &mut self,
        turn: &Turn,
        delivery: impl Future<Output = Result<Delivery, Error>>,
        address: &Address,
        typing_delay: Duration,
    ) -> Result<Receipts, Error> {
        let typing = Typing::new(address, turn);
        let typing_sink = self.typing.map(|interval| (self.sink.clone(), interval));
        let work = async {
            let output = &mut *self;
            let tell = move || output.clone().tell_of_delay(address.clone(), turn.lines());
            let delivery = with_delay_notice(turn, delivery, tell);
            let Some(delivery) = turn.unless_stopped(delivery).await else {
                return Ok(Receipts::default());
            };
            typing.wait_for_request().await;
            let delivery = delivery?;
            let sink = self.ready_sink(turn).await?;
            sink.call(delivery).await.map_err(Error::new)
        };
        let Some((sink, interval)) = typing_sink else {
            return work.await;
        };
        let keep_typing = pin!(typing.keep_on(sink, typing_delay, interval));
        match future::select(keep_typing, pin!(work)).await {
            Either::Left((never, _)) => match never {},
            Either::Right((result, _)) => result,
        }
    }
}

/// Whether the platform has asked for a pause, or would refuse any request.
fn rules_out_sending(error: &Error) -> bool {
    use SendErrorKind::{BadCredentials, ChatGone, RateLimited};
    error.find::<SendError>().is_some_and(|error| {
        error.retry_after().is_some()
            || matches!(error.kind(), RateLimited | ChatGone | BadCredentials)
    })
}
