//! Tells a message that makes the model fail from one that meets an outage.

use std::time::Duration;

use tokio::time::Instant;

use super::tracker::Results;

/// A message is to blame once it has failed after an answer to another this often, and fails again
/// this long after the first time. Once is not enough: an outage often begins unevenly.
const STRIKES: u32 = 2;
const PROBATION: Duration = Duration::from_secs(45);

/// Compares each failure of one message with how the model's other turns fared since the one before.
#[derive(Clone, Copy)]
pub(super) struct Blame {
    first_failure: Instant,
    /// As of the message's latest failure.
    seen: Results,
    /// How often it has failed alone, and since when.
    strikes: Option<(u32, Instant)>,
}

enum Others {
    Succeed,
    Fail,
    /// Nobody else has asked.
    Absent,
    Unknown,
}

impl Blame {
    pub(super) fn new(results: Results, now: Instant) -> Self {
        Self {
            first_failure: now,
            seen: results,
            strikes: None,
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
        match self.others(before) {
            Others::Succeed if may_be_own_fault => self.strikes.get_or_insert((0, now)).0 += 1,
            Others::Fail => self.strikes = None,
            Others::Succeed | Others::Absent | Others::Unknown => {}
        }
        self.seen = after;
    }

    /// Whether one more failure would be the message's own fault.
    pub(super) fn is_due(&self, results: Results, now: Instant) -> bool {
        let is_suspect = |(strikes, since)| strikes >= STRIKES && now - since >= PROBATION;
        self.strikes.is_some_and(is_suspect)
            && matches!(self.others(results), Others::Succeed | Others::Absent)
    }

    fn others(&self, results: Results) -> Others {
        let answers = results.answers - self.seen.answers;
        let newly_failing = results.first_failures - self.seen.first_failures;
        // An answer to a turn from before the first failure may be from before the outage.
        let has_worked = results.worked_at >= Some(self.first_failure);
        if newly_failing > 0 && answers <= 2 * newly_failing {
            Others::Fail
        } else if answers > 0 && has_worked {
            Others::Succeed
        } else if results.failures == self.seen.failures {
            Others::Absent
        } else {
            Others::Unknown
        }
    }
}
