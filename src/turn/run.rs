//! The part of a Deliver that starts and ends a turn.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::future::{BoxFuture, Either, TryFutureExt, ready};
use tokio::time::timeout;
use tower::Service;

use super::{Ending, Journal, ManagedTurn, Presentation, Step, Turn, while_leased};
use crate::{
    message::{
        Address, BoxError, Content, Delivery, Error, Event, Inbound, InboundKind, NotReady,
        Outbound, Panicked, Reply, SendError,
    },
    util::{call_ready, catch_panic, debug_fields, take_ready},
};

const LOG: &str = "tower_reply::deliver";

/// A stop does not end the last call of a resumed run, so this does.
const RESUMED_CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// One run of a turn, with the guarantees of [`DeliverLayer`](crate::DeliverLayer). A Deliver of
/// your own then only has to send the reply, and choose its notices.
///
/// It manages the turn, lets the receiver acknowledge the message, and runs the end hooks. Under an
/// inbox it goes on from where the earlier runs stopped, and never asks the model twice for a part
/// of the reply that the chat has begun to see.
///
/// ```
/// use tower::ServiceExt;
/// use tower_reply::{
///     Error, Inbound, Outcome,
///     message::{BoxAnswer, BoxDeliverySink},
///     turn::{Ending, TurnRun},
/// };
///
/// async fn deliver(message: Inbound, mut inner: BoxAnswer, mut sink: BoxDeliverySink) -> Result<Outcome, Error> {
///     let (mut run, delivery) = TurnRun::start(inner.ready().await?, message);
///     let sent = match run.turn().unless_stopped(delivery).await {
///         Some(Ok(delivery)) => sink.clone().oneshot(delivery).await.map(drop),
///         Some(Err(error)) => Err(error),
///         None => Ok(()),
///     };
///     match run.end(sent.as_ref().err()).await? {
///         Ending::Stopped => return Ok(Outcome::Cancelled),
///         Ending::Failed => run.notify(&mut sink, "Sorry, that failed.").await?,
///         _ => {}
///     }
///     sent.map(|()| Outcome::Answered)
/// }
/// ```
pub struct TurnRun {
    managed: ManagedTurn,
    journal: Option<Arc<dyn Journal>>,
    address: Address,
    delivery_id: Option<Arc<str>>,
    /// Lets the lower layers add their end hooks to a resumed turn.
    resumed_call: Option<BoxFuture<'static, Result<(), Error>>>,
}

debug_fields!(TurnRun, managed, address);

impl TurnRun {
    /// Takes charge of the turn of `message`, and calls `inner`, which must be ready.
    ///
    /// The future gives the delivery for the sink. In a resumed run `inner` is not called now, and
    /// the delivery is empty, since Chunk has the pieces. In a [continued](Turn::is_continued) run
    /// it has the whole reply again. For a message that an earlier run gave up, it gives that failure.
    ///
    /// The reply to a [text that the program sends](Inbound::send_text) is that text. `inner` is
    /// called only so that the history gets it.
    pub fn start<S>(
        inner: &mut S,
        message: Inbound,
    ) -> (
        Self,
        impl Future<Output = Result<Delivery, Error>> + Send + use<S>,
    )
    where
        S: Service<Inbound, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>
            + Clone
            + Send
            + 'static,
    {
        let mut run = Self {
            managed: message.turn().manage(),
            journal: message.turn().journal(),
            address: message.address().clone(),
            delivery_id: message.delivery_id(),
            resumed_call: None,
        };
        run.turn().acknowledge();
        let mut delivery = Delivery::answering(&message, Reply::empty());
        let record = run.journal.as_ref().map(|journal| journal.record());
        if let (Some(id), Some(record)) = (&mut run.delivery_id, &record)
            && record.replays > 0
        {
            // The platform may remember the keys of the reply that failed.
            *id = format!("{id}/{}", record.replays).into();
            delivery = delivery.with_id(id.clone());
        }
        if (record.as_ref()).is_some_and(|it| it.is_replayable() && it.reply.has_begun()) {
            run.turn().mark_visible();
        }
        let mut is_given = false;
        let reply = if let Some(record) = record.filter(|record| !record.needs_reply()) {
            // Readiness is a reservation, which must not be held through the send.
            drop(take_ready(inner));
            // A message that was given up may crash the layers below. A replayable one got past them.
            if record.reply.is_end_awaited && (record.failure.is_none() || record.is_replayable()) {
                let mut inner = inner.clone();
                let call = async move { call_ready(&mut inner, message).await.map(drop) };
                run.resumed_call = Some(Box::pin(catch_panic(call)));
            }
            let failure = record.failure.as_deref().map(Error::new);
            Either::Left(ready(failure.map_or(Ok(Reply::empty()), Err)))
        } else {
            if *message.kind() == InboundKind::SendText {
                delivery = delivery.with_content(Content::Reply(verbatim(&message)));
                is_given = true;
            }
            match catch_unwind(AssertUnwindSafe(|| inner.call(message))) {
                Ok(call) => Either::Right(call.map_err(Error::new)),
                Err(payload) => Either::Left(ready(Err(Error::new(Panicked::new(payload))))),
            }
        };
        let delivery = reply.map_ok(move |reply| match is_given {
            true => delivery,
            false => delivery.with_content(Content::Reply(reply)),
        });
        (run, delivery)
    }

