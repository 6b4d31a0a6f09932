//! How large a history may grow.
//!
//! It shrinks by half a limit at a time. If it lost one exchange a turn, every prompt would start
//! differently, and no provider's cache would be hit.

use super::{
    LOG,
    history::{Exchange, History},
};

/// While summaries keep failing, the store keeps this many times the limits.
const STORED_MULTIPLE: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) exchanges: usize,
    pub(super) bytes: usize,
    /// Whether the oldest part is forgotten, and not summarised.
    pub(super) drops_oldest: bool,
}

impl Limits {
    /// How many of the oldest exchanges make the next step. `None` if all are within the limits.
    pub(super) fn next_step(&self, exchanges: &[Exchange]) -> Option<usize> {
        let sizes = || exchanges.iter().map(Exchange::size);
        if exchanges.len() <= self.exchanges && sizes().sum::<usize>() <= self.bytes {
            return None;
        }
        let mut taken = 0;
        let half_the_bytes = sizes().position(|size| {
            taken += size;
            taken >= self.bytes / 2
        });
        let by_bytes = half_the_bytes.map_or(exchanges.len(), |last| last + 1);
        Some(by_bytes.min(self.exchanges / 2).max(1))
    }

    /// How many of the oldest exchanges must stay out of a prompt, in whole steps.
    pub(super) fn excess(&self, exchanges: &[Exchange]) -> usize {
        let mut excess = 0;
        while let Some(step) = self.next_step(&exchanges[excess..]) {
            excess += step;
        }
        excess
    }

    /// Whether what is past the limits gets no summary. A limit of zero asks for no memory, and a
    /// summary would be one.
    pub(super) fn forgets(&self) -> bool {
        self.drops_oldest || self.exchanges == 0 || self.bytes == 0
    }

    /// Takes out of a history what may not be stored.
    pub(super) fn enforce(&self, history: &mut History) {
        // A file's text is a small part of its bytes, and costs less than a summary or lost exchanges.
        history.shed_files(self.bytes);
        history.shed_results(self.bytes);
        if self.forgets() {
            if self.next_step(&history.exchanges).is_some() {
                history.trim(self.exchanges.div_ceil(2), self.bytes / 2);
            }
            return;
        }
        // The latest exchange has had no chance to be summarised, so it may be of any size.
        let (before, latest) = (history.size(), history.exchanges.last());
        let bytes = self.bytes.saturating_mul(STORED_MULTIPLE);
        let bytes = bytes.saturating_add(latest.map_or(0, Exchange::size));
        history.trim(self.exchanges.saturating_mul(STORED_MULTIPLE), bytes);
        if history.size() < before {
            tracing::error!(target: LOG, "no summary could be had for too long; the oldest history is lost");
        }
    }
}
