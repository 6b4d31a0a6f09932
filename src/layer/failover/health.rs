//! The cooldowns of one profile. Two copies can be merged, which is how replicas share them.

use std::{cmp::Reverse, time::Duration};

use serde::{Deserialize, Deserializer, Serialize};

use super::{FailoverConfig, Scope, clock::Timestamp, failure::Failure};
use crate::message::ErrorClass;

/// A caller can name any number of models.
const MAX_COOLDOWNS: usize = 256;
/// How many of them may be for unlisted models, which must not push out the others.
const MAX_UNLISTED: usize = 64;

/// Its fields are stored under their names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Health {
    /// The latest change first.
    pub(super) cooldowns: Vec<Cooldown>,
}

/// A step on the ordinary or the billing backoff. A cleared cooldown is kept for a while as a
/// tombstone, so that a merge does not bring it back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Cooldown {
    /// `None` for every model.
    pub(super) model: Option<String>,
    /// Only a caller has named the model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_unlisted: bool,
    #[serde(deserialize_with = "any_class")]
    pub(super) reason: ErrorClass,
    pub(super) failures: u32,
    pub(super) failed_at: Timestamp,
    pub(super) until: Timestamp,
    /// The end of the server's `Retry-After`.
    pub(super) not_before: Timestamp,
    /// Orders changes. It follows the clock, but never repeats or goes back.
    pub(super) stamp: Timestamp,
}

/// Whether a profile can be used for one model.
#[derive(Clone, Copy, Debug)]
pub(super) enum Availability {
    Ready,
    /// Out of money when last tried, and due to be tried again.
    ProbeDue,
    Cooling(Cooling),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Cooling {
    pub(super) reason: ErrorClass,
    pub(super) failed_at: Timestamp,
    /// When it is next ready, or due for a probe.
    pub(super) until: Timestamp,
    pub(super) not_before: Timestamp,
}

/// What an attempt knew of a profile's health when it began.
#[derive(Debug, Default)]
pub(super) struct HealthAtStart {
    stamp: Timestamp,
    /// The cooldowns that the attempt cleared when its reply began. They count again if the stream
    /// then breaks.
    cleared: Vec<Cooldown>,
}

impl Availability {
    pub(super) fn cooling(self) -> Option<Cooling> {
        match self {
            Self::Cooling(cooling) => Some(cooling),
            Self::Ready | Self::ProbeDue => None,
        }
    }
}

impl Cooldown {
    fn is_billing(&self) -> bool {
        self.reason == ErrorClass::Billing
    }

    fn covers(&self, model: &str) -> bool {
        self.model.as_deref().is_none_or(|own| own == model)
    }

    fn is_same_backoff(&self, other: &Self) -> bool {
        self.model == other.model && self.is_billing() == other.is_billing()
    }

    /// Its failures, unless they are too long ago to count.
    pub(super) fn count(&self, now: Timestamp, config: &FailoverConfig) -> u32 {
        let counts = now < self.failed_at.plus(config.reset_after()).max(self.until);
        if counts { self.failures } else { 0 }
    }
}

impl Health {
    pub(super) fn seen(&self) -> HealthAtStart {
        HealthAtStart {
            stamp: self.latest_stamp(),
            cleared: Vec::new(),
        }
    }

    fn latest_stamp(&self) -> Timestamp {
        self.cooldowns
            .first()
            .map_or_else(Timestamp::default, |latest| latest.stamp)
    }

    pub(super) fn availability(
        &self,
        model: &str,
        now: Timestamp,
        config: &FailoverConfig,
    ) -> Availability {
        let active = || {
            self.cooldowns
                .iter()
                .filter(|cooldown| now < cooldown.until)
        };
        let covering = || active().filter(|cooldown| cooldown.covers(model));
        // One probe serves all of a profile's models, since they draw on one account.
        let recovery = |cooldown: &Cooldown| {
            let unpaid = active().filter(|other| cooldown.is_billing() && other.is_billing());
            let probe = unpaid
                .filter(|other| cooldown.is_unlisted || !other.is_unlisted)
                .map(|other| other.failed_at.plus(config.billing_probe()))
                .max();
            probe
                .unwrap_or(Timestamp::NEVER)
                .max(cooldown.not_before)
                .min(cooldown.until)
        };
        let recoveries = covering().map(|cooldown| (recovery(cooldown), cooldown.reason));
        let latest = |time: fn(&Cooldown) -> Timestamp| covering().map(time).max();
        match recoveries.max_by_key(|(until, _)| *until) {
            None => Availability::Ready,
            Some((until, _)) if until <= now => Availability::ProbeDue,
            Some((until, reason)) => Availability::Cooling(Cooling {
                reason,
                until,
                failed_at: latest(|cooldown| cooldown.failed_at).unwrap_or_default(),
                not_before: latest(|cooldown| cooldown.not_before).unwrap_or_default(),
            }),
        }
    }

