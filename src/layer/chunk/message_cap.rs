use crate::turn::PlannedPiece;

/// Counts a reply's messages against the most that its format allows.
#[derive(Clone)]
pub(super) struct MessageCap {
    max: usize,
    used: usize,
    /// The last message allowed waits here: if another follows, the notice takes its place.
    last: Option<PlannedPiece>,
}

impl MessageCap {
    pub(super) fn new(max: Option<usize>) -> Self {
        Self {
            max: max.unwrap_or(usize::MAX),
            used: 0,
            last: None,
        }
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

    /// Whether the reply is past the cap, so that the rest of it is of no use.
    pub(super) fn is_exceeded(&self) -> bool {
        self.used > self.max
    }

    /// The message that waited, once the reply has ended within the cap.
    pub(super) fn take_last(&mut self) -> Option<PlannedPiece> {
        self.last.take()
    }
}
