//! Tells a message that makes the model fail from one that meets an outage.

use std::time::Duration;

use tokio::time::Instant;

use super::tracker::Results;

/// A message is to blame once it has failed after an answer to another this often, and this long has
/// passed since the first time. Once is not enough: an outage often begins unevenly.
const STRIKES: u32 = 2;
const PROBATION: Duration = Duration::from_secs(45);
/// Strikes within this time of the first count as that one, for the same reason.
const ONSET: Duration = Duration::from_secs(10);

/// Compares each failed try of one message with how the model's other turns fared since the one before.
#[derive(Clone, Copy)]
pub(super) struct Blame {
    first_failure: Instant,
    /// As of the message's latest failure.
    seen: Results,
    /// How often it has failed alone, and since when.
    strikes: Option<(u32, Instant)>,
    was_latest_a_strike: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Others {
    AllSucceed,
    MostSucceed,
    Fail,
    /// Nobody else has asked.
    Absent,
    Unknown,
}

impl Blame {
    /// For a message whose first try has ended, and had its first failed call at `first_failure`.
    pub(super) fn new(results: Results, first_failure: Instant, may_be_own_fault: bool) -> Self {
        let is_strike = may_be_own_fault && results.worked_at > Some(first_failure);
        Self {
            first_failure,
            seen: results,
            strikes: is_strike.then_some((1, first_failure)),
            was_latest_a_strike: is_strike,
        }
    }

    /// Counts a failure. `before` are the results without it, and `after` with it.
    pub(super) fn failed(
        &mut self,
        may_be_own_fault: bool,
        before: Results,
        after: Results,
        now: Instant,
    ) {
        let others = self.others(before);
        self.was_latest_a_strike =
            may_be_own_fault && matches!(others, Others::AllSucceed | Others::MostSucceed);
        if self.was_latest_a_strike {
            let (strikes, since) = self.strikes.get_or_insert((1, now));
            *strikes += u32::from(now - *since >= ONSET);
        } else if others == Others::Fail {
            self.strikes = None;
        }
        self.seen = after;
    }

    /// Whether a failure now is the message's own fault.
    pub(super) fn is_own_fault(&self, results: Results, now: Instant) -> bool {
        let Some((strikes, since)) = self.strikes else {
            return false;
        };
        let is_proven = match self.others(results) {
            // Two slow tries must be enough, or the chat would be held up for many minutes.
            Others::AllSucceed => strikes >= STRIKES || self.was_latest_a_strike,
            Others::MostSucceed | Others::Absent => strikes >= STRIKES,
            Others::Fail | Others::Unknown => false,
        };
        is_proven && now - since >= PROBATION
    }

    fn others(&self, results: Results) -> Others {
        let answers = results.answers - self.seen.answers;
        let newly_failing = results.first_failures - self.seen.first_failures;
        // An answer to a turn from before the first failure may be from before the outage.
        let has_worked = answers > 0 && results.worked_at >= Some(self.first_failure);
        if newly_failing > 0 && answers <= 2 * newly_failing {
            Others::Fail
        } else if has_worked && newly_failing == 0 {
            Others::AllSucceed
        } else if has_worked {
            Others::MostSucceed
        } else if results.failures == self.seen.failures {
            Others::Absent
        } else {
            Others::Unknown
        }
    }
}
