use std::{collections::VecDeque, mem, sync::Arc};

use crate::{
    message::{Action, PieceKind, Text},
    turn::{Journal, PlannedPiece, Step},
};

fn size(planned: &PlannedPiece) -> usize {
    let content = match &planned.action {
        Action::Text(text) | Action::Buttons { text, .. } => text.as_str().len(),
        Action::Attachment(attachment) => attachment.size(),
        _ => 0,
    };
    size_of::<PlannedPiece>() + content
}

/// The requests that wait to be sent, and their size.
#[derive(Default)]
pub(super) struct Outbox {
    pub(super) queue: VecDeque<PlannedPiece>,
    pub(super) bytes: usize,
    /// How many at the front belong to parts that have ended.
    ended: usize,
    /// How many at the front the journal knows as they are.
    journaled: usize,
    /// How many that the journal knows have since been popped, and how many dropped or changed.
    popped: usize,
    withdrawn: usize,
}

impl Outbox {
    pub(super) fn push(&mut self, planned: PlannedPiece) {
        self.bytes += size(&planned);
        self.queue.push_back(planned);
    }

    /// Whether the last request is a tool's call or result, buttons, reasoning or a note. A note is
    /// last only after a pause: otherwise it is queued with the piece that follows it.
    pub(super) fn ends_in_side_message(&self) -> bool {
        let last = self.queue.back();
        last.is_some_and(|last| last.kind == PieceKind::Tool)
    }

    pub(super) fn end_part(&mut self) {
        self.ended = self.queue.len();
    }

    pub(super) fn is_part_empty(&self) -> bool {
        self.ended == self.queue.len()
    }

    pub(super) fn has_ended_part(&self) -> bool {
        self.ended > 0
    }

    /// Filters the requests of the current part.
    pub(super) fn retain_in_part(&mut self, keep: impl FnMut(&PlannedPiece) -> bool) {
        self.withdraw_from(self.ended);
        let part = self.queue.split_off(self.ended);
        self.queue.extend(part.into_iter().filter(keep));
        self.bytes = self.queue.iter().map(size).sum();
    }

    pub(super) fn mark_last_final(&mut self) {
        if let Some(last) = self.queue.back_mut() {
            last.kind = PieceKind::Final;
            self.withdraw_from(self.queue.len() - 1);
        }
    }

    fn withdraw_from(&mut self, position: usize) {
        self.withdrawn += self.journaled.saturating_sub(position);
        self.journaled = self.journaled.min(position);
    }

    /// The step that says that `piece`, with all that was popped for it, is about to be sent.
    pub(super) fn sending(&mut self, delivery_id: Arc<str>, piece: PlannedPiece) -> Step {
        Step::Sending {
            delivery_id,
            piece,
            replaces: mem::take(&mut self.popped),
        }
    }

    /// Appends to `journal` what has changed in the queue since the last call.
    pub(super) fn record_changes(&mut self, journal: &dyn Journal) {
        if self.withdrawn > 0 {
            journal.append(Step::Withdrawn(mem::take(&mut self.withdrawn)));
        }
        for piece in self.queue.range(self.journaled..) {
            journal.append(Step::Planned(piece.clone()));
        }
        self.journaled = self.queue.len();
    }

    /// The next request. Up to `batch` texts in a row share one.
    pub(super) fn pop(&mut self, batch: usize) -> Option<PlannedPiece> {
        // A request never mixes an ended part with the current one, which may still start over.
        let batch = if self.ended > 0 {
            batch.min(self.ended)
        } else {
            batch
        };
        let waiting = self.queue.iter().take(batch);
        if batch == 1 || waiting.clone().map_while(PlannedPiece::text).count() < 2 {
            return self.pop_one();
        }
        let texts: Vec<Text> = waiting.map_while(PlannedPiece::text).cloned().collect();
        let mut request = self.pop_one()?;
        for _ in 1..texts.len() {
            let later = self.pop_one()?;
            request.kind = later.kind;
            request.source.get_or_insert_default().extend(later.source);
        }
        request.action = Action::Batch(texts);
        Some(request)
    }

    fn pop_one(&mut self) -> Option<PlannedPiece> {
        let planned = self.queue.pop_front()?;
        self.bytes -= size(&planned);
        self.ended = self.ended.saturating_sub(1);
        self.popped += usize::from(self.journaled > 0);
        self.journaled = self.journaled.saturating_sub(1);
        Some(planned)
    }
}
