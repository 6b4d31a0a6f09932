use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;
use tracing::Instrument;

use super::{LOG, Undelivered, reader::Reader};
use crate::{
    message::{BoxError, Error, Outbound, OutboundBuilder, Receipt, Receipts, Text},
    turn::{PlannedPiece, Step, while_leased},
    util::{Quotable, Secrets, take_ready},
};

/// What Chunk needs of its inner service.
pub(super) trait Sink:
    Service<Outbound, Response = Receipt, Error: Into<BoxError>> + Clone
{
}

impl<S: Service<Outbound, Response = Receipt, Error: Into<BoxError>> + Clone> Sink for S {}

/// Sends what a [`Reader`] has planned, one request at a time.
pub(super) struct Sender<S> {
    sink: S,
    pub(super) reader: Reader,
    pub(super) requests: OutboundBuilder,
    pub(super) receipts: Vec<Receipt>,
    /// The id and index of the message that is growing by edits.
    pub(super) draft: Option<(Arc<str>, usize)>,
    /// The request that failed, if it has to be made again.
    pub(super) failed: Option<Outbound>,
}

impl<S: Sink> Sender<S> {
    pub(super) fn new(sink: S, reader: Reader, requests: OutboundBuilder) -> Self {
        Self {
            sink,
            reader,
            requests,
            receipts: Vec::new(),
            draft: None,
            failed: None,
        }
    }

    /// Posts every piece: as it is cut, or with `hold` once the reply is complete.
    pub(super) async fn post_all(&mut self, hold: bool) -> Result<(), Error> {
        let is_due = move |reader: &Reader| {
            let may_wait = hold && !reader.has_ended() && !reader.is_full();
            // Tool results and reasoning are not held back with the answer.
            reader.front().is_some() && (!may_wait || reader.plan.outbox.ends_in_side_message())
        };
        let poll_due = |reader: &Reader, _: &mut Context<'_>| match is_due(reader) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        };
        while self.prepare(poll_due).await? {
            // A restart or a broken stream may have emptied the plan meanwhile.
            if is_due(&self.reader) {
                self.reader.mark_visible();
                if let Some(planned) = self.reader.plan.pop() {
                    self.post(planned).await?;
                }
            } else {
                self.give_up_readiness();
            }
        }
        Ok(())
    }

    /// Waits until a request is due and the sink is ready. `false` once there will be none.
    pub(super) async fn prepare(
        &mut self,
        mut poll_due: impl FnMut(&Reader, &mut Context<'_>) -> Poll<()>,
    ) -> Result<bool, Error> {
        let more = self.reader.until(|reader, cx| {
            reader.report_sent_parts();
            if reader.has_ended() && reader.front().is_none() {
                Poll::Ready(false)
            } else {
                poll_due(reader, cx).map(|()| true)
            }
        });
        if more.await != Some(true) {
            return Ok(false);
        }
        self.ready().await
    }

    /// Waits until the sink is ready. `false` if the turn is stopped first.
    pub(super) async fn ready(&mut self) -> Result<bool, Error> {
        let sink = &mut self.sink;
        let poll_ready =
            |_: &mut Reader, cx: &mut Context<'_>| sink.poll_ready(cx).map_err(Error::new);
        let readiness = self.reader.until(poll_ready).await;
        Ok(readiness.transpose()?.is_some())
    }

    /// A reservation held while the model writes would hold up other chats.
    pub(super) fn give_up_readiness(&mut self) {
        drop(take_ready(&mut self.sink));
    }

    /// Posts a message through the sink, which is ready.
    pub(super) async fn post(&mut self, planned: PlannedPiece) -> Result<(Receipt, usize), Error> {
        self.record_sending(&planned);
        let request = self.requests.post(planned.action, planned.kind);
        let index = request.index();
        let receipt = self.send(request).await?;
        self.reader.append(|| Step::Arrived(receipt.clone()));
        self.receipts.push(receipt.clone());
        if let Some(source) = planned.source {
            self.requests.turn().record_delivered(&source);
        }
        Ok((receipt, index))
    }

    /// The request that gives the draft this text.
    pub(super) fn edit(&self, text: &Text) -> Option<Outbound> {
        let (message_id, index) = self.draft.clone()?;
        Some(self.requests.edit(message_id, index, text.clone()))
    }

    pub(super) fn record_sending(&mut self, planned: &PlannedPiece) {
        let delivery_id = self.requests.delivery_id();
        self.reader.record_sending(delivery_id, planned);
    }

    /// Calls the sink, which is ready, once the journal is stored.
    pub(super) async fn send(&mut self, request: Outbound) -> Result<Receipt, Error> {
        if let Some(commit) = self.reader.journal.as_ref().map(|journal| journal.commit())
            && let Err(error) = self.reader.alongside(commit).await
        {
            self.failed = Some(request);
            return Err(error);
        }
        let result = self.send_unrecorded(&request).await;
        result.inspect_err(|_| self.failed = Some(request))
    }

    /// Calls the sink, which is ready, with a request that a later run need not know of.
    pub(super) async fn send_unrecorded(&mut self, request: &Outbound) -> Result<Receipt, Error> {
        let span = tracing::info_span!(target: LOG, "send", index = request.index(), kind = ?request.kind());
        tracing::debug!(target: LOG, parent: &span, index = request.index(), kind = ?request.kind(), "sending a piece");
        let call = async { self.sink.call(request.clone()).await.map_err(Error::new) };
        let call = pin!(call.instrument(span));
        let call = while_leased(self.reader.journal.clone(), call);
        self.reader.alongside(call).await.map_err(|error| {
            // A platform may quote the piece, and the error ends up in logs and dead letters.
            let piece = Quotable::Piece(request.clone().into());
            Secrets::default().with_words(piece).redact(error)
        })
    }

    /// The result of the whole delivery.
    pub(super) async fn conclude(&mut self, sent: Result<(), Error>) -> Result<Receipts, Error> {
        let receipts = std::mem::take(&mut self.receipts);
        if self.requests.turn().is_stopped() {
            return Ok(receipts.into());
        }
        if let Err(error) = sent {
            return Err(Error::new(self.undelivered(receipts, error).await));
        }
        Ok(Receipts::from(receipts).with_finish_reason(self.reader.ending()?))
    }

    async fn undelivered(&mut self, sent: Vec<Receipt>, source: Error) -> Undelivered {
        // A reply that will be sent later is worth reading to its end.
        let is_kept = self.reader.journal.as_ref().is_some_and(|journal| {
            journal.append(Step::send_failed(&source));
            journal.record().reply.has_begun() && self.requests.turn().will_retry(&source)
        });
        let complete = self.reader.cut_off(is_kept).await;
        let mut unsent = Vec::from_iter(self.failed.take());
        while let Some(planned) = self.reader.plan.pop() {
            let edit = planned.answer_text().and_then(|text| self.edit(text));
            self.draft.take_if(|_| edit.is_some());
            unsent.push(edit.unwrap_or_else(|| self.requests.post(planned.action, planned.kind)));
        }
        Undelivered {
            sent,
            unsent,
            complete,
            source,
        }
    }
}
