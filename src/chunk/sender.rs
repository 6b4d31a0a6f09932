use std::{
    mem,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use tower::Service;

use super::{
    Streaming, Undelivered,
    draft::{Draft, Drafting},
    reader::Reader,
    shaper::Planned,
};
use crate::message::{
    Action, Address, BoxError, Error, Outbound, PieceKind, Receipt, Receipts, SendError,
    SendErrorKind, Text, Turn,
};

/// Stamps the requests of one delivery.
pub(super) struct Stamp {
    pub(super) address: Address,
    pub(super) delivery_id: Arc<str>,
    pub(super) reply_to: Option<Arc<str>>,
    pub(super) turn: Turn,
}

impl Stamp {
    pub(super) fn outbound(&self, action: Action) -> Outbound {
        Outbound::piece(
            self.address.clone(),
            action,
            self.delivery_id.clone(),
            self.turn.clone(),
        )
    }
}

/// Sends what a [`Reader`] has planned, one request at a time.
pub(super) struct Sender<S> {
    sink: S,
    reader: Reader,
    stamp: Stamp,
    streaming: Streaming,
    batch: usize,
    drafting: Option<Drafting>,
    next_index: usize,
    sent_block: bool,
    receipts: Vec<Receipt>,
}

enum Step {
    Piece,
    Preview(Text, String),
    Done,
}

/// The request that failed, if it came to one, and why.
type Failure = (Option<Outbound>, Error);

impl<S> Sender<S>
where
    S: Service<Outbound, Response = Receipt, Error: Into<BoxError>>,
{
    pub(super) fn new(
        sink: S,
        reader: Reader,
        stamp: Stamp,
        streaming: Streaming,
        config: &super::layer::Config,
    ) -> Self {
        let drafting = config
            .format
            .edit_interval()
            .filter(|_| streaming == Streaming::Edit)
            .map(Drafting::new);
        let batch = if drafting.is_some() {
            1
        } else {
            config.format.batch()
        };
        Self {
            sink,
            reader,
            stamp,
            streaming,
            batch,
            drafting,
            next_index: 0,
            sent_block: false,
            receipts: Vec::new(),
        }
    }

    pub(super) async fn run(mut self) -> Result<Receipts, Error> {
        let sent = self.send_all().await;
        if let Some(draft) = self
            .drafting
            .as_ref()
            .and_then(|drafting| drafting.open.as_ref())
        {
            self.stamp.turn.record_delivered(&draft.source);
        }
        if self.stamp.turn.is_stopped() {
            return Ok(self.receipts.into());
        }
        if let Err(failure) = sent {
            return Err(Error::new(Box::pin(self.into_undelivered(failure)).await));
        }
        match self.reader.error {
            Some(error) => Err(error),
            None => {
                Ok(Receipts::from(self.receipts)
                    .with_finish_reason(self.reader.shaper.finish_reason))
            }
        }
    }

    async fn send_all(&mut self) -> Result<(), Failure> {
        loop {
            let Self {
                reader,
                drafting,
                streaming,
                sink,
                ..
            } = self;
            let step = match reader
                .until(|reader, cx| poll_step(reader, drafting, *streaming, cx))
                .await
            {
                None | Some(Step::Done) => return Ok(()),
                Some(step) => step,
            };
            // A preview must not be overtaken by the reading, so only a piece reads on here.
            let readiness = match step {
                Step::Piece => {
                    reader
                        .until(|_, cx| sink.poll_ready(cx).map_err(Error::new))
                        .await
                }
                _ => {
                    self.stamp
                        .turn
                        .unless_stopped(crate::util::ready(sink))
                        .await
                }
            };
            let Some(readiness) = readiness else {
                return Ok(());
            };
            readiness.map_err(|error| (None, error))?;

            // A restart or a broken stream may have emptied the queue meanwhile.
            if matches!(step, Step::Piece) && reader.shaper.plan.front().is_none() {
                continue;
            }
            if reader.has_ended() {
                self.stamp.turn.mark_visible();
            } else if !self.stamp.turn.try_mark_visible() {
                reader.expects_restart = true;
                continue;
            }
            match step {
                Step::Preview(text, source) => self.send_preview(text, source).await?,
                _ => self.send_piece().await?,
            }
        }
    }

    async fn send_piece(&mut self) -> Result<(), Failure> {
        let Some(planned) = self.pop_request() else {
            return Ok(());
        };
        if !self.finish_draft(&planned).await? {
            let request = self.stamp_post(planned.action, planned.kind);
            let receipt = self.send(request).await?;
            self.receipts.push(receipt);
        }
        if let Some(source) = &planned.source {
            self.stamp.turn.record_delivered(source);
        }
        Ok(())
    }

    /// Gives the open draft its final text, if `planned` is that. Says whether it did.
    async fn finish_draft(&mut self, planned: &Planned) -> Result<bool, Failure> {
        let draft = self
            .drafting
            .as_ref()
            .and_then(|drafting| drafting.open.as_ref());
        let (Some(draft), Action::Text(text), Some(_)) = (draft, &planned.action, &planned.source)
        else {
            return Ok(false);
        };
        let mut finished = true;
        if draft.shown != *text {
            let edit = self.stamp_edit(draft, text.clone());
            match self.send(edit).await {
                Ok(_) => {}
                // Someone deleted the message, perhaps. The text still has to arrive.
                Err((_, error)) if is_kind(&error, SendErrorKind::Rejected) => {
                    let Self { reader, sink, .. } = self;
                    let readiness = reader
                        .until(|_, cx| sink.poll_ready(cx).map_err(Error::new))
                        .await;
                    readiness
                        .unwrap_or(Err(error))
                        .map_err(|error| (None, error))?;
                    finished = false;
                }
                Err(failure) => return Err(failure),
            }
        }
        if let Some(drafting) = &mut self.drafting {
            drafting.open = None;
        }
        Ok(finished)
    }

    async fn send_preview(&mut self, text: Text, source: String) -> Result<(), Failure> {
        let Some(draft) = self
            .drafting
            .as_ref()
            .and_then(|drafting| drafting.open.as_ref())
        else {
            return self.open_draft(text, source).await;
        };
        let edit = self.stamp_edit(draft, text.clone());
        let edited = self.send(edit).await;
        let Some(drafting) = &mut self.drafting else {
            return Ok(());
        };
        match (edited, &mut drafting.open) {
            (Ok(_), Some(draft)) => (draft.shown, draft.source) = (text, source),
            (Ok(_), None) => {}
            // A later edit carries this text too.
            (Err((_, error)), _) => {
                let cause = error.find::<SendError>();
                let wait = cause.and_then(SendError::retry_after).unwrap_or_default();
                if wait > LONGEST_EDIT_WAIT {
                    return Err((None, error));
                }
                tracing::debug!(error = format_args!("{error:#}"), "skipping an edit");
                drafting.abandoned |= cause.is_some_and(SendError::is_permanent);
                drafting.rest(wait);
            }
        }
        Ok(())
    }

    async fn open_draft(&mut self, text: Text, source: String) -> Result<(), Failure> {
        let index = self.next_index;
        let request = self.stamp_post(Action::Text(text.clone()), PieceKind::Block);
        // The preview is not among the unsent pieces: the piece that it stands for is.
        let receipt = self.send(request).await.map_err(|(_, error)| {
            self.next_index = index;
            (None, error)
        })?;
        if let Some(drafting) = &mut self.drafting {
            drafting.open = receipt.message_id().map(|id| Draft {
                message_id: id.into(),
                index,
                shown: text,
                source,
            });
            if drafting.open.is_none() {
                tracing::warn!("the sink gave no message id, so the reply cannot grow by edits");
                drafting.abandoned = true;
            }
        }
        self.receipts.push(receipt);
        Ok(())
    }

    /// Calls the sink, which is ready.
    async fn send(&mut self, request: Outbound) -> Result<Receipt, Failure> {
        let span = tracing::debug_span!("send", index = request.index(), kind = ?request.kind());
        let call = span.in_scope(|| self.sink.call(request.clone()));
        let result = self
            .reader
            .alongside(tracing::Instrument::instrument(call, span))
            .await;
        if let Some(drafting) = &mut self.drafting {
            drafting.rest(Duration::ZERO);
        }
        result.map_err(|error| (Some(request), Error::new(error)))
    }

    /// The next planned request, joined by those that the platform lets share it.
    fn pop_request(&mut self) -> Option<Planned> {
        let plan = &mut self.reader.shaper.plan;
        let mut request = plan.pop()?;
        let is_text = |planned: &Planned| matches!(planned.action, Action::Text(_));
        if self.batch > 1 && is_text(&request) && plan.front().is_some_and(is_text) {
            let mut texts = Vec::new();
            if let Action::Text(text) = mem::replace(&mut request.action, Action::Typing) {
                texts.push(text);
            }
            while texts.len() < self.batch
                && plan.front().is_some_and(is_text)
                && let Some(Planned {
                    action: Action::Text(text),
                    kind,
                    source,
                }) = plan.pop()
            {
                texts.push(text);
                request.kind = kind;
                request.source.get_or_insert_default().extend(source);
            }
            request.action = Action::Batch(texts);
        }
        Some(request)
    }

    fn stamp_post(&mut self, action: Action, kind: PieceKind) -> Outbound {
        let index = self.next_index;
        self.next_index += 1;
        // Edits have a pace of their own, so their messages take no pause between blocks.
        let follows_block = self.sent_block && self.drafting.is_none();
        self.sent_block |= kind == PieceKind::Block;
        let request = self
            .stamp
            .outbound(action)
            .with_position(kind, index)
            .with_follows_block(follows_block);
        match &self.stamp.reply_to {
            Some(quoted) if index == 0 => request.with_reply_to(quoted.clone()),
            _ => request,
        }
    }

    fn stamp_edit(&self, draft: &Draft, text: Text) -> Outbound {
        let edit = Action::Edit {
            message_id: draft.message_id.clone(),
            text,
        };
        self.stamp
            .outbound(edit)
            .with_position(PieceKind::Edit, draft.index)
    }

    async fn into_undelivered(mut self, (failed, source): Failure) -> Undelivered {
        let complete = self.reader.cut_off().await;
        let failed_edit = failed
            .as_ref()
            .is_some_and(|request| request.kind() == PieceKind::Edit);
        let mut draft = self
            .drafting
            .as_mut()
            .and_then(|drafting| drafting.open.take())
            .filter(|_| !failed_edit);
        let mut unsent = Vec::from_iter(failed);
        while let Some(planned) = self.pop_request() {
            unsent.push(
                match (planned.action, draft.take_if(|_| planned.source.is_some())) {
                    (Action::Text(text), Some(draft)) => self.stamp_edit(&draft, text),
                    (action, _) => self.stamp_post(action, planned.kind),
                },
            );
        }
        Undelivered {
            sent: self.receipts,
            unsent,
            complete,
            source,
        }
    }
}

/// The longest wait that a skipped edit sits out; past it the delivery fails with that wait.
const LONGEST_EDIT_WAIT: Duration = Duration::from_secs(15 * 60);

fn is_kind(error: &Error, kind: SendErrorKind) -> bool {
    error
        .find::<SendError>()
        .is_some_and(|error| error.kind() == kind)
}

/// Decides what is sent next.
fn poll_step(
    reader: &mut Reader,
    drafting: &mut Option<Drafting>,
    streaming: Streaming,
    cx: &mut Context<'_>,
) -> Poll<Step> {
    let (ended, full) = (reader.has_ended(), reader.is_full());
    let plan = &mut reader.shaper.plan;
    if ended && plan.front().is_none() {
        return Poll::Ready(Step::Done);
    }
    if !ended
        && (reader.expects_restart
            || (streaming == Streaming::Off && !full && !shows_aside(plan.front())))
    {
        return Poll::Pending;
    }
    if let Some(drafting) = drafting {
        ready!(drafting.poll_pace(cx));
        if plan.front().is_none() && plan.has_uncut_answer() && !drafting.abandoned {
            plan.release_notes();
            if plan.front().is_none() {
                let shown = drafting.open.as_ref().map(|draft| &draft.shown);
                if let Some((text, source)) = plan.preview().filter(|(text, _)| Some(text) != shown)
                {
                    return Poll::Ready(Step::Preview(text, source));
                }
                // Previews parse the text, so the next look waits for the pace and not for a delta.
                drafting.rest(Duration::ZERO);
                ready!(drafting.poll_pace(cx));
            }
        }
    }
    if plan.front().is_some() {
        Poll::Ready(Step::Piece)
    } else {
        Poll::Pending
    }
}

/// What a chat asked to watch is not held back with the answer.
fn shows_aside(next: Option<&Planned>) -> bool {
    next.is_some_and(|planned| planned.kind == PieceKind::Tool)
}
