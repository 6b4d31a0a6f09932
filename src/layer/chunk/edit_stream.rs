use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures::FutureExt;
use tokio::time::{Instant, Sleep, sleep};

use super::{
    LOG,
    answer_text::{AnswerPiece, AnswerText},
    reader::Reader,
    sender::{Sender, Sink},
};
use crate::{
    message::{Action, Error, PieceKind, Receipt, SendError, Text},
    turn::{PlannedPiece, Step, Turn},
    util::after,
};

/// A preview parses the text, so even a platform without a rate gets no more than this.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);

/// The longest `Retry-After` of a failed preview that is waited for; a longer one fails the delivery.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);

/// Grows each message of an answer by edits, at the platform's pace.
pub(super) struct EditStream {
    interval: Duration,
    next_request: Option<Pin<Box<Sleep>>>,
    open: Option<Draft>,
    /// The revision of the answer that was last looked at.
    previewed: Option<u64>,
    /// Edits do not work here, so the rest goes out in whole messages.
    abandoned: bool,
}

/// A message that is still growing. However it ends, the turn learns what it showed last.
struct Draft {
    shown: AnswerPiece,
    /// An edit failed in a way that may yet have changed the message.
    in_doubt: bool,
    turn: Turn,
}

impl Draft {
    fn shows(&self, text: &Text) -> bool {
        !self.in_doubt && self.shown.text == *text
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.turn.record_delivered(&self.shown.source);
    }
}

impl EditStream {
    pub(super) fn new(interval: Duration) -> Self {
        Self {
            interval: interval.max(SHORTEST_INTERVAL),
            next_request: None,
            open: None,
            previewed: None,
            abandoned: false,
        }
    }

    pub(super) async fn send_all(mut self, sender: &mut Sender<impl Sink>) -> Result<(), Error> {
        while sender
            .prepare(|reader, cx| self.poll_due(reader, cx))
            .await?
        {
            self.step(sender).await?;
            sender.give_up_readiness();
        }
        Ok(())
    }

    fn poll_due(&mut self, reader: &Reader, cx: &mut Context<'_>) -> Poll<()> {
        match reader.front() {
            Some(next) if self.shows_already(next) => Poll::Ready(()),
            None if !self.wants_preview(reader) => Poll::Pending,
            _ => self
                .next_request
                .as_mut()
                .map_or(Poll::Ready(()), |timer| timer.poll_unpin(cx)),
        }
    }

    fn shows_already(&self, planned: &PlannedPiece) -> bool {
        self.open
            .as_ref()
            .zip(planned.answer_text())
            .is_some_and(|(draft, text)| draft.shows(text))
    }

    fn wants_preview(&self, reader: &Reader) -> bool {
        let revision = reader.plan.answer.revision();
        let may_preview =
            !self.abandoned && !reader.has_ended() && reader.plan.cap.allows_preview();
        may_preview && revision.is_some() && revision != self.previewed
    }

    /// Starts the wait for the next request, which lasts at least `floor`.
    fn start_interval(&mut self, floor: Duration) {
        self.wait(self.interval.max(floor));
    }

    fn wait(&mut self, wait: Duration) {
        let timer = self
            .next_request
            .get_or_insert_with(|| Box::pin(sleep(wait)));
        timer.as_mut().reset(after(Instant::now(), wait));
    }

    /// Makes the request that is due, with the newest text. The sink is ready.
    async fn step(&mut self, sender: &mut Sender<impl Sink>) -> Result<(), Error> {
        let reader = &mut sender.reader;
        let mut preview = None;
        if reader.front().is_none() {
            preview = self
                .wants_preview(reader)
                .then(|| self.next_preview(&reader.plan.answer))
                .flatten();
            if preview.is_none() {
                self.wait(SHORTEST_INTERVAL);
                return Ok(());
            }
        }
        reader.mark_visible();
        reader.plan.release_notes();
        if let Some(planned) = reader.plan.pop() {
            // If a note goes first, the preview is still to be shown.
            self.previewed = None;
            return self.send_piece(sender, planned).await;
        }
        if let Some(preview) = preview {
            let wait = self.send_preview(sender, preview).await?;
            self.start_interval(wait);
        }
        Ok(())
    }

