//! The sending half of a Chunk.

use std::{
    mem,
    pin::pin,
    sync::Arc,
    task::{Poll, ready},
};

use futures::{StreamExt, stream};
use tower::Service;

use super::{Journal, PlannedPiece, Record, Step, Transcript, while_leased};
use crate::{
    message::{
        BoxError, Content, Delivery, Error, Event, FinishReason, Outbound, OutboundBuilder,
        Receipt, Receipts, Reply, SendError,
    },
    util::{Quotable, Secrets, debug_fields, ready},
};

/// Sends the pieces of one delivery in order, with the guarantees of
/// [`ChunkLayer`](crate::ChunkLayer). A Chunk of your own then only has to cut the text.
///
/// It gives each piece its idempotency key, makes the turn visible, records what was delivered, and
/// obeys a stop. Under an inbox it stores each piece before it is sent and checks the lease. In a
/// resumed run it starts out with the pieces that have no receipt.
///
/// For a tool loop's reply to go on after a crash, also call [`end_part`](Self::end_part) and
/// [`rest_of`](Self::rest_of). Without them it is cut short, like any other.
///
/// ```
/// use tower_reply::{
///     ChannelSink, Delivery, Error, Receipts,
///     message::{Action, Content, PieceKind, Text},
///     turn::{PieceSender, PlannedPiece},
/// };
///
/// /// Sends each line as a message.
/// async fn by_line(delivery: Delivery, mut sink: impl ChannelSink) -> Result<Receipts, Error> {
///     let mut sender = PieceSender::new(&delivery);
///     if !sender.is_resumed() {
///         let text = match delivery.into_content() {
///             Content::Reply(reply) => reply.into_text().await?,
///             Content::Markdown(text) => text,
///             _ => String::new(),
///         };
///         for line in text.split_inclusive('\n') {
///             let action = Action::Text(Text::new(line.trim_end()));
///             sender.push(PlannedPiece::new(action, PieceKind::Final, Some(line.into())));
///         }
///         sender.complete(None);
///     }
///     sender.flush(&mut sink).await?;
///     Ok(sender.into_receipts())
/// }
/// ```
pub struct PieceSender {
    requests: OutboundBuilder,
    journal: Option<Arc<dyn Journal>>,
    /// Follows the journal, and stands in for it where there is none.
    record: Record,
    is_resumed: bool,
    receipts: Vec<Receipt>,
}

debug_fields!(PieceSender, requests, record);

impl PieceSender {
    /// A sender for `delivery`. Only a [reply](Content::Reply) is journaled.
    pub fn new(delivery: &Delivery) -> Self {
        let is_reply = matches!(delivery.content(), Content::Reply(_));
        let journal = delivery.turn().journal().filter(|_| is_reply);
        let (mut requests, mut record) = (OutboundBuilder::new(delivery), Record::default());
        if let Some(journal) = &journal {
            record.reply = journal.record().reply.clone();
        }
        if let Some(id) = &record.reply.delivery_id {
            requests.resume(id.clone(), record.reply.posted);
            delivery.turn().mark_visible();
        }
        let turn = delivery.turn();
        let is_continued = turn.is_continued() && record.reply.has_begun();
        let mut sender = Self {
            is_resumed: is_continued || (journal.is_some() && turn.is_resumed()),
            requests,
            journal,
            record,
            receipts: Vec::new(),
        };
        let reply = &sender.record.reply;
        // The part that had not ended is written anew.
        let of_open_part = reply.waiting.len().saturating_sub(reply.ended_waiting);
        if is_continued && of_open_part > 0 {
            sender.append(Step::Withdrawn(of_open_part));
        }
        sender
    }

    /// Whether an earlier run began to send the reply. Then flush, and cut only what
    /// [`rest_of`](Self::rest_of) gives, or nothing.
    pub fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    /// What is left to cut of the delivery's `reply`, after the first [`flush`](Self::flush).
    ///
    /// That is all of it unless the sender [is resumed](Self::is_resumed). In a
    /// [continued](super::Turn::is_continued) run it is what follows the parts that have ended, and
    /// otherwise nothing.
    pub fn rest_of(&self, reply: Reply) -> Option<Reply> {
        if !self.is_resumed {
            return Some(reply);
        }
        let goes_on = self.requests.turn().is_continued() && self.record.reply.is_between_parts();
        goes_on.then(|| skip_parts(reply, self.record.reply.ended_parts))
    }

    /// How far the reply has got, in this run and in earlier ones.
    pub fn transcript(&self) -> &Transcript {
        &self.record.reply
    }

    /// Adds a piece, for the next [`flush`](Self::flush).
    pub fn push(&mut self, piece: PlannedPiece) {
        self.append(Step::Planned(piece));
    }

    /// Says that the pieces so far reach an [`Event::EndOfPart`]. Call it for each one, before you
    /// read on.
    pub fn end_part(&mut self) {
        self.append(Step::PartEnded);
    }