    /// The turn.
    pub fn turn(&self) -> &Turn {
        self.managed.turn()
    }

    /// Ends the turn once its reply is sent, or has failed with `error`, and runs its hooks.
    ///
    /// It fails if the inbox will run the message again. Return that error, and send no notice.
    pub async fn end(&mut self, error: Option<&Error>) -> Result<Ending, Error> {
        let ending = match error {
            _ if self.turn().is_stopped() => Ending::Stopped,
            Some(_) => Ending::Failed,
            None => Ending::Finished,
        };
        let Some(journal) = self.journal.clone() else {
            self.managed.end(ending).await;
            return Ok(ending);
        };
        let failure = error.filter(|_| ending == Ending::Failed);
        let mut retried = failure.filter(|it| self.turn().will_retry(it)).cloned();
        if ending == Ending::Finished && self.has_missed_end_hook(&*journal) {
            // The reply is complete now, so the next run is resumed, and only records it.
            let error = NotReady::wrap(Error::new("a layer did not pass the continued message on"));
            retried = Some(error).filter(|error| self.turn().will_retry(error));
        }
        if retried.is_none()
            && let Some(call) = self.resumed_call.take()
            && let Err(error) = Box::pin(add_end_hooks(call, &*journal)).await
        {
            if ending == Ending::Finished && self.turn().will_retry(&error) {
                retried = Some(error);
            } else {
                let error = format_args!("{error:#}");
                tracing::warn!(target: LOG, error, "a resumed reply may be missing from the history");
            }
        }
        if let Some(error) = retried {
            self.managed.end(Ending::Suspended).await;
            return Err(error);
        }
        if let Some(error) = failure {
            journal.append(Step::GivenUp(format!("{error:#}")));
        }
        // A turn that the history shows as ended must not go on after a crash.
        if ending != Ending::Finished || journal.record().is_replayable() {
            journal.commit().await?;
        }
        self.managed.end(ending).await;
        // An inbox runs a stopped message once more if it never reached the layer that awaits its end.
        if ending != Ending::Stopped || journal.record().has_end_hook {
            journal.append(Step::Ended);
        }
        Ok(ending)
    }

    /// Whether a layer has answered a continued message by itself, above one that awaits its end.
    fn has_missed_end_hook(&self, journal: &dyn Journal) -> bool {
        let record = journal.record();
        let is_missed = record.reply.is_end_awaited && !record.has_end_hook;
        self.turn().is_continued() && is_missed && !record.needs_reply()
    }

    /// Sends a notice in Markdown, after the [end](Self::end). A run has at most one.
    ///
    /// It goes on a turn of its own, so that it does not make this one visible. This fails only if
    /// the inbox will run the message again; any other failure is logged.
    pub async fn notify<K>(&mut self, sink: &mut K, notice: &str) -> Result<(), Error>
    where
        K: Service<Delivery, Error: Into<BoxError>>,
    {
        let earlier = match self.journal.as_ref().map(|journal| journal.record()) {
            Some(record) if record.skips_notice => return Ok(()),
            record => record.and_then(|record| record.notice.clone()),
        };
        let id = match (&earlier, &self.delivery_id) {
            (Some(id), _) => id.clone(),
            (None, Some(reply)) => format!("{reply}/notice").into(),
            (None, None) => Outbound::random_delivery_id(),
        };
        if let Some(journal) = &self.journal {
            journal.append(Step::Notice(Some(id.clone())));
            journal.commit().await?;
        }
        let delivery = Delivery::markdown(self.address.clone(), notice).with_id(id);
        let delivery = delivery.with_lines(&self.turn().lines());
        let call = pin!(catch_panic(async {
            call_ready(sink, delivery).await.map(drop)
        }));
        let Err(error) = while_leased(self.journal.clone(), call).await else {
            return Ok(());
        };
        if let Some(journal) = &self.journal
            && self.turn().will_retry(&error)
        {
            let cause = error.find::<SendError>();
            if cause.is_some_and(|cause| !cause.is_outcome_unknown()) {
                journal.append(Step::Notice(earlier));
            }
            return Err(error);
        }
        tracing::warn!(target: LOG, error = format_args!("{error:#}"), "could not send a notice");
        Ok(())
    }
}

/// The text and the attachments of `message`, as a reply.
fn verbatim(message: &Inbound) -> Reply {
    let turn = message.turn();
    turn.update(|shown: &mut Presentation| shown.is_verbatim = true);
    let mut events = vec![Event::text(message.text())];
    events.extend(message.attachments().iter().cloned().map(Event::Attachment));
    Reply::from_events(events)
}

async fn add_end_hooks(
    call: BoxFuture<'static, Result<(), Error>>,
    journal: &dyn Journal,
) -> Result<(), Error> {
    let called = timeout(RESUMED_CALL_TIMEOUT, call).await;
    called.map_err(Error::new)??;
    match journal.record().has_end_hook {
        true => Ok(()),
        false => Err(Error::new("a layer did not pass the resumed message on")),
    }
}