    /// The text so far, if it is worth a request.
    fn next_preview(&mut self, answer: &AnswerText) -> Option<AnswerPiece> {
        self.previewed = answer.revision();
        answer.preview().filter(|preview| match &self.open {
            Some(draft) => !draft.shows(&preview.text),
            // A message cannot be taken back.
            None => preview.has_content(),
        })
    }

    /// Sends a finished piece: as the last edit of the open draft, or as a message of its own.
    async fn send_piece(
        &mut self,
        sender: &mut Sender<impl Sink>,
        planned: PlannedPiece,
    ) -> Result<(), Error> {
        if let Some(text) = planned.answer_text()
            && let Some(mut draft) = self.open.take()
        {
            sender.record_sending(&planned);
            let (edit, mut edited) = (sender.edit(text), Ok(()));
            sender.draft = None;
            if let Some(edit) = edit.filter(|_| !draft.shows(text)) {
                edited = sender.send(edit).await.map(drop);
                self.start_interval(Duration::ZERO);
            }
            match edited {
                Ok(()) => {
                    sender.reader.append(|| Step::Arrived(Receipt::default()));
                    draft.shown.source = planned.source.unwrap_or_default();
                    return Ok(());
                }
                // Someone deleted the message, perhaps. The text still has to arrive.
                Err(error) if error.find().is_some_and(SendError::is_refusal) => {
                    sender.reader.append(|| Step::EditRefused);
                    if !sender.ready().await? {
                        return Ok(());
                    }
                    sender.failed = None;
                    draft.shown.source.clear();
                }
                Err(error) => return Err(error),
            }
        }
        sender.post(planned).await?;
        self.start_interval(Duration::ZERO);
        Ok(())
    }

    /// Shows the text so far. Gives the wait that the platform asked for.
    async fn send_preview(
        &mut self,
        sender: &mut Sender<impl Sink>,
        preview: AnswerPiece,
    ) -> Result<Duration, Error> {
        let Some((draft, edit)) = self.open.as_mut().zip(sender.edit(&preview.text)) else {
            self.open_draft(sender, preview).await?;
            return Ok(Duration::ZERO);
        };
        let Err(error) = sender.send_unrecorded(&edit).await else {
            (draft.shown, draft.in_doubt) = (preview, false);
            return Ok(Duration::ZERO);
        };
        // A later edit carries this text too, even if the model writes no more for a while.
        self.previewed = None;
        let cause = error.find::<SendError>();
        let wait = cause.and_then(SendError::retry_after).unwrap_or_default();
        if wait > LONGEST_WAIT {
            return Err(error);
        }
        tracing::debug!(target: LOG, error = format_args!("{error:#}"), "skipping an edit");
        if cause.is_some_and(SendError::is_permanent) {
            self.abandoned = true;
        } else {
            draft.in_doubt = true;
        }
        Ok(wait)
    }

    async fn open_draft(
        &mut self,
        sender: &mut Sender<impl Sink>,
        preview: AnswerPiece,
    ) -> Result<(), Error> {
        let action = Action::Text(preview.text.clone());
        let posted = sender.post(PlannedPiece::new(action, PieceKind::Block, None));
        // The preview is not among the unsent pieces: the piece that it stands for is.
        let (receipt, index) = posted.await.inspect_err(|_| {
            if let Some(request) = sender.failed.take() {
                sender.requests.set_next_index(request.index());
            }
        })?;
        sender.draft = receipt.message_id().map(|id| (id.into(), index));
        self.open = sender.draft.is_some().then(|| Draft {
            shown: preview,
            in_doubt: false,
            turn: sender.requests.turn().clone(),
        });
        if self.open.is_none() {
            tracing::warn!(target: LOG, "the sink gave no message id, so the reply cannot grow by edits");
            self.abandoned = true;
        }
        Ok(())
    }
}