    /// Says that the pieces so far are the whole reply. Without this, it counts as cut short.
    pub fn complete(&mut self, reason: Option<FinishReason>) {
        self.append(Step::Completed(reason));
    }

    /// Sends the pieces that wait, or returns early if the turn is stopped.
    ///
    /// After an error, stop sending. If the inbox [will retry](super::Turn::will_retry), push the rest
    /// of the reply and complete it before you return the error, so that the next run has it all.
    pub async fn flush<S>(&mut self, sink: &mut S) -> Result<(), Error>
    where
        S: Service<Outbound, Response = Receipt, Error: Into<BoxError>>,
    {
        let turn = self.requests.turn().clone();
        while let Some((piece, replaces)) = self.next_piece() {
            match turn.unless_stopped(ready(sink)).await {
                Some(Ok(())) => turn.mark_visible(),
                Some(Err(error)) => return Err(self.failed(error)),
                None => break,
            }
            let request = self.begin(piece.clone(), replaces);
            if let Some(journal) = &self.journal {
                journal.commit().await?;
            }
            let is_edit = self.record.reply.edit().is_some();
            let call = pin!(async { sink.call(request.clone()).await.map_err(Error::new) });
            match while_leased(self.journal.clone(), call).await {
                Ok(receipt) => {
                    self.receipts.extend((!is_edit).then(|| receipt.clone()));
                    self.append(Step::Arrived(receipt));
                    turn.record_delivered(&piece.source.unwrap_or_default());
                }
                Err(_) if turn.is_stopped() => break,
                Err(error) if is_edit && error.find().is_some_and(SendError::is_refusal) => {
                    self.append(Step::EditRefused);
                }
                Err(error) => {
                    // A platform may quote the piece, and the error ends up in logs and dead letters.
                    let piece = Quotable::Piece(request.clone().into());
                    return Err(self.failed(Secrets::default().with_words(piece).redact(error)));
                }
            }
        }
        Ok(())
    }

    /// The receipts of this run. For a reply that is not complete, the finish reason is
    /// [`Other`](FinishReason::Other), so that Deliver tells the chat.
    pub fn into_receipts(self) -> Receipts {
        let reason = match self.record.reply.is_complete {
            true => self.record.reply.finish_reason,
            false => Some(FinishReason::Other),
        };
        Receipts::from(self.receipts).with_finish_reason(reason)
    }

    /// The first piece without a receipt, and how many waiting pieces it stands for.
    fn next_piece(&self) -> Option<(PlannedPiece, usize)> {
        match &self.record.reply.current {
            Some(piece) => Some((piece.clone(), 0)),
            None => Some((self.record.reply.waiting.front()?.clone(), 1)),
        }
    }

    fn begin(&mut self, piece: PlannedPiece, replaces: usize) -> Outbound {
        let (action, kind) = (piece.action.clone(), piece.kind);
        self.append(Step::Sending {
            delivery_id: self.requests.delivery_id().clone(),
            piece,
            replaces,
        });
        let reply = &self.record.reply;
        self.requests.set_next_index(reply.posted);
        match reply.edit() {
            Some((id, text)) => {
                let index = reply.posted.saturating_sub(1);
                self.requests.edit(id.clone(), index, text.clone())
            }
            None => self.requests.post(action, kind),
        }
    }

    fn failed(&mut self, error: Error) -> Error {
        self.append(Step::send_failed(&error));
        error
    }

    fn append(&mut self, step: Step) {
        if let Some(journal) = &self.journal {
            journal.append(step.clone());
        }
        self.record.apply(step);
    }
}

/// Leaves out what the first `parts` parts show. A reply that has fewer is not the one that the
/// chat has begun to see, and counts as cut short.
fn skip_parts(reply: Reply, mut parts: usize) -> Reply {
    reply.wrap(|mut reply| {
        stream::poll_fn(move |cx| {
            let next = ready!(reply.poll_next_unpin(cx));
            match next {
                None if mem::take(&mut parts) > 0 => {
                    tracing::warn!("a continued reply ended before the parts that it had had");
                    return Poll::Ready(Some(Ok(Event::Finish(FinishReason::Other))));
                }
                Some(Ok(Event::Model(mut answerer))) if parts > 0 => {
                    // The chat has been told of any switch.
                    (answerer.fallback_from, answerer.failed) = (None, Vec::new());
                    return Poll::Ready(Some(Ok(Event::Model(answerer))));
                }
                Some(Ok(Event::EndOfPart)) if parts > 0 => parts -= 1,
                Some(Ok(event)) if parts > 0 && !matches!(event, Event::Usage(_)) => {}
                next => return Poll::Ready(next),
            }
            // A part that is always ready must not hold up the runtime.
            cx.waker().wake_by_ref();
            Poll::Pending
        })
    })
}