    /// Records a failure, and says whether that cooled anything.
    pub(super) fn fail(
        &mut self,
        model: &str,
        is_unlisted: bool,
        failure: &Failure,
        seen: &HealthAtStart,
        now: Timestamp,
        config: &FailoverConfig,
    ) -> bool {
        let reason = failure.class;
        let model = match config.scope(reason) {
            Scope::Nothing => return false,
            // Servers answer 401 or 403 for a model that a good key may not use.
            Scope::Profile if !is_unlisted => None,
            Scope::Model | Scope::Profile => Some(model.to_owned()),
        };
        let not_before = failure
            .retry_after
            .map_or_else(Timestamp::default, |wait| now.plus(wait));
        let mut new = Cooldown {
            model,
            is_unlisted,
            reason,
            failures: 0,
            failed_at: now,
            until: not_before,
            not_before,
            stamp: self.latest_stamp().next().max(now),
        };
        let old = self.cooldowns.iter().chain(&seen.cleared);
        let old = old
            .filter(|old| old.is_same_backoff(&new))
            .find(|old| old.count(now, config) > 0);
        match old {
            // This attempt began before the recorded failure, and adds nothing. Recording it would
            // undo a probe that began later.
            Some(old) if old.stamp > seen.stamp && not_before <= old.not_before => return true,
            // A probe, or a request that was in flight with the first failure, hit the same outage.
            // Counting it would let a burst reach the longest cooldown in seconds.
            Some(old) if now < old.until || old.stamp > seen.stamp => {
                new.failures = old.failures;
                new.until = old.until.max(not_before);
                new.not_before = old.not_before.max(not_before);
            }
            old => {
                new.failures = old.map_or(0, |old| old.failures).saturating_add(1);
                new.until = now
                    .plus(config.cooldown(reason, new.failures))
                    .max(not_before);
            }
        }
        self.cooldowns.retain(|old| !old.is_same_backoff(&new));
        self.cooldowns.insert(0, new);
        self.tidy(now, config);
        true
    }

    /// Records a success, and says whether that cleared anything. It clears only the failures from
    /// before its attempt began.
    pub(super) fn succeed(
        &mut self,
        model: &str,
        seen: &mut HealthAtStart,
        now: Timestamp,
    ) -> bool {
        let known = |cooldown: &Cooldown| cooldown.failures > 0 && cooldown.stamp <= seen.stamp;
        let is_paid = self
            .cooldowns
            .iter()
            .any(|cooldown| known(cooldown) && cooldown.is_billing() && cooldown.covers(model));
        seen.cleared = self.clear(now, |cooldown| {
            known(cooldown) && (cooldown.covers(model) || (is_paid && cooldown.is_billing()))
        });
        !seen.cleared.is_empty()
    }

    /// Clears the chosen cooldowns, and gives them as they were.
    pub(super) fn clear(
        &mut self,
        now: Timestamp,
        chosen: impl Fn(&Cooldown) -> bool,
    ) -> Vec<Cooldown> {
        let mut stamp = self.latest_stamp();
        let mut cleared = Vec::new();
        for cooldown in self
            .cooldowns
            .iter_mut()
            .filter(|cooldown| chosen(cooldown))
        {
            cleared.push(cooldown.clone());
            stamp = stamp.next().max(now);
            cooldown.stamp = stamp;
            cooldown.failures = 0;
            cooldown.until = Timestamp::default();
            cooldown.not_before = Timestamp::default();
        }
        if !cleared.is_empty() {
            self.cooldowns
                .sort_by_key(|cooldown| Reverse(cooldown.stamp));
        }
        cleared
    }

    /// Keeps the later version of each cooldown. Returns whether `stored` lacks any of the result.
    pub(super) fn merge(&mut self, stored: &Self, now: Timestamp, config: &FailoverConfig) -> bool {
        for theirs in &stored.cooldowns {
            match self
                .cooldowns
                .iter_mut()
                .find(|ours| ours.is_same_backoff(theirs))
            {
                Some(ours) if ours.stamp > theirs.stamp => {}
                Some(ours) => ours.clone_from(theirs),
                None => self.cooldowns.push(theirs.clone()),
            }
        }
        self.tidy(now, config);
        self.cooldowns
            .iter()
            .any(|ours| !stored.cooldowns.contains(ours))
    }

    fn tidy(&mut self, now: Timestamp, config: &FailoverConfig) {
        const CLEARED_KEPT: Duration = Duration::from_secs(48 * 3600);
        let kept = config.reset_after().max(CLEARED_KEPT);
        self.cooldowns
            .retain(|cooldown| now < cooldown.stamp.plus(kept).max(cooldown.until));
        self.cooldowns
            .sort_by_key(|cooldown| Reverse(cooldown.stamp));
        let mut unlisted = 0;
        self.cooldowns.retain(|cooldown| {
            unlisted += usize::from(cooldown.is_unlisted);
            !cooldown.is_unlisted || unlisted <= MAX_UNLISTED
        });
        self.cooldowns.truncate(MAX_COOLDOWNS);
    }
}

/// Reads a class that a later release has added as `Unknown`.
fn any_class<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ErrorClass, D::Error> {
    let word = String::deserialize(deserializer)?;
    Ok(serde_json::from_value(word.into()).unwrap_or(ErrorClass::Unknown))
}
