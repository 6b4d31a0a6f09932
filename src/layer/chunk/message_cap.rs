use crate::turn::PlannedPiece;

/// Counts a reply's messages against the most that it may have.
#[derive(Clone)]
pub(super) struct MessageCap {
    max: usize,
    used: usize,
    /// The last message allowed waits here: if another follows, the notice takes its place.
    last: Option<PlannedPiece>,
}

impl MessageCap {
    pub(super) fn new(max: usize) -> Self {
        Self {
            max,
            used: 0,
            last: None,
        }
    }

    /// Counts the messages that earlier runs have sent. One place always remains.
    pub(super) fn resume(&mut self, sent: usize) {
        self.used = sent.min(self.max.saturating_sub(1));
    }

    /// Whether every message so far was given back to be sent.
    pub(super) fn has_admitted_all(&self) -> bool {
        self.used < self.max
    }

    /// Gives `planned` back if it may be sent now.
    pub(super) fn admit(&mut self, planned: PlannedPiece) -> Option<PlannedPiece> {
        self.used = self.used.saturating_add(1);
        if self.used < self.max {
            return Some(planned);
        }
        self.last = (self.used == self.max).then_some(planned);
        None
    }

    /// Gives back the places of `unsent` admitted messages, and of those that were not admitted.
    pub(super) fn retract(&mut self, unsent: usize) {
        let admitted = self.used.min(self.max.saturating_sub(1));
        (self.used, self.last) = (admitted.saturating_sub(unsent), None);
    }

    /// Whether the next message may be shown while it is written. The last one may not.
    pub(super) fn allows_preview(&self) -> bool {
        self.used.saturating_add(1) < self.max
    }

    /// Whether the reply is past the cap, so that the rest of it is of no use.
    pub(super) fn is_exceeded(&self) -> bool {
        self.used > self.max
    }

    /// The message that waited, once the reply has ended within the cap.
    pub(super) fn take_last(&mut self) -> Option<PlannedPiece> {
        self.last.take()
    }
}
