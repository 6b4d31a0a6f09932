use super::outbox::PlannedPiece;

/// Counts a reply's messages against the most that its format allows.
#[derive(Clone)]
pub(super) struct MessageCap {
    most: usize,
    used: usize,
    /// The last message allowed waits here: if another follows, the notice takes its place.
    last: Option<PlannedPiece>,
}

impl MessageCap {
    pub(super) fn new(most: Option<usize>) -> Self {
        Self {
            most: most.unwrap_or(usize::MAX),
            used: 0,
            last: None,
        }
    }

    /// Gives `planned` back if it may be sent now.
    pub(super) fn admit(&mut self, planned: PlannedPiece) -> Option<PlannedPiece> {
        self.used = self.used.saturating_add(1);
        if self.used < self.most {
            return Some(planned);
        }
        self.last = (self.used == self.most).then_some(planned);
        None
    }

    /// Gives back the places of `unsent` admitted messages, and of those that were not admitted.
    pub(super) fn retract(&mut self, unsent: usize) {
        let admitted = self.used.min(self.most.saturating_sub(1));
        (self.used, self.last) = (admitted.saturating_sub(unsent), None);
    }

    pub(super) fn is_exceeded(&self) -> bool {
        self.used > self.most
    }

    /// The message that waited, once the reply has ended within the cap.
    pub(super) fn take_last(&mut self) -> Option<PlannedPiece> {
        self.last.take()
    }
}
