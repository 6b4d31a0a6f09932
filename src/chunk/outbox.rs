use std::collections::VecDeque;

use crate::message::{Action, PieceKind, Text};

/// A request that is ready to be stamped and sent.
pub(super) struct Planned {
    pub(super) action: Action,
    pub(super) kind: PieceKind,
    /// The Markdown of the answer that it covers; `None` for what is shown beside the answer.
    pub(super) source: Option<String>,
}

impl Planned {
    /// Its text, if that is part of the answer.
    pub(super) fn answer_text(&self) -> Option<&Text> {
        self.text().filter(|_| self.source.is_some())
    }

    fn text(&self) -> Option<&Text> {
        match &self.action {
            Action::Text(text) => Some(text),
            _ => None,
        }
    }

    fn size(&self) -> usize {
        let content = match &self.action {
            Action::Text(text) => text.as_str().len(),
            Action::Attachment(attachment) => attachment.size(),
            _ => 0,
        };
        size_of::<Self>() + content
    }
}

/// The requests that wait to be sent, and their size.
#[derive(Default)]
pub(super) struct Outbox {
    queue: VecDeque<Planned>,
    bytes: usize,
}

impl Outbox {
    pub(super) fn push(&mut self, planned: Planned) {
        self.bytes += planned.size();
        self.queue.push_back(planned);
    }

    pub(super) fn front(&self) -> Option<&Planned> {
        self.queue.front()
    }

    pub(super) fn back(&self) -> Option<&Planned> {
        self.queue.back()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn mark_last_final(&mut self) {
        if let Some(last) = self.queue.back_mut() {
            last.kind = PieceKind::Final;
        }
    }

    /// The next request. Up to `batch` texts in a row share one.
    pub(super) fn pop(&mut self, batch: usize) -> Option<Planned> {
        let waiting = self.queue.iter().take(batch);
        if batch == 1 || waiting.clone().map_while(Planned::text).count() < 2 {
            return self.pop_one();
        }
        let texts: Vec<Text> = waiting.map_while(Planned::text).cloned().collect();
        let mut request = self.pop_one()?;
        for _ in 1..texts.len() {
            let later = self.pop_one()?;
            request.kind = later.kind;
            request.source.get_or_insert_default().extend(later.source);
        }
        request.action = Action::Batch(texts);
        Some(request)
    }

    fn pop_one(&mut self) -> Option<Planned> {
        let planned = self.queue.pop_front()?;
        self.bytes -= planned.size();
        Some(planned)
    }
}
